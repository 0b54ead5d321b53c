const { bytes, isKeyfoldError } = require('keyfold')
const { startTestBroker } = require('keyfold/testing')

let broker
beforeEach(async () => {
  broker = await startTestBroker()
})
afterEach(() => broker.close())

test.each(['none', 'gzip', 'snappy', 'lz4', 'zstd'])('a tombstone goes in time, with %s', async (compression) => {
  const kf = await broker.connect()
  const table = await kf.table('users', { create: true, compression })
  await table.set('ada', { id: 2n ** 60n, tags: ['a'] })
  await table.set('bob', {})
  await table.delete('bob')
  await broker.compact('users')
  await broker.clock.advance('2d')
  await broker.restart()
  const restored = await (await broker.connect()).table('users')
  expect([...restored]).toEqual([['ada', { id: 2n ** 60n, tags: ['a'] }]])
  expect(restored.status.records).toBe(1)
})

test('both entry points share their classes, and bytes of either realm are bytes', async () => {
  const kf = await broker.connect()
  expect(isKeyfoldError(await kf.table('missing').catch((error) => error), 'TOPIC_NOT_FOUND')).toBe(true)
  const table = await kf.table('raw', { create: true, value: bytes() })
  await Promise.all([table.set('a', Buffer.from([1])), table.set('b', new Uint8Array([2]))])
  expect([...table.get('a'), ...table.get('b')]).toEqual([1, 2])
})
