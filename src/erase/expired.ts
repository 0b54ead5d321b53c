// A table with `keepExpired` holds values that the log has lost, until it reads a tombstone for them.

import { KeyfoldError } from '../base/errors.js'
import type { Cluster } from '../client/cluster.js'
import type { TopicDescription } from '../client/topics.js'
import { type Partitioner, type PartitionerName, resolvePartitioner } from '../keys/partitioners.js'
import { detectPartitioner } from '../keys/placement.js'
import { placementSample } from '../table/write/checks.js'
import type { Remains } from './remains.js'

/** Where the keys need a tombstone although the log has no record of them there. */
export async function expiredPlaces(
  cluster: Cluster,
  { name, partitions }: TopicDescription,
  remains: Remains,
  { partitioner, signal }: { partitioner?: PartitionerName | Partitioner; signal?: AbortSignal },
): Promise<{ partition: number; key: Buffer }[]> {
  const shortened = partitions.flatMap(({ startOffset }, partition) => (startOffset > 0 ? partition : []))
  if (shortened.length === 0) return []
  const count = partitions.length
  const sample = count > 1 ? await placementSample(cluster, name, signal) : []
  const known = partitioner ?? detectPartitioner(sample, count)
  const place = resolvePartitioner(known)
  // A sharded table stops at a tombstone outside its key's partition, but can't serve such a topic in the first place.
  const isScattered = known !== undefined && sample.some(({ key, partition }) => place(key, count) !== partition)
  return remains.byKey.flatMap(({ key, places }) => {
    if (places.length === 0 && known === undefined) throw unknownPlace(name)
    const home = places.length === 0 ? [place(key, count)] : []
    return [...new Set([...home, ...(isScattered ? shortened : [])])]
      .filter((partition) => !places.some((found) => found.partition === partition))
      .map((partition) => ({ partition, key }))
  })
}

function unknownPlace(topic: string): KeyfoldError {
  return new KeyfoldError('PARTITIONER_MISMATCH', {
    message: `Nothing was erased. A key may have expired from "${topic}" and need a tombstone, but no known partitioner fits the topic's keys.`,
    remedy: 'Name the partitioner that wrote it, with { partitioner } or --partitioner.',
    details: { topic },
  })
}
