import { expect, onTestFinished, test } from 'vitest'
import { tempDir } from '../../../test/support/paths.js'
import { startFakeRegistry } from '../../../test/support/registry.js'
import { avro, lmdb, schemaRegistry } from '../../index.js'
import { startTestBroker } from '../../testing/index.js'
import { spellingRules } from '../key-rules.js'

const fields = ['shop', 'item'].map((name) => ({ name, type: 'int' }))
const schemas = [fields, fields.toReversed()].map((fields) => ({ type: 'record', name: 'Key', fields }))

async function startRegistry() {
  const server = await startFakeRegistry()
  onTestFinished(() => server.stop())
  return schemaRegistry({ url: server.url })
}

test('an Avro key under two schema ids is one entry, through a restart, a delete and compaction', async () => {
  const registry = await startRegistry()
  await using broker = await startTestBroker()
  using dir = tempDir()
  const kf = await broker.connect()
  await kf.topics.create('stock', { policy: 'compact', partitions: 4, config: { 'delete.retention.ms': 60_000 } })
  const [older, newer] = schemas.map((schema) => kf.producer({ key: avro({ registry, schema }) }))
  const [key, mirrored] = [
    { shop: 1, item: 2 },
    { shop: 2, item: 1 },
  ]
  await older.send({ topic: 'stock', key, value: 'old' })
  await broker.clock.advance(10)
  await newer.send({ topic: 'stock', key, value: 'new' })
  // After the schema id, these are the bytes of the first record.
  await newer.send({ topic: 'stock', key: mirrored, value: 'other' })
  const open = () => kf.table('stock', { key: avro({ registry }), store: lmdb({ dir: dir.path }) })

  const first = await open()
  expect([first.size, first.get(key), first.get(mirrored)]).toEqual([2, 'new', 'other'])
  await first.close()

  const table = await open()
  expect(table.status).toMatchObject({ records: 0, rebuilds: 0, keys: 2 })
  expect([...table].sort(([a], [b]) => a.shop - b.shop)).toEqual([
    [key, 'new'],
    [mirrored, 'other'],
  ])
  await table.delete(key)
  expect([...table]).toEqual([[mirrored, 'other']])

  await broker.compact('stock')
  await broker.clock.advance(120_000)
  await broker.compact('stock')
  const replay = await kf.table('stock', { key: avro({ registry }) })
  expect([...replay]).toEqual([[mirrored, 'other']])
  expect(replay.status.records).toBe(1)
})

test("a store's layout doesn't depend on which schemas are loaded", async () => {
  const registry = await startRegistry()
  const codec = avro({ registry }).bind({ topic: 't', role: 'key' })
  const rules = spellingRules(codec)
  for (let id = 1; id <= 10; id++) {
    const schema = { type: 'record', name: `Key${id}`, fields: [fields[0]] }
    await avro({ registry, schema, subject: 's' }).prepareEncode()
    await codec.prepareSchema(id)
  }
  expect(spellingRules(codec)).toBe(rules)
})
