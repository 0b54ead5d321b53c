import type { Cluster } from '../client/cluster.js'
import { groupsOnTopic } from '../client/groups/admin.js'
import { listOffsets } from '../client/offsets.js'
import { timestampsFrom } from './probes.js'

export interface ReaderLag {
  groupId: string
  state: string
  /** In offsets. */
  lag: number
  /** The oldest record that the group has not read, and its age. Null if there is none. */
  oldestUnread: { partition: number; offset: number; ageMs: number } | null
}

/** Each probe is a round trip, and the partitions furthest behind tell the story. */
const PROBED_PARTITIONS = 8

/** How far each group on the topic is behind, in time. */
export async function readerLags(cluster: Cluster, topic: string, signal?: AbortSignal): Promise<ReaderLag[]> {
  const readers: ReaderLag[] = []
  for (const { groupId, state, lag, partitions } of await groupsOnTopic(cluster, topic, signal)) {
    const behind = partitions
      .filter((partition) => partition.lag > 0)
      .sort((a, b) => b.lag - a.lag)
      .slice(0, PROBED_PARTITIONS)
    const indexes = behind.map(({ partition }) => partition)
    const starts = await listOffsets(cluster, topic, indexes, 'start', signal)
    const from = new Map(
      behind.map(({ partition, offset }) => [partition, Math.max(offset, starts.get(partition) ?? 0)]),
    )
    const timestamps = [...(await timestampsFrom(cluster, topic, from, { signal }))].filter(([, ms]) => ms >= 0)
    const [oldest] = timestamps
      .map(([partition, ms]) => ({ partition, offset: from.get(partition) ?? 0, ageMs: cluster.clock.now() - ms }))
      .sort((a, b) => b.ageMs - a.ageMs)
    readers.push({ groupId, state, lag, oldestUnread: oldest ?? null })
  }
  return readers
}
