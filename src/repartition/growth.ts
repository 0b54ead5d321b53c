// Whether a topic can be given more partitions in place.
import { KeyfoldError } from '../base/errors.js'
import type { Cluster, TopicMetadata } from '../client/cluster.js'
import { readTopicConfig } from '../client/configs.js'
import { groupsOnTopic } from '../client/groups/admin.js'
import { jobSignal } from '../client/job-signal.js'
import { listOffsets } from '../client/offsets.js'
import type { PartitionerName } from '../keys/partitioners.js'
import { isCopyGroup } from './checkpoint.js'
import { partitionsOf } from './job.js'
import { placerOf, sampleHabits } from './placement.js'
import { hasUnread, notBefore } from './scan.js'
import { restoreInShares, type StateOptions } from './states.js'

export interface GrowthOptions extends StateOptions {
  /** The topic is about to be compacted, if it isn't yet. */
  willCompact?: boolean
  /** Defaults to the one that fits the topic's keys, or Java's. */
  partitioner?: PartitionerName
}

/** Throws if growing to `partitions` would split keys, or let a group read a key's records out of order. */
export async function checkGrowth(
  cluster: Cluster,
  name: string,
  partitions: number,
  options: GrowthOptions = {},
): Promise<void> {
  const topic = await cluster.topic(name, options.signal)
  // The broker refuses that itself.
  if (partitions <= topic.partitions.length) return
  const config = await readTopicConfig(cluster, name, options.signal)
  if (config.compact || options.willCompact) await checkNoKeys(cluster, topic, partitions, options)
  else await checkDrained(cluster, topic, options.signal)
}

async function checkNoKeys(
  cluster: Cluster,
  topic: TopicMetadata,
  partitions: number,
  options: GrowthOptions,
): Promise<void> {
  const { name } = topic
  const partitioner =
    options.partitioner ??
    (await sampleHabits(cluster, topic, jobSignal(cluster, options.signal))).partitioner ??
    'java'
  const place = placerOf(partitioner, partitions)
  let keys = 0
  let splitKeys = 0
  for await (const [state] of restoreInShares(cluster, [{ topic: name }], options)) {
    const { index } = state
    await state.forEach(() => {
      if (!state.isLive) return
      keys++
      if (state.isSplit || place(index.buffer, index.keyStart, index.keyLength) !== index.partition) splitKeys++
    })
  }
  if (keys === 0) return
  const flag = partitioner === 'java' ? '' : ` --partitioner ${partitioner}`
  throw new KeyfoldError('KEYS_WOULD_SPLIT', {
    message: `"${name}" is compacted and holds data. With ${partitions} partitions, ${splitKeys} of its ${keys} live keys would split at their next write, and compaction never removes the record that stays behind.`,
    remedy: `Copy it instead: keyfold repartition ${name} NEW_TOPIC --partitions ${partitions}${flag}. Or add --force.`,
    details: { topic: name, keys, splitKeys, partitioner },
  })
}

async function checkDrained(cluster: Cluster, topic: TopicMetadata, signal?: AbortSignal): Promise<void> {
  const { name } = topic
  const groups = await groupsOnTopic(cluster, name, signal)
  const [starts, ends] = await Promise.all(
    (['start', 'end'] as const).map((which) => listOffsets(cluster, name, partitionsOf(topic), which, signal)),
  )
  const behind: { groupId: string; lag: number }[] = []
  for (const { groupId, partitions: committed } of groups.filter((group) => !isCopyGroup(group.groupId))) {
    const from = notBefore(starts, new Map(committed.map(({ partition, offset }) => [partition, offset])))
    const lags = [...ends].map(([partition, end]) => Math.max(0, end - (from.get(partition) ?? 0)))
    if (await hasUnread(cluster, name, from, signal)) {
      behind.push({ groupId, lag: lags.reduce((sum, lag) => sum + lag) })
    }
  }
  if (behind.length === 0) return
  const names = behind.map(({ groupId, lag }) => `${JSON.stringify(groupId)} (lag ${lag})`).join(', ')
  throw new KeyfoldError('GROUPS_BEHIND', {
    message: `These groups have not drained "${name}", and could read a key's new records before its old ones: ${names}.`,
    remedy:
      'Pause the producers until they have caught up, or move the topic with "keyfold repartition". Or add --force.',
    details: { topic: name, groups: behind },
  })
}
