import { Code } from '../../protocol/codes.js'
import { CoordinatorType } from '../../protocol/messages/cluster.js'
import { DeleteGroups, ListGroups } from '../../protocol/messages/groups.js'
import { type Cluster, partitionsOf } from '../cluster.js'
import { check, hasKafkaCode } from '../faults.js'
import { listOffsets } from '../offsets.js'
import { GROUP_LOOKUPS_IN_FLIGHT } from './limits.js'
import { fetchCommitted } from './offsets.js'

interface GroupSummary {
  groupId: string
  /** `Empty`, `Stable`, or a stage of a rebalance. */
  state: string
  /** `consumer`, `connect` and so on. Empty for a group that only keeps offsets. */
  protocolType: string
}

export interface GroupLag extends GroupSummary {
  /** In offsets, which on a compacted topic are more than records. */
  lag: number
  /** Those on which the group has committed. `end` is the high watermark. */
  partitions: { partition: number; offset: number; metadata: string; end: number; lag: number }[]
}

/** By name. Each broker knows only the groups that it coordinates. */
export function listGroups(cluster: Cluster, signal?: AbortSignal): Promise<GroupSummary[]> {
  return cluster.retry(async () => {
    const { brokers } = await cluster.metadata([])
    const answers = await Promise.all(brokers.map((broker) => cluster.channel.request(broker, ListGroups, {})))
    const groups = answers.flatMap((answer) => check(answer, 'list the groups').groups)
    const byId = new Map(groups.map(({ groupId, state, protocolType }) => [groupId, { groupId, state, protocolType }]))
    return [...byId.values()].sort((a, b) => (a.groupId < b.groupId ? -1 : 1))
  }, signal)
}

/** With its offsets. It must have no members. One that is not there counts as deleted. */
export function deleteGroup(cluster: Cluster, groupId: string): Promise<void> {
  return cluster.askCoordinator(CoordinatorType.Group, groupId, async (coordinator) => {
    const [result] = (await cluster.channel.request(coordinator, DeleteGroups, { groupIds: [groupId] })).results
    if (result?.errorCode !== Code.GroupIdNotFound) check(result, `delete the group "${groupId}"`)
  })
}

/** The groups that have committed offsets on the topic, as far as this user may see them, and how far behind they are. */
export async function groupsOnTopic(cluster: Cluster, topic: string, signal?: AbortSignal): Promise<GroupLag[]> {
  const partitions = partitionsOf(await cluster.topic(topic, signal))
  const groups = await listGroups(cluster, signal)
  const lookUp = async (group: GroupSummary) => {
    const options = { partitions, requireStable: false, signal }
    const offsets = await fetchCommitted(cluster, group.groupId, topic, options).catch((error) => {
      if (!hasKafkaCode(error, Code.GroupAuthorizationFailed, Code.GroupIdNotFound)) throw error
    })
    return offsets?.size ? [{ group, offsets }] : []
  }
  const readers = []
  for (let at = 0; at < groups.length; at += GROUP_LOOKUPS_IN_FLIGHT) {
    readers.push(...(await Promise.all(groups.slice(at, at + GROUP_LOOKUPS_IN_FLIGHT).map(lookUp))).flat())
  }
  // Last, so that no offset that was committed meanwhile lies past its end.
  const ends = await listOffsets(cluster, topic, partitions, 'end', signal)
  return readers.map(({ group, offsets }) => {
    const lags = [...offsets].map(([partition, committed]) => {
      const end = ends.get(partition) ?? committed.offset
      return { partition, ...committed, end, lag: Math.max(0, end - committed.offset) }
    })
    return { ...group, lag: lags.reduce((sum, { lag }) => sum + lag, 0), partitions: lags }
  })
}
