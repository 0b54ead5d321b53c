import { afterAll, beforeAll, expect, test } from 'vitest'
import { guidHeader, startFakeRegistry } from '../../../test/support/registry.js'
import { waitFor } from '../../../test/support/wait.js'
import { avro, bytes, schemaRegistry } from '../../index.js'
import { startTestBroker } from '../../testing/index.js'

// Without its frame, the row's bytes are those of a frame with the schema id 1, and the rest of a valid row.
const NAMES = ['a', 'b', 'c', 'd', 'e']
const schema = { type: 'record', name: 'Row', fields: NAMES.map((name) => ({ name, type: 'int' })) }
const row = { a: 0, b: 0, c: 0, d: 0, e: -1 }
let server
let broker
let kf
const reading = () => avro({ registry: schemaRegistry({ url: server.url }), subject: 'rows' })

beforeAll(async () => {
  server = await startFakeRegistry()
  broker = await startTestBroker()
  kf = await broker.connect()
  const registry = schemaRegistry({ url: server.url })
  await avro({ registry, schema: '"null"', subject: 'other' }).prepareEncode()
  const codec = avro({ registry, schema, subject: 'rows' })
  await codec.prepareEncode()
  const framed = codec.encode(row)
  const [body, frame] = [framed.subarray(5), guidHeader(framed)]
  const producer = kf.producer({ key: bytes(), value: bytes() })
  for (const topic of ['values', 'keys']) await kf.topics.create(topic, { policy: 'compact', partitions: 1 })
  await producer.send({ topic: 'values', key: Buffer.from('framed'), value: framed })
  await producer.send({ topic: 'values', key: Buffer.from('bare'), value: body, headers: { __value_schema_id: frame } })
  await producer.send({
    topic: 'keys',
    key: body,
    value: body,
    headers: { __key_schema_id: frame, __value_schema_id: frame },
  })
})
afterAll(() => Promise.all([broker.close(), server.stop()]))

test('a table reads values whose schema id is in a header', async () => {
  await using table = await kf.table('values', { value: reading() })
  expect(Object.fromEntries(table)).toEqual({ framed: row, bare: row })
})

test('a table refuses keys whose schema id is in a header', async () => {
  await expect(kf.table('keys', { key: reading(), value: reading() })).rejects.toMatchObject({
    code: 'DECODE_FAILED',
    details: { topic: 'keys', partition: 0, offset: 0 },
  })
})

test('a consumer reads both', async () => {
  const seen = []
  const handler = ({ key, value }) => void seen.push({ key, value })
  await using _consumer = await kf.consume('keys', { group: 'g', key: reading(), value: reading(), handler })
  await waitFor(() => seen.length > 0)
  expect(seen).toEqual([{ key: row, value: row }])
})

test('a table asks for no schema of a record without a key, which it skips', async () => {
  await kf.topics.create('keyless', { policy: 'delete', partitions: 1 })
  const producer = kf.producer({ key: bytes(), value: bytes() })
  await producer.send({ topic: 'keyless', key: null, value: Buffer.of(0, 0, 0, 0, 99) })
  await kf.topics.configure('keyless', { 'cleanup.policy': 'compact' })
  server.requests.length = 0
  await using table = await kf.table('keyless', { value: reading() })
  expect([table.size, server.requests.filter(({ path }) => path.includes('/99'))]).toEqual([0, []])
})
