// What makes a topic unfit for a table's writes.
import { KeyfoldError } from '../../base/errors.js'
import type { Cluster, TopicMetadata } from '../../client/cluster.js'
import { visibleConfigs } from '../../client/configs.js'
import { firstPlaces } from '../../client/read/first-keys.js'
import { detectPartitioner, type PlacedKey } from '../../keys/placement.js'
import { canExpire, parseDescribedConfig } from '../../protocol/topic-config.js'
import { checkPlacement } from '../key-rules.js'
import { PLACEMENT_SAMPLE_KEYS } from '../limits.js'
import type { ReplicaOptions } from '../replica/context.js'

/** Keys that show how a topic was placed. librdkafka scatters the empty key, so it proves nothing. */
export async function placementSample(cluster: Cluster, topic: string, signal?: AbortSignal) {
  return (await firstPlaces(cluster, topic, PLACEMENT_SAMPLE_KEYS, signal)).filter(({ key }) => key.length > 0)
}

/** A shard sees only its share. If keys lie outside their partitions in the others, its writes would miss those. */
export async function checkOtherShares(
  { cluster, codecs, shardBy }: ReplicaOptions,
  topic: string,
  signal: AbortSignal,
): Promise<void> {
  if (!shardBy) return
  const { partitions } = await cluster.topic(topic, signal)
  for (const { key, ...place } of await placementSample(cluster, topic, signal))
    checkPlacement(codecs.key, shardBy, partitions.length, key, { topic, ...place })
}

/** Refuses to write with the default partitioner where that would split the keys that another client has placed. */
export function checkDefaultPartitioner(sample: PlacedKey[], topic: TopicMetadata): void {
  const fitting = detectPartitioner(sample, topic.partitions.length)
  if (fitting === 'java') return
  throw new KeyfoldError('PARTITIONER_MISMATCH', {
    message: `The keys in "${topic.name}" were not placed by Java's partitioner, so writing with it would split them. ${fitting ? `They fit "${fitting}".` : 'No known partitioner fits them.'}`,
    remedy: fitting
      ? `Name it: { partitioner: '${fitting}' }, or --partitioner ${fitting}.`
      : `Name the partitioner to write with, or mend the topic with "keyfold repartition".`,
    details: { topic: topic.name, partitioner: fitting },
  })
}

/** Refuses a topic that would drop the state in time, as one that a broker has created by itself does. */
export async function checkKeysStay(cluster: Cluster, topic: string, signal?: AbortSignal): Promise<void> {
  const config = parseDescribedConfig(await visibleConfigs(cluster, topic, signal))
  if (config.compact || !canExpire(config) || config.unknown.includes('cleanup.policy')) return
  const limit =
    config.retentionMs >= 0 ? `retention.ms=${config.retentionMs}` : `retention.bytes=${config.retentionBytes}`
  throw new KeyfoldError('NOT_COMPACTED', {
    message: `Nothing was written: "${topic}" is not compacted, and has ${limit}, so its keys would be deleted in time.`,
    remedy: `Compact it: keyfold topics alter ${topic} --policy compact. If keys are meant to expire, add { allowExpiry: true } or --allow-expiry.`,
    details: { topic },
  })
}
