import { expect, test, vi } from 'vitest'
import { tempDir } from '../../test/support/paths.js'
import { RawClient } from '../../test/support/raw-client.js'
import { diskError } from '../../test/support/simulated-disk.js'
import { connect } from '../connect.js'
import { nodeFileSystem } from '../log/index.js'
import { Code } from '../protocol/codes.js'
import { DeleteTopics, Metadata, OffsetCommit, OffsetFetch } from '../protocol/messages/index.js'
import { startBroker } from './index.js'

/** Writes to paths that match `failing` fail with ENOSPC. */
function fillableDisk() {
  const { open } = nodeFileSystem
  const disk = { failing: undefined as RegExp | undefined, [Symbol.dispose]: () => spy.mockRestore() }
  const spy = vi.spyOn(nodeFileSystem, 'open').mockImplementation(async (path, flags) => {
    const file = await open(path, flags)
    const writev = file.writev.bind(file)
    file.writev = (...args) => (disk.failing?.test(path) ? Promise.reject(diskError('ENOSPC')) : writev(...args))
    return file
  })
  return disk
}

test.each(['CreateTopics', 'Metadata'])('a topic made by %s never has the offsets of a deleted one', async (how) => {
  using dir = tempDir()
  using disk = fillableDisk()
  await using broker = await startBroker({ dir: dir.path, autoCreateTopics: true })
  const client = new RawClient(broker.connect())
  const create = () =>
    how === 'Metadata'
      ? client.request(Metadata, { topics: [{ name: 't' }], allowAutoTopicCreation: true })
      : client.createTopic('t').catch(() => {})
  await create()
  const topics = [{ name: 't', partitions: [{ index: 0, offset: 7 }] }]
  const committed = await client.request(OffsetCommit, { groupId: 'g', generationId: -1, topics })
  expect(committed.topics[0].partitions[0].errorCode).toBe(Code.None)
  disk.failing = /__consumer_offsets/
  expect((await client.request(DeleteTopics, { names: ['t'] })).topics[0].errorCode).toBe(Code.None)
  await create()
  expect(broker.logs.topic('t')).toBeUndefined()
  disk.failing = undefined
  await create()
  expect(broker.logs.topic('t')).toBeDefined()
  expect((await client.request(OffsetFetch, { groupId: 'g', topics: null }, 7)).topics).toEqual([])
})

test('on a full disk an embedded write fails at once with the cause, and works once there is room', async () => {
  using dir = tempDir()
  using disk = fillableDisk()
  await using kf = await connect({ dir: dir.path, retryForMs: 3_600_000 })
  const failsThenWorks = async (work: () => Promise<unknown>) => {
    disk.failing = /./
    await expect(work()).rejects.toMatchObject({
      code: 'KAFKA_STORAGE_ERROR',
      message: expect.stringContaining('ENOSPC'),
    })
    disk.failing = undefined
    await work()
  }
  await failsThenWorks(() => kf.topics.create('t', { partitions: 1, config: { 'cleanup.policy': 'compact' } }))
  await using table = await kf.table('t')
  // The first has no producer id yet.
  await failsThenWorks(() => table.set('a', 1))
  await failsThenWorks(() => table.set('b', 2))
  expect([await table.get('a'), await table.get('b')]).toEqual([1, 2])
})
