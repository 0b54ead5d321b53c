import fc from 'fast-check'
import { expect, test } from 'vitest'
import { KeyTally } from './key-tally.js'

const write = fc.record({ key: fc.nat(3), partition: fc.nat(3), timestamp: fc.nat(50), note: fc.nat(1000) })

test('a key has its last record in each partition, in whatever order the partitions come', () => {
  const property = fc.property(fc.array(write, { maxLength: 60, size: 'max' }), (writes) => {
    const tally = new KeyTally()
    const model = new Map<number, Map<number, { offset: number; timestamp: number; note: number }>>()
    const oldestReplaced = Array(4).fill(Number.POSITIVE_INFINITY)
    for (const [at, { key, partition, timestamp, note }] of writes.entries()) {
      const offset = 2 ** 33 + at
      tally.addOne(Buffer.from(`key-${key}`), partition, offset, timestamp, note)
      const copies = model.get(key) ?? new Map()
      oldestReplaced[partition] = Math.min(oldestReplaced[partition], copies.get(partition)?.timestamp ?? Infinity)
      model.set(key, copies.set(partition, { offset, timestamp, note }))
    }
    for (const [key, copies] of model) {
      expect(tally.index.findKey(Buffer.from(`key-${key}`))).toBe(true)
      expect(tally.records).toBe(writes.filter((write) => write.key === key).length)
      expect(tally.copies().length).toBe(copies.size)
      const found = tally
        .copies()
        .map(({ partition, offset, timestamp, note }) => [partition, { offset, timestamp, note }])
      expect(Object.fromEntries(found)).toEqual(Object.fromEntries(copies))
    }
    expect(oldestReplaced.map((_, partition) => tally.replacementsIn(partition).oldestMs)).toEqual(oldestReplaced)
  })
  fc.assert(property, { seed: 1 })
})
