import type { Cluster, TopicMetadata } from '../../client/cluster.js'
import { type Cursor, Merge, type MergeOptions } from '../../client/follow/merge.js'
import { type Offsets, partitionsBehind } from '../../client/offsets.js'
import type { Position } from '../../client/read/position.js'
import { scan } from '../../client/read/read-topic.js'
import { hasExpired } from '../../client/read/reader.js'
import type { ProjectionJob } from '../job.js'
import { MAX_FETCH_BYTES, MIN_FETCH_BYTES, READ_AHEAD_BYTES } from '../limits.js'
import { visitGroup } from '../logic/logic.js'

interface SourceOptions extends Omit<MergeOptions, 'fetchBytes' | 'partitionBytes'> {
  partitions: readonly number[]
  saved?: ReadonlyMap<number, Position>
}

/** Reads partitions of a projection's source, from their saved positions or else from their start. */
export async function openSource(
  cluster: Cluster,
  topic: TopicMetadata,
  { partitions, saved, ...options }: SourceOptions,
): Promise<Merge> {
  const share = Math.floor(READ_AHEAD_BYTES / partitions.length)
  const partitionBytes = Math.min(MAX_FETCH_BYTES, Math.max(MIN_FETCH_BYTES, share))
  const sizes = { fetchBytes: READ_AHEAD_BYTES, partitionBytes }
  const merge = new Merge(cluster, topic, { ...options, ...sizes })
  try {
    await merge.add(topic, partitions, saved)
    return merge
  } catch (error) {
    merge.close()
    throw error
  }
}

/** Shows `visit` what the source still has between the offsets, in no order of partitions. `from` defaults to the start. */
export function scanSource(
  cluster: Cluster,
  job: ProjectionJob,
  { from = new Map(), to, signal }: { from?: Offsets; to: Offsets; signal: AbortSignal },
  visit: (record: Cursor) => void,
): Promise<void> {
  const range = { partitions: partitionsBehind(from, to), from, to, startOver: hasExpired, signal }
  return scan(cluster, job.from, range, (group, partition) =>
    visitGroup(job.logic, group, partition, (record) => {
      if (group.offset[record.index] < (to.get(partition) ?? 0)) visit(record)
    }),
  )
}
