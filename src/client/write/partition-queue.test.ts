import { expect, test, vi } from 'vitest'
import { PartitionQueue } from './partition-queue.js'

/** A queue that the broker has acknowledged once, and that makes a batch of each record. */
function knownQueue() {
  const owner = { compression: 'none', batchBytes: 1, onAppend() {}, onRelease() {}, onFailure() {} }
  const queue = new PartitionQueue(owner, 't', 0)
  queue.identity = { producerId: 1, producerEpoch: 0 }
  const append = () => queue.append(null, Buffer.from('v'), 0)
  append()
  queue.acknowledge(queue.take().batch, 0)
  return { queue, append }
}

test.each([
  [0, true],
  [86_400_000, false],
])('after %d ms of silence, a second batch may follow an unanswered first: %s', (idleMs, canSend) => {
  const { queue, append } = knownQueue()
  using _ = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + idleMs)
  append()
  append()
  queue.take()
  expect(queue.canSend).toBe(canSend)
})

test('does not give up on a batch, or on its producer id, while a request is out', async () => {
  const { queue, append } = knownQueue()
  const batch = append()
  queue.take()
  queue.expire(Number.POSITIVE_INFINITY, new Error('no leader'))
  queue.acknowledge(batch, 1)
  expect([await batch.offsetOf(0), queue.identity?.producerId]).toEqual([1, 1])
})
