import type { Cluster } from '../../client/cluster.js'
import { readTopic } from '../../client/read/read-topic.js'
import { FORMAT_KEYS } from '../limits.js'

/** The keys of some of a topic's first values. That is enough to tell their format, and costs about one fetch. */
export async function firstKeys(cluster: Cluster, topic: string, signal?: AbortSignal): Promise<Buffer[]> {
  const keys: Buffer[] = []
  for await (const fetched of readTopic(cluster, topic, { signal })) {
    await fetched.forEachGroup((group) => {
      for (let i = 0; i < group.count && keys.length < FORMAT_KEYS; i++) {
        const key = group.key(i)
        if (key && group.valueLength[i] >= 0) keys.push(Buffer.from(key))
      }
    })
    if (keys.length === FORMAT_KEYS) break
  }
  return keys
}
