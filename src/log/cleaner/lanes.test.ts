import { expect, test, vi } from 'vitest'
import { batchOf, readCommitted, testLog } from '../../../test/support/log.js'
import { waitFor } from '../../../test/support/wait.js'
import { deferred } from '../../base/async.js'

vi.mock('../limits.js', async (real) => ({ ...(await real()), SMALL_LOG_BYTES: 10 }))

test('a large log waits for a far larger clean only until its maximum lag', async () => {
  const t = await testLog(
    { 'cleanup.policy': 'compact', 'max.compaction.lag.ms': 1000 },
    { cleaner: { intervalMs: 5 } },
  )
  await t.write(['a=1', `a=${'x'.repeat(10_000)}`])
  const [reading, release] = [deferred(), deferred()]
  t.disk.before = (operation, path) => {
    if (operation !== 'read' || !path.includes('t-0')) return
    reading.resolve()
    return release.promise
  }
  t.clock.nowMs += 1000
  await reading.promise

  const configs = { 'cleanup.policy': 'compact', 'max.compaction.lag.ms': '5000', 'segment.ms': '1000' }
  const [log] = (await t.store.createTopic({ name: 'u', partitions: 1, configs })).partitions
  await log.append(batchOf(['b=1', 'b=2'], { timestamp: t.clock.nowMs }))
  t.clock.nowMs += 1000
  await waitFor(() => log.describe().cleanableBytes > 0)
  expect(await readCommitted(log)).toHaveLength(2)
  t.clock.nowMs += 4000
  await waitFor(() => log.counters.cleans === 1)
  expect(await readCommitted(log)).toMatchObject([{ text: 'b=2' }])

  release.resolve()
  await waitFor(() => t.log.counters.cleans === 1)
  await t.store.close()
})
