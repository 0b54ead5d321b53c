import { expect, test } from 'vitest'
import { startTestBroker } from './index.js'

test("a connection stamps records with the test's clock, and leaves that clock alone", async () => {
  await using broker = await startTestBroker()
  const kf = await broker.connect()
  const start = broker.clock.now()
  const users = await kf.table('users', { create: { config: { 'min.compaction.lag.ms': 3_600_000 } } })
  await broker.clock.advance('2d')
  await users.set('ada', 1)
  await users.set('ada', 2)
  expect(broker.clock.now()).toBe(start + 2 * 86_400_000)
  expect(await broker.compact('users')).toMatchObject([{ recordsRemoved: 0, waitingFor: 'min-lag' }])
  await broker.clock.advance('61m')
  expect(await (await kf.table('users')).get('ada')).toBe(2)
  expect(await broker.compact('users')).toMatchObject([{ waitingFor: 'nothing-dirty' }])
})

test('a table writes through a lost acknowledgement and a restart, and is closed with the broker', async () => {
  await using broker = await startTestBroker()
  const users = await (await broker.connect()).table('users', { create: true })
  broker.faults.loseNextAck()
  await users.set('ada', 1)
  await broker.restart()
  expect(await users.set('bob', 2)).toMatchObject({ offset: 1 })
  expect(Object.fromEntries(users)).toEqual({ ada: 1, bob: 2 })
  await broker.close()
  expect(users.status.state).toBe('closed')
})
