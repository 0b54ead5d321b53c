// The tools that look into a topic and its past, and those that mend it.
import { setTimeout as sleep } from 'node:timers/promises'
import { fill, kf, largeKey, largeValue, open, recordsIn, sendLarge, sendMany, string } from './shared.mjs'

export default {
  async countedMegabytes(topic, megabytes) {
    await sendLarge(topic, 2 * megabytes, largeKey, 'lz4')
    const { records, isEstimate } = await kf.keys(topic)
    return { records, isEstimate }
  },

  /** Each key has a value in one partition, and a later tombstone in the other. */
  async fixedKeys(topic, keys) {
    await kf.topics.create(topic, { policy: 'compact', partitions: 2 })
    await sendMany(keys, { topic, partition: 0, value: 1, timestamp: Date.now() - 60_000 })
    await sendMany(keys, { topic, partition: 1, value: null })
    await kf.fix(topic, { apply: true })
    return (await recordsIn(topic)) - 2 * keys
  },

  /** Of both topics together. Every tenth key differs. */
  async comparedMegabytes(topic, megabytes) {
    await sendLarge(topic, megabytes, largeValue)
    await sendLarge(`${topic}-other`, megabytes, (i, large) => ({ key: `k${i}`, value: large(i % 10 ? i : -1) }))
    const { same, changed } = (await kf.diff(topic, `${topic}-other`, { limit: 0 })).counts
    return { same, changed }
  },

  async historyMegabytes(topic, versions) {
    const table = await open(topic, { create: { config: { 'min.compaction.lag.ms': 3_600_000 } }, value: string() })
    for (let i = 0; i < versions; i++) await table.set('k', String(i).padEnd(1e6))
    const seen = []
    for await (const { value } of kf.history(topic, 'k')) seen.push(Number(String(value)))
    return seen
  },

  async rollback(topic, keys) {
    const table = await open(topic, { create: { config: { 'min.compaction.lag.ms': 3_600_000 } } })
    await fill(table, keys, 'old')
    const since = Date.now() + 1
    while (Date.now() <= since) await sleep(1)
    await fill(table, keys, 'new')
    await kf.rollback(topic, { since, apply: true })
    await table.sync()
    return [...table.values()].filter((value) => value === 'old').length
  },
}
