import { join } from 'node:path'
import { expect, test } from 'vitest'
import { memory } from '../index.js'
import { startTestBroker, type TestBroker } from './index.js'

const create = { config: { 'max.compaction.lag.ms': 3_600_000 } }
const users = async (broker: TestBroker, name: string) =>
  (await broker.connect()).table('users', { create, store: memory({ snapshot: join(broker.dir, name) }) })

test('a reader that was down for two days', async () => {
  await using broker = await startTestBroker()
  const [reader, writer] = [await users(broker, 'reader'), await users(broker, 'writer')]
  await reader.set('ada', 1).then(() => reader.close())
  await writer.delete('ada').then(() => broker.clock.advance('2d'))
  expect((await users(broker, 'reader')).status).toMatchObject({ keys: 0, tombstones: 0, repairs: 1 })
})

test("a connection stamps records with the test's clock, and leaves that clock alone", async () => {
  await using broker = await startTestBroker()
  const kf = await broker.connect()
  const start = broker.clock.now()
  const table = await kf.table('users', { create: { config: { 'min.compaction.lag.ms': 3_600_000 } } })
  await broker.clock.advance('2d')
  await table.set('ada', 1)
  await table.set('ada', 2)
  expect(broker.clock.now()).toBe(start + 2 * 86_400_000)
  expect(await broker.compact('users')).toMatchObject([{ recordsRemoved: 0, waitingFor: 'min-lag' }])
  await broker.clock.advance('61m')
  expect(await (await kf.table('users')).get('ada')).toBe(2)
  expect(await broker.compact('users')).toMatchObject([{ waitingFor: 'nothing-dirty' }])
})

test('a table writes through a lost acknowledgement and a restart, and is closed with the broker', async () => {
  await using broker = await startTestBroker()
  const table = await (await broker.connect()).table('users', { create: true })
  broker.faults.loseNextAck()
  await table.set('ada', 1)
  await broker.restart()
  expect(await table.set('bob', 2)).toMatchObject({ offset: 1 })
  expect(Object.fromEntries(table)).toEqual({ ada: 1, bob: 2 })
  await broker.close()
  expect(table.status.state).toBe('closed')
})
