import type { Cluster } from '../cluster.js'
import { isRetriable } from '../faults.js'
import { LONG_TURN_BYTES, METADATA_MAX_AGE_MS } from '../limits.js'
import { listOffsets } from '../offsets.js'
import type { Fetched } from './fetched.js'
import { topicRecreated } from './history.js'
import { Reader, type ReaderOptions } from './reader.js'

/** How far a long job has come. For a read, in offsets. */
export interface Progress {
  done: number
  total: number
}

export interface ReadTopicOptions extends ReaderOptions {
  /** Defaults to all, including those that are added while following. */
  partitions?: readonly number[]
  /** Defaults to the start, as does a partition that the map lacks. */
  from?: 'start' | 'end' | ReadonlyMap<number, number>
  /** Ends at these offsets, if they come before the log's end. No gap moves them. */
  to?: ReadonlyMap<number, number>
  /** Go on past the end, until the signal aborts. */
  follow?: boolean
  signal?: AbortSignal
  onProgress?: (progress: Progress) => void
}

/**
 * Reads a topic up to its last stable offsets, so an open transaction doesn't hold it up. A gap moves that end to the
 * present, since the cleaner may have dropped a key's record in favour of a later one. A partition's last fetch can
 * reach past the end.
 */
export async function* readTopic(
  cluster: Cluster,
  name: string,
  options: ReadTopicOptions = {},
): AsyncGenerator<Fetched> {
  const { from = 'start', follow, signal } = options
  let topic = await cluster.topic(name, signal)
  const partitions = options.partitions ?? topic.partitions.map(({ index }) => index)
  const [starts, ends] = await Promise.all([
    listOffsets(cluster, name, partitions, 'start', signal),
    listOffsets(cluster, name, partitions, options.uncommitted ? 'end' : 'stable', signal),
  ])
  const defaults = follow ? { patienceMs: Number.POSITIVE_INFINITY } : { turnBytes: LONG_TURN_BYTES }
  const reader = new Reader(cluster, topic, { ...defaults, ...options })
  const progress: Progress = { done: 0, total: 0 }
  const unfinished = new Map<number, number>()
  try {
    for (const [partition, logEnd] of ends) {
      const end = Math.min(logEnd, options.to?.get(partition) ?? logEnd)
      const position =
        (from === 'end' ? end : from === 'start' ? undefined : from.get(partition)) ?? starts.get(partition) ?? 0
      // A position past the end is fetched too, so that the broker refuses it.
      if (position !== end) unfinished.set(partition, end)
      if (position !== end || follow) reader.assign(partition, position)
      progress.total += Math.max(0, end - position)
    }
    while (follow || unfinished.size > 0) {
      for (const fetched of await reader.next(signal)) {
        yield fetched
        const end = unfinished.get(fetched.partition)
        if (end === undefined) continue
        const raisedEnd = fetched.hasGap && !options.to ? Math.max(end, fetched.lastStableOffset) : end
        progress.total += raisedEnd - end
        progress.done += Math.min(fetched.to, raisedEnd) - fetched.from
        options.onProgress?.({ ...progress })
        if (fetched.to < raisedEnd) unfinished.set(fetched.partition, raisedEnd)
        else if (unfinished.delete(fetched.partition) && !follow) reader.unassign(fetched.partition)
      }
      if (!follow || options.partitions || performance.now() - topic.askedAt < METADATA_MAX_AGE_MS) continue
      const known = topic
      topic = await cluster.refreshTopic(name).catch((error) => (isRetriable(error) ? known : Promise.reject(error)))
      if (topic.id !== known.id) throw topicRecreated(name)
      for (const { index } of topic.partitions.slice(known.partitions.length)) reader.assign(index, 0)
    }
  } finally {
    reader.close()
  }
}
