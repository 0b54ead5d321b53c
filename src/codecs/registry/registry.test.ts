import { inspect } from 'node:util'
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { type FakeRegistry, guidHeader, startFakeRegistry } from '../../../test/support/registry.js'
import { avro, jsonSchema, protobuf, type SchemaRegistry, schemaRegistry } from '../index.js'

let server: FakeRegistry
let registry: SchemaRegistry
beforeEach(async () => {
  server = await startFakeRegistry()
  registry = schemaRegistry({ url: server.url })
})
afterEach(() => server.stop())

const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex')
const record = (fields, extra) => ({ type: 'record', name: 'Row', fields, ...extra })
const ID = record([{ name: 'id', type: 'long' }])
const bound = (make, options) => make({ registry, ...options }).bind({ topic: 't', role: 'key' })
async function writer(make, options) {
  const codec = bound(make, options)
  await codec.prepareEncode()
  return codec
}
async function read(codec, bytes) {
  await codec.prepareDecode(bytes, 0, bytes.length)
  return codec.decode(bytes)
}

async function identity(bytes, options) {
  const codec = bound(avro, options)
  await codec.prepareDecode(bytes, 0, bytes.length)
  return codec.canonical(bytes).toString('latin1')
}

describe('the identity of an Avro key', () => {
  const fields = ['a', 'b'].map((name) => ({ name, type: 'int' }))

  it('goes by its fields, whatever their order and whatever the reader knows of them', async () => {
    const ab = await writer(avro, { schema: record(fields) })
    const ba = await writer(avro, { schema: record(fields.toReversed()) })
    const keys = [ab.encode({ a: 1, b: 2 }), ba.encode({ a: 1, b: 2 }), ba.encode({ a: 2, b: 1 })]
    expect(keys[2].subarray(5)).toEqual(keys[0].subarray(5))
    const identities = await Promise.all(keys.map((key) => identity(key, { schema: record([fields[0]]) })))
    expect(identities).toEqual(['{"a":1,"b":2}', '{"a":1,"b":2}', '{"a":2,"b":1}'])
  })

  it('keeps apart what JSON alone would not', async () => {
    const codec = await writer(avro, { schema: record([{ name: 'v', type: ['null', 'string', 'bytes', 'double'] }]) })
    const long = await writer(avro, { schema: ID })
    const keys = [
      ...[null, 'AA==', hex('00'), hex('01'), 'NaN', Number.NaN, Infinity].map((v) => codec.encode({ v })),
      ...[2n ** 60n, 2n ** 60n + 1n, 1].map((id) => long.encode({ id })),
      ...[Buffer.from('{"id":1}'), hex('00 00000002 02 00'), hex('00 00000063 02')],
    ]
    expect(new Set(await Promise.all(keys.map((key) => identity(key)))).size).toBe(keys.length)
  })
})

describe('any registry codec', () => {
  it('gives keys that differ only in schema id one spelling', async () => {
    const first = (await writer(avro, { schema: ID })).encode({ id: 42 })
    const second = (await writer(avro, { schema: { ...ID, doc: 'changed' } })).encode({ id: 42 })
    expect([first, second]).toEqual([hex('00 00000001 54'), hex('00 00000002 54')])
    expect([await identity(first), await identity(second)]).toEqual(['{"id":42}', '{"id":42}'])
    expect(await identity(hex('00 00000002 56'))).toBe('{"id":43}')
    const spaced = Buffer.concat([hex('00 00000009'), Buffer.from('{"b":1, "a":2}')])
    expect(bound(jsonSchema).canonical(spaced).toString('latin1')).toBe('\0\0\0\0\0{"a":2,"b":1}')
  })

  it('writes with the latest schema, and registers nothing, when it has none', async () => {
    await expect(writer(avro)).rejects.toMatchObject({ code: 'SCHEMA_NOT_FOUND' })
    await expect(writer(avro, { schema: ID, register: false })).rejects.toMatchObject({ code: 'SCHEMA_NOT_FOUND' })
    await writer(avro, { schema: ID })
    server.requests.length = 0
    expect((await writer(avro)).encode({ id: 1 })).toEqual(hex('00 00000001 02'))
    expect(server.requests.filter(({ method }) => method !== 'GET')).toEqual([])
  })

  it('fetches a schema once, and again after a passing fault', async () => {
    const bytes = (await writer(avro, { schema: ID })).encode({ id: 1 })
    const codec = bound(avro)
    expect(() => codec.decode(bytes)).toThrow(/prepareDecode/)
    server.fault = { status: 503, body: '<html>' }
    await expect(read(codec, bytes)).rejects.toMatchObject({ code: 'REGISTRY_UNAVAILABLE' })
    server.fault = undefined
    server.requests.length = 0
    expect(await Promise.all([read(codec, bytes), read(codec, bytes)])).toEqual([{ id: 1 }, { id: 1 }])
    expect(server.requests).toHaveLength(1)
    expect(codec.prepareDecode(Buffer.concat([hex('ff'), bytes]), 1, 7)).toBeUndefined()
  })

  it('asks again, after a while, for a schema that was missing', async () => {
    const [codec, bytes] = [bound(avro), hex('00 00000001 02')]
    await expect(read(codec, bytes)).rejects.toMatchObject({ code: 'SCHEMA_NOT_FOUND' })
    await writer(avro, { schema: ID })
    const later = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 60_000)
    const loading = codec.prepareDecode(bytes, 0, bytes.length)
    later.mockRestore()
    await loading
    expect(codec.decode(bytes)).toEqual({ id: 1 })
  })

  it('reads a frame that has a GUID', async () => {
    const bytes = (
      await writer(protobuf, { schema: 'message A {} message B { optional int32 n = 1; }', message: 'B' })
    ).encode({ n: 5 })
    expect(await read(bound(protobuf), Buffer.concat([guidHeader(bytes), bytes.subarray(5)]))).toEqual({ n: 5 })
    expect(server.requests.at(-1)?.path).toBe('/schemas/guids/abababab-abab-abab-abab-000000000001')
  })

  it("looks for ids and references in its subject's context, deleted versions too", async () => {
    await writer(avro, { schema: ID, subject: ':.test:row' })
    const references = [{ name: 'Row', subject: 'row', version: 1 }]
    const options = { subject: ':.test:rows' }
    const bytes = (await writer(avro, { ...options, schema: { type: 'array', items: 'Row' }, references })).encode([
      { id: 1 },
    ])
    server.requests.length = 0
    expect(await read(bound(avro, options), bytes)).toEqual([{ id: 1 }])
    expect(server.requests.map(({ path }) => decodeURIComponent(String(path)))).toEqual([
      '/schemas/ids/2?subject=:.test:rows',
      '/subjects/:.test:row/versions/1?deleted=true',
    ])
  })

  it.each([undefined, ID])('does not write in the clear what a rule encrypts (%#)', async (schema) => {
    const ruleSet = { domainRules: [{ name: 'hide', kind: 'TRANSFORM', type: 'ENCRYPT', mode: 'WRITEREAD' }] }
    server.fault = { status: 200, body: JSON.stringify({ id: 1, schema: JSON.stringify(ID), ruleSet }) }
    await expect(writer(avro, { schema })).rejects.toThrow('the rule "hide"')
  })

  it.each([
    ['7b7d', /do not start with a zero byte/],
    ['00 00000063 02', /404/],
    ['00 00000002 02', /is JSON, not AVRO/],
    ['00 00000001', /cut short/],
    ['00 00000001 0202', /left over/],
  ])('fails %s in decode, not in prepareDecode', async (text, message) => {
    await writer(avro, { schema: ID })
    await writer(jsonSchema, { schema: {} })
    const codec = bound(avro)
    await codec.prepareDecode(hex(text), 0, hex(text).length)
    expect(() => codec.decode(hex(text))).toThrow(message)
  })

  it.each([
    [avro, { type: 'nonsense' }],
    [protobuf, 'syntax = "proto3"; message A { Missing b = 1; }'],
    [jsonSchema, { $ref: 'missing.json' }],
  ])('does not register a schema that it cannot use (%#)', async (make, schema) => {
    await expect(writer(make, { schema })).rejects.toMatchObject({ code: 'INVALID_SCHEMA' })
    expect(server.requests).toEqual([])
  })
})

describe('the client', () => {
  it('sends credentials and keeps them out of errors', async () => {
    const url = server.url.replace('//', '//ada:s3cr%40t@')
    const basic = Buffer.from('ada:s3cr@t').toString('base64')
    const clients = [
      schemaRegistry({ url }),
      schemaRegistry({ url: server.url, auth: { token: async () => 's3cr-token' } }),
      schemaRegistry({ url: server.url, auth: { token: 's3cr\nx' } }),
    ]
    for (const status of [401, 501]) {
      for (const [index, client] of clients.entries()) {
        server.fault = { status, body: JSON.stringify({ message: `bad ${index === 0 ? basic : 's3cr-token'}` }) }
        const error = await client.schemaById(1).catch((error) => error)
        expect(error.name).toBe('KeyfoldError')
        expect(inspect([error, client])).not.toMatch(new RegExp(`s3cr|${basic}`))
      }
    }
    expect(server.requests.slice(0, 2).map((r) => r.authorization)).toEqual([`Basic ${basic}`, 'Bearer s3cr-token'])
    expect(() => schemaRegistry({ url: 'ada:s3cr@localhost' })).toThrow(/^(?!.*s3cr).*not an http/)
  })

  it.each([429, 503])('tries again after status %i', async (status) => {
    server.fault = { status, body: '', once: true }
    await writer(avro, { schema: ID })
    expect(server.requests.map(({ path }) => path)).toEqual([
      '/subjects/t-key',
      '/subjects/t-key',
      '/subjects/t-key/versions',
    ])
  })

  it.each([
    [200, '', 'not a Schema Registry reply'],
    [200, '{}', 'has no schema'],
    [422, '{"error_code":42205,"message":"read-only"}', 'READWRITE'],
  ])('stops at once at status %i with "%s"', async (status, body, message) => {
    server.fault = { status, body }
    await expect(registry.schemaById(1)).rejects.toThrow(message)
    expect(server.requests).toHaveLength(1)
  })

  it('gives up on a silent registry', async () => {
    server.fault = 'silence'
    await expect(schemaRegistry({ url: server.url, timeoutMs: 20 }).schemaById(1)).rejects.toThrow(/within 20 ms/)
  })
})

describe('avro', () => {
  const schema = record([
    { name: 'big', type: ['null', { type: 'long', 'connect.name': 'MicroTimestamp' }], default: null },
    { name: 'count', type: 'long', default: 5 },
    { name: 'either', type: ['null', 'long', 'double'], default: null },
    { name: 'list', type: { type: 'array', items: 'double' }, default: [] },
    { name: 'text', type: ['string', 'long'], default: '' },
  ])

  it('keeps 64-bit integers exact, and returns plain objects', async () => {
    const value = { big: 2n ** 63n - 1n, count: -(2n ** 53n) - 1n, either: { long: 3 }, list: [1.5], text: 7 }
    const codec = await writer(avro, { schema })
    const reader = bound(avro)
    expect(await read(reader, codec.encode(value))).toStrictEqual(value)
    expect(await read(reader, codec.encode({}))).toStrictEqual({
      big: null,
      count: 5,
      either: null,
      list: [],
      text: '',
    })
    expect(reader.writerSchema(codec.encode({}))).toEqual(schema)
  })

  it('reads old records as its own schema', async () => {
    const old = (await writer(avro, { schema: record([{ name: 'count', type: 'int' }]) })).encode({ count: 9 })
    expect(await read(bound(avro, { schema }), old)).toMatchObject({ big: null, count: 9 })
  })

  it.each([
    [{ cuont: 1 }, /no field cuont/],
    [{ count: 2n ** 63n }, /count should be long/],
    [{ count: 2 ** 60 }, /count should be long/],
    [{ list: [1, 'x'] }, /list\.1 should be double/],
    [{ either: 1 }, /named after its type/],
    [{ text: '\ud800' }, /text should be/],
  ])('refuses %o', async (value, message) => {
    const codec = await writer(avro, { schema })
    expect(() => codec.encode(value)).toThrow(message)
  })

  it('refuses a damaged array length or string at once', async () => {
    const codec = await writer(avro, { schema })
    expect(() => codec.decode(hex('00 00000001 00 00 00 feffffff0f'))).toThrow(/cut short/)
    expect(() => codec.decode(hex('00 00000001 00 00 00 00 00 02e9'))).toThrow(/UTF-8/)
  })

  it('writes top-level bytes without a length', async () => {
    const codec = await writer(avro, { schema: '"bytes"' })
    expect(codec.encode(hex('ab'))).toEqual(hex('00 00000001 ab'))
    expect(codec.decode(hex('00 00000001 ab'))).toEqual(hex('ab'))
  })
})

describe('protobuf', () => {
  const schema = `syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto";
    enum State { NEW = 0; PAID = 1; }
    message Id { int64 id = 1; }
    message Order {
      message Line { string sku = 1; }
      uint64 order_id = 1; State state = 2; repeated Line lines = 3; map<sint64, bytes> blobs = 4;
      optional int32 rank = 5; google.protobuf.Timestamp at = 6; oneof pay { string card = 7; bool cash = 8; }
      repeated sint64 deltas = 9;
    }`

  it('writes message indexes', async () => {
    const encode = async (message, value) => (await writer(protobuf, { schema, message })).encode(value)
    expect(await encode(undefined, { id: 1 })).toEqual(hex('00 00000001 00 0801'))
    expect(await encode('Order', {})).toEqual(hex('00 00000001 0202'))
    expect(await encode('shop.Order.Line', { sku: 'a' })).toEqual(hex('00 00000001 040200 0a0161'))
    await expect(encode('Nope', {})).rejects.toThrow(/shop\.Order\.Line/)
  })

  it("knows Connect's types, and a file that only passes on another", async () => {
    const row = `syntax = "proto3"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
      message Row { confluent.type.Decimal price = 1; google.type.Date made = 2; }`
    await writer(protobuf, { schema: row, subject: 'row' })
    const references = [{ name: 'row.proto', subject: 'row', version: 1 }]
    const codec = await writer(protobuf, { schema: 'syntax = "proto3"; import public "row.proto";', references })
    const value = { price: { value: hex('07cf'), precision: 4, scale: 2 }, made: { year: 1, month: 2, day: 3 } }
    const bytes = hex('00 00000002 00 0a08 0a0207cf 1004 1802 1206 0801 1002 1803')
    expect(codec.encode(value)).toEqual(bytes)
    expect(await read(bound(protobuf), bytes)).toEqual(value)
  })

  it('round-trips, and fills in defaults', async () => {
    const codec = await writer(protobuf, { schema, message: 'Order' })
    const value = {
      order_id: 2n ** 64n - 1n,
      state: 'PAID',
      lines: [{ sku: 'é' }],
      blobs: { '-9007199254740993': hex('ff'), 12345678: hex('') },
      rank: 0,
      at: { seconds: 5, nanos: 0 },
      cash: false,
      deltas: [-(2n ** 63n), 4],
    }
    const bytes = codec.encode(value)
    const decoded = await read(bound(protobuf), bytes)
    bytes.fill(0)
    expect(decoded).toStrictEqual(value)
    expect(codec.decode(codec.encode({}))).toStrictEqual({
      order_id: 0,
      state: 'NEW',
      lines: [],
      blobs: {},
      deltas: [],
    })
  })

  it.each([
    [{ orderId: 1 }, /no field orderId/],
    [{ order_id: -1 }, /uint64/],
    [{ rank: 2 ** 31 }, /int32/],
    [{ state: 'LOST' }, /NEW, PAID/],
    [{ card: 'x', cash: true }, /only one of/],
    [{ lines: [{ sku: 1 }] }, /lines\.0\.sku/],
  ])('refuses %o', async (value, message) => {
    const codec = await writer(protobuf, { schema, message: 'Order' })
    expect(() => codec.encode(value)).toThrow(message)
  })
})

it.each(['http://json-schema.org/draft-07/schema#', 'https://json-schema.org/draft/2020-12/schema'])(
  'jsonSchema checks writes against %s',
  async ($schema) => {
    const schema = { $schema, type: 'object', properties: { id: { type: 'integer', 'connect.index': 0 } } }
    const codec = await writer(jsonSchema, { schema })
    expect(await read(bound(jsonSchema), codec.encode({ id: 2n ** 60n + 1n }))).toEqual({ id: 2n ** 60n + 1n })
    expect(() => codec.encode({ id: 'x' })).toThrow(/\/id must be integer/)
  },
)
