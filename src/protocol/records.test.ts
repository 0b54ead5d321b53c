import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { beforeAll, expect, test } from 'vitest'
import { isKeyfoldError } from '../base/errors.js'
import { Attribute, hasValidCrc, MarkerType, nextOffset, wholeBatchSize } from './batch.js'
import { BatchBuilder, markerBatch } from './batch-builder.js'
import { COMPRESSIONS, compress, decompress, prepareCompression } from './compression.js'
import { MAX_DECOMPRESSED_BYTES } from './limits.js'
import { markerType, RecordCursor, RecordGroup } from './records.js'
import { viewOf } from './wire.js'

beforeAll(() => prepareCompression('zstd'))

const bytes = fc.option(fc.uint8Array({ maxLength: 300 }).map((array) => Buffer.from(array)))
const record = fc.record({
  key: bytes,
  value: bytes,
  timestamp: fc.oneof(fc.nat(100), fc.integer({ min: 0, max: 2 ** 50 })),
  headers: fc.array(fc.record({ name: fc.string(), value: bytes }), { maxLength: 3 }),
})

function build(records, header) {
  const builder = new BatchBuilder(64)
  for (const { key, value, timestamp, headers } of records) builder.append(key, value, timestamp, headers)
  return builder.finish(header)
}

function read(batch) {
  const [cursor, group, records] = [new RecordCursor(), new RecordGroup(), []]
  if (wholeBatchSize(viewOf(batch), 0, batch.length) === 0) return records
  cursor.open(batch, viewOf(batch), 0)
  while (cursor.next(group)) {
    for (let i = 0; i < group.count; i++) {
      records.push({
        offset: group.offset[i],
        key: group.key(i),
        value: group.value(i),
        timestamp: group.timestamp[i],
        headers: group.headers(i),
      })
    }
  }
  return records
}

test.each(COMPRESSIONS)('reads back what it builds with %s', (compression) => {
  fc.assert(
    fc.property(fc.array(record, { minLength: 1, maxLength: 200, size: 'medium' }), (records) => {
      const batch = build(records, { compression, baseOffset: 2 ** 40 })
      expect(hasValidCrc(viewOf(batch), 0)).toBe(true)
      expect(nextOffset(viewOf(batch), 0)).toBe(2 ** 40 + records.length)
      expect(read(batch)).toEqual(records.map((fields, i) => ({ ...fields, offset: 2 ** 40 + i })))
    }),
    { seed: 2, numRuns: 8 },
  )
})

test('under LogAppendTime every record has the time of its batch', () => {
  const records = [5, 9].map((timestamp) => ({ key: null, value: null, timestamp }))
  const batch = build(records, { attributes: Attribute.logAppendTime, maxTimestamp: 77 })
  expect(read(batch).map(({ timestamp }) => timestamp)).toEqual([77, 77])
})

test('tells an abort marker from a commit marker', () => {
  for (const type of [MarkerType.Abort, MarkerType.Commit]) {
    const batch = markerBatch({ type, producerId: 4, producerEpoch: 1, timestamp: 1 })
    expect(markerType(batch, viewOf(batch), 0)).toBe(type)
  }
})

test('a changed byte fails the CRC, and the parser answers it with records or CORRUPT_BATCH', () => {
  const input = fc.tuple(
    fc.array(record, { minLength: 1 }),
    fc.constantFrom(...COMPRESSIONS),
    fc.nat(),
    fc.integer({ min: 1, max: 255 }),
  )
  fc.assert(
    fc.property(input, ([records, compression, at, flip]) => {
      const batch = build(records, { compression })
      batch[21 + (at % (batch.length - 21))] ^= flip
      expect(hasValidCrc(viewOf(batch), 0)).toBe(false)
      try {
        read(batch)
      } catch (error) {
        if (!isKeyfoldError(error, 'CORRUPT_BATCH')) throw error
      }
    }),
    { seed: 3, numRuns: 500 },
  )
})

test("reads snappy in Java's framing as well as bare", () => {
  const blocks = ['first ', 'second'].map((text) => compress('snappy', Buffer.from(text)))
  const framed = [
    Buffer.from('82534e41505059000000000100000001', 'hex'),
    ...blocks.flatMap((block) => [Buffer.from([0, 0, 0, block.length]), block]),
  ]
  expect(decompress('snappy', Buffer.concat(framed)).toString()).toBe('first second')
  expect(decompress('snappy', blocks[0]).toString()).toBe('first ')
})

test('refuses data that expands past the limit, in every codec', () => {
  const chunk = Buffer.alloc(2 ** 20)
  const copies = MAX_DECOMPRESSED_BYTES / chunk.length + 1
  const repeat = (part) => Buffer.concat(Array(copies).fill(part))
  const lz4 = compress('lz4', chunk)
  const bombs = {
    gzip: repeat(gzipSync(chunk)),
    zstd: repeat(compress('zstd', chunk)),
    snappy: Buffer.from([0xff, 0xff, 0xff, 0xff, 0x07, 0]),
    lz4: Buffer.concat([lz4.subarray(0, 7), repeat(lz4.subarray(7, -4)), lz4.subarray(-4)]),
  }
  for (const [compression, bomb] of Object.entries(bombs)) {
    expect(() => decompress(compression, bomb)).toThrow(expect.objectContaining({ code: 'CORRUPT_BATCH' }))
  }
})
