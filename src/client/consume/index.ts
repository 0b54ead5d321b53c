import type { Cluster } from '../cluster.js'
import { checkWholeNumber, invalidOption } from '../groups/options.js'
import { GroupConsumer } from './consumer.js'
import { MAX_CONCURRENCY } from './limits.js'
import type { ConsumeOptions, Consumer } from './types.js'

export type * from './types.js'

/** The longest that a timer can wait. */
const MAX_DELAY_MS = 2 ** 31 - 1

/**
 * Starts a group consumer. It resolves once the consumer is in its group; handlers may run before that. The consumer
 * is in `open` for as long as it needs closing.
 */
export async function consume<K = string, V = unknown>(
  cluster: Cluster,
  options: ConsumeOptions<K, V> & { topic: string },
  open: Set<Pick<Consumer, 'close'>> = new Set(),
): Promise<Consumer> {
  checkOptions(options)
  const { signal } = options
  const topic = await cluster.topic(options.topic, signal)
  signal?.throwIfAborted()
  const consumer: GroupConsumer<K, V> = new GroupConsumer(cluster, topic, options, () => open.delete(consumer))
  open.add(consumer)
  try {
    await consumer.joined
    return consumer
  } catch (error) {
    await consumer.done
    throw signal?.aborted ? signal.reason : error
  }
}

function checkOptions<K, V>({ handler, concurrency, from, retry = {} }: ConsumeOptions<K, V>): void {
  if (typeof handler !== 'function') throw invalidOption('The consumer has no handler.', 'Pass a function as handler.')
  if (from !== undefined && from !== 'start' && from !== 'end') {
    throw invalidOption(`from is "${String(from)}".`, 'Give "start" or "end".')
  }
  if (concurrency !== undefined) checkWholeNumber('concurrency', concurrency, 1, MAX_CONCURRENCY)
  if (retry.attempts !== undefined && retry.attempts !== Number.POSITIVE_INFINITY) {
    checkWholeNumber('retry.attempts', retry.attempts, 1, Number.MAX_SAFE_INTEGER)
  }
  if (retry.delayMs !== undefined) checkWholeNumber('retry.delayMs', retry.delayMs, 0, MAX_DELAY_MS)
  if (retry.maxDelayMs !== undefined) checkWholeNumber('retry.maxDelayMs', retry.maxDelayMs, 0, MAX_DELAY_MS)
}
