import fc from 'fast-check'
import { expect, test } from 'vitest'
import { MarkerType } from '../../protocol/batch.js'
import { OffsetTable } from './offset-table.js'

const keyOf = (partition) => ({ groupId: 'g', topic: 't', partition })

test("holds each partition's last write that is committed, as the cleaner would leave it", () => {
  const step = fc.record({
    kind: fc.constantFrom('plain', 'pending', 'pending', 'delete', 'commit', 'abort'),
    partition: fc.nat(1),
    producerId: fc.nat(2),
  })
  fc.assert(
    fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
      const table = new OffsetTable()
      let log = []
      for (const [offset, { kind, partition, producerId }] of steps.entries()) {
        const value =
          kind === 'delete' ? null : { offset, leaderEpoch: -1, metadata: 'abc', committedMs: 0, expiresMs: -1 }
        if (kind === 'commit' || kind === 'abort') {
          table.endTransaction(producerId, kind === 'commit' ? MarkerType.Commit : MarkerType.Abort)
          if (kind === 'abort') log = log.filter((write) => write.openFor !== producerId)
          for (const write of log) if (write.openFor === producerId) write.openFor = -1
        } else {
          const openFor = kind === 'pending' ? producerId : -1
          table.apply(keyOf(partition), value, openFor)
          log.push({ partition, value, openFor })
        }
        for (const index of [0, 1]) {
          const last = log.findLast((write) => write.partition === index && write.openFor === -1)
          expect(table.committed(keyOf(index))).toEqual(last?.value ?? undefined)
        }
      }
      for (const producerId of [0, 1, 2]) table.endTransaction(producerId, MarkerType.Abort)
      const count = [0, 1].filter((index) => table.committed(keyOf(index))).length
      expect([table.count, table.metadataLength, table.keys('g').length]).toEqual([count, 3 * count, count])
    }),
    { seed: 5, numRuns: 300 },
  )
})
