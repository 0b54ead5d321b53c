import { expect, test, vi } from 'vitest'
import { tempDir } from '../../test/support/paths.js'
import { batchOf, linesOf, RawClient } from '../../test/support/raw-client.js'
import { Fetch } from '../protocol/messages/index.js'
import { startBroker } from './index.js'
import { MAX_PARALLEL_READS } from './limits.js'

test('a fetch of many small pieces reads a bounded number at once, since each takes a larger buffer', async () => {
  using dir = tempDir()
  await using broker = await startBroker({ dir: dir.path })
  using client = new RawClient(broker.connect())
  await client.createTopic('t')
  await client.produce('t', batchOf([['k', 'v']]))
  const log = broker.logs.partition('t', 0)
  const read = log.read.bind(log)
  let [reading, most] = [0, 0]
  vi.spyOn(log, 'read').mockImplementation((request) => {
    most = Math.max(most, ++reading)
    return read(request).finally(() => reading--)
  })
  const partitions = Array.from({ length: 2000 }, () => ({ index: 0, maxBytes: 100 }))
  const { topics } = await client.request(Fetch, { maxBytes: 1 << 20, topics: [{ name: 't', partitions }] }, 12)
  expect(topics[0].partitions.flatMap(({ records }) => linesOf(records))).toHaveLength(2000)
  expect(most).toBe(MAX_PARALLEL_READS)
})
