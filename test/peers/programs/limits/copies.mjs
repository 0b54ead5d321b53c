// `copy` and `repartition`.
import { kf, largeKey, largeValue, recordsIn, sendLarge, sendMany } from './shared.mjs'

export default {
  /** Of both topics together. */
  async verifiedMegabytes(topic, megabytes) {
    await sendLarge(topic, megabytes, largeKey, 'lz4')
    return (await kf.copy(topic, `${topic}-copy`)).verifiedKeys
  },

  async mergedMegabytes(topic, megabytes) {
    await sendLarge(topic, 2 * megabytes, largeValue, 'lz4', 20)
    return (await kf.repartition(topic, `${topic}-copy`, { partitions: 7 })).verifiedKeys
  },

  /** All keys are deleted, and their tombstones cleaned away, between two runs of a copy. */
  async ghosts(topic, keys) {
    await kf.topics.create(topic, { policy: 'compact', partitions: 1, config: { 'delete.retention.ms': 0 } })
    await sendMany(keys, { topic, value: 1 })
    await kf.copy(topic, `${topic}-copy`)
    await sendMany(keys, { topic, value: null })
    while ((await recordsIn(topic)) > 0) await kf.topics.compact(topic)
    const { mended } = await kf.copy(topic, `${topic}-copy`)
    return { mended, left: (await kf.table(`${topic}-copy`)).size }
  },
}
