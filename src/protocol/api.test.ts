import fc from 'fast-check'
import { expect, test } from 'vitest'
import { decodeRequest, decodeRequestHeader, decodeResponse, encodeRequest, encodeResponse } from './api.js'
import { FrameReader } from './frames.js'
import { ApiVersions, Fetch, Metadata } from './messages/index.js'
import { getInt64, setInt64, WireReader } from './wire.js'

const hex = (chunks) => Buffer.concat(chunks).toString('hex')
const header = (version) => ({ version, correlationId: 7, clientId: 'c' })

test('writes classic and flexible versions from one definition', () => {
  const body = { topics: [{ name: 't' }], allowAutoTopicCreation: false }
  expect(hex(encodeRequest(Metadata, header(4), body))).toBe(
    '00000013' + '0003000400000007000163' + '00000001000174' + '00',
  )
  expect(hex(encodeRequest(Metadata, header(9), body))).toBe(
    '00000014' + '000300090000000700016300' + '02027400' + '00000000',
  )
})

test("leaves tagged fields out of the ApiVersions response's header", () => {
  expect(hex(encodeResponse(ApiVersions, header(3), {}))).toBe(
    '0000000c' + '00000007' + '0000' + '01' + '00000000' + '00',
  )
})

test('gives a field its default in a version that lacks it', () => {
  const reader = new WireReader(
    Buffer.concat(encodeRequest(Metadata, header(1), { allowAutoTopicCreation: false })).subarray(4),
  )
  expect(decodeRequest(Metadata, decodeRequestHeader(reader).version, reader)).toMatchObject({
    topics: null,
    allowAutoTopicCreation: true,
  })
})

test('sends large record batches without copying them', () => {
  const records = Buffer.alloc(100_000, 1)
  const chunks = encodeResponse(Fetch, header(12), { topics: [{ name: 't', partitions: [{ records }, { index: 1 }] }] })
  expect(chunks).toContain(records)
  const { partitions } = decodeResponse(Fetch, 12, Buffer.concat(chunks).subarray(4)).topics[0]
  expect(partitions.map((partition) => partition.records?.equals(records))).toEqual([true, undefined])
})

test('refuses a count that the message is too short for', () => {
  expect(() => decodeRequest(Metadata, 1, new WireReader(Buffer.from('7fffffff00', 'hex')))).toThrow('too short')
})

test('keeps every safe integer, and Long.MAX_VALUE, through 64 bits', () => {
  const view = new DataView(new ArrayBuffer(8))
  fc.assert(
    fc.property(fc.maxSafeInteger(), (value) => {
      setInt64(view, 0, value)
      return view.getBigInt64(0) === BigInt(value) && getInt64(view, 0) === value
    }),
    { seed: 4 },
  )
  setInt64(view, 0, 2 ** 63)
  expect(view.getBigInt64(0)).toBe(2n ** 63n - 1n)
})

test('finds the same frames however the stream is cut', () => {
  const frames = fc.array(fc.uint8Array({ minLength: 1, maxLength: 50 }).map((array) => Buffer.from(array)))
  fc.assert(
    fc.property(frames, fc.integer({ min: 1, max: 80 }), (sent, step) => {
      const stream = Buffer.concat(sent.flatMap((frame) => [Buffer.from([0, 0, 0, frame.length]), frame]))
      const found = []
      const reader = new FrameReader({
        maxFrameBytes: 50,
        allocate: Buffer.alloc,
        onFrame: (frame) => found.push(frame),
      })
      for (let at = 0; at < stream.length; ) {
        const count = stream.copy(reader.nextBuffer(), 0, at, at + step)
        reader.filled(count)
        at += count
      }
      expect(found).toEqual(sent)
    }),
    { seed: 5 },
  )
})
