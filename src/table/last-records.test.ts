import fc from 'fast-check'
import { expect, test } from 'vitest'
import { RecordGroup } from '../protocol/records.js'
import { viewOf } from '../protocol/wire.js'
import { winnerOf } from './copies.js'
import { LastRecords } from './last-records.js'

const write = fc.record({
  key: fc.nat(2),
  partition: fc.nat(3),
  timestamp: fc.nat(8),
  isTombstone: fc.boolean(),
  payload: fc.uint8Array({ maxLength: 400, size: 'max' }).map((bytes) => Buffer.from(bytes)),
})

const byPartition = (copies) => Object.fromEntries(copies.map((copy) => [copy.partition, copy]))

test("each partition keeps a key's last record, and the winner is in front", () => {
  const property = fc.property(fc.array(write, { maxLength: 40, size: 'max' }), (writes) => {
    const last = new LastRecords()
    const { index } = last
    const group = new RecordGroup()
    const model = [{}, {}, {}]
    for (const [at, { key, partition, timestamp, isTombstone, payload }] of writes.entries()) {
      const offset = 2 ** 33 + at
      const copy = { key: payload, value: isTombstone ? null : Buffer.alloc(0), partition, offset, timestamp }
      model[key][partition] = copy
      const winner = winnerOf(Object.values(model[key]))
      group.offset[0] = offset
      group.timestamp[0] = timestamp
      group.valueLength[0] = isTombstone ? -1 : 5
      last.seekOrAdd(viewOf(Buffer.of(key)), 0, 1)
      expect(last.put(partition, group, 0, viewOf(payload), 0, payload.length)).toBe(winner === copy)
      expect([index.offset, last.isLive]).toEqual([winner.offset, winner.value !== null])
      expect(index.value().subarray(0, last.payloadLength).equals(winner.key)).toBe(true)
    }
    for (const key of new Set(writes.map(({ key }) => key))) {
      index.findKey(Buffer.of(key))
      expect(byPartition(last.copies())).toEqual(model[key])
      expect(last.isSplit).toBe(Object.keys(model[key]).length > 1)
    }
  })
  fc.assert(property, { seed: 1 })
})
