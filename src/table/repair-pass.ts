import { isKeyfoldError } from '../base/errors.js'
import type { Cluster, TopicMetadata } from '../client/cluster.js'
import { listOffsets } from '../client/offsets.js'
import { Reader } from '../client/read/reader.js'
import { OffsetSet } from '../keys/offset-set.js'
import { type Gaps, joinGaps } from './ghost-guard.js'

/**
 * The records that a partition's log still has, from `start` to `end`. Offsets are marked rather than keys: a held
 * record that is gone was replaced or deleted, and the marks take a bit each, however long the keys are.
 */
export interface Survivors {
  start: number
  end: number
  offsets: OffsetSet
  /** The leaders that were read from. */
  source: Gaps | undefined
  /** Taken after the pass. Whatever replaced a missing record lies below it. */
  highWatermark: number
}

/** Reads each partition from its start to the given end, and applies nothing. */
export async function findSurvivors(
  cluster: Cluster,
  topic: TopicMetadata,
  ends: ReadonlyMap<number, number>,
  signal: AbortSignal,
): Promise<Map<number, Survivors>> {
  const partitions = [...ends.keys()]
  const found = new Map<number, Survivors>()
  const unfinished = new Set<number>()
  const starts = await listOffsets(cluster, topic.name, partitions, 'start', signal)
  const reader = new Reader(cluster, topic, { patienceMs: Number.POSITIVE_INFINITY })
  try {
    for (const [partition, end] of ends) {
      const start = starts.get(partition) ?? 0
      found.set(partition, { start, end, offsets: new OffsetSet(), source: undefined, highWatermark: end })
      if (start >= end) continue
      reader.assign(partition, start)
      unfinished.add(partition)
    }
    while (unfinished.size > 0) {
      for (const fetched of await reader.next(signal)) {
        const survivors = found.get(fetched.partition) as Survivors
        survivors.source = joinGaps(survivors.source, fetched)
        await fetched.forEachGroup((group) => {
          for (let i = 0; i < group.count; i++) survivors.offsets.add(group.offset[i])
        })
        if (fetched.to >= survivors.end && unfinished.delete(fetched.partition)) reader.unassign(fetched.partition)
      }
    }
  } catch (error) {
    // Retention overtook the pass.
    if (isKeyfoldError(error, 'OFFSET_OUT_OF_RANGE')) return findSurvivors(cluster, topic, ends, signal)
    throw error
  } finally {
    reader.close()
  }
  const highWatermarks = await listOffsets(cluster, topic.name, partitions, 'end', signal)
  for (const [partition, survivors] of found) survivors.highWatermark = highWatermarks.get(partition) ?? survivors.end
  return found
}

export function isGhost(survivors: Survivors | undefined, offset: number): boolean {
  return (
    survivors !== undefined && offset >= survivors.start && offset < survivors.end && !survivors.offsets.has(offset)
  )
}
