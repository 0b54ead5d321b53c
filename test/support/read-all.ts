import { readTopic } from '../../src/client/read/read-topic.js'

/** A topic's committed records as text, by partition and then offset, through keyfold's own reader. */
export async function readAll(kf, topic: string) {
  const records = []
  const text = (bytes) => bytes?.toString() ?? null
  for await (const fetched of readTopic(kf.cluster, topic)) {
    await fetched.forEachGroup((group) => {
      for (let i = 0; i < group.count; i++) {
        const headers = Object.fromEntries(group.headers(i).map(({ name, value }) => [name, text(value)]))
        const place = { partition: fetched.partition, offset: group.offset[i], timestamp: group.timestamp[i] }
        records.push({ ...place, key: text(group.key(i)), value: text(group.value(i)), headers })
      }
    })
  }
  return records.sort((a, b) => a.partition - b.partition)
}
