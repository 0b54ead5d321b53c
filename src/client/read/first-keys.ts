import { FORMAT_KEYS } from '../../codecs/limits.js'
import type { PlacedKey } from '../../keys/placement.js'
import type { Cluster } from '../cluster.js'
import { readTopic } from './read-topic.js'
import { hasExpired } from './reader.js'

/** The keys and places of a topic's first values. Those are the ones that added partitions leave behind. */
export async function firstPlaces(cluster: Cluster, topic: string, limit: number, signal?: AbortSignal) {
  const places: (PlacedKey & { offset: number })[] = []
  for await (const fetched of readTopic(cluster, topic, { signal, startOver: hasExpired })) {
    await fetched.forEachGroup((group) => {
      for (let i = 0; i < group.count && places.length < limit; i++) {
        const key = group.valueLength[i] >= 0 && group.key(i)
        if (key) places.push({ key: Buffer.from(key), partition: fetched.partition, offset: group.offset[i] })
      }
    })
    if (places.length === limit) break
  }
  return places
}

/** Enough keys to tell their format, at the cost of about one fetch. */
export async function firstKeys(cluster: Cluster, topic: string, signal?: AbortSignal): Promise<Buffer[]> {
  return (await firstPlaces(cluster, topic, FORMAT_KEYS, signal)).map(({ key }) => key)
}
