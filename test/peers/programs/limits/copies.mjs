// `copy` and `repartition`.
import {
  fill,
  json,
  kf,
  largeKey,
  largeValue,
  onTestBroker,
  open,
  recordsIn,
  sendLarge,
  sendMany,
  times,
} from './shared.mjs'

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

  /** A key's value in the copy, once a repair has deleted one more spelling beside so many that live. */
  async spellings(topic, count) {
    const spelled = (spaces) => `[${' '.repeat(spaces)}1]`
    await kf.topics.create(topic, { policy: 'compact', partitions: 1, config: { 'delete.retention.ms': 0 } })
    const producer = kf.producer()
    await Promise.all(times(count + 1, (i) => producer.send({ topic, key: spelled(i), value: i })))
    await kf.copy(topic, `${topic}-copy`)
    await producer.send({ topic, key: spelled(0), value: null })
    while ((await recordsIn(topic)) > count) await kf.topics.compact(topic)
    const { mended } = await kf.copy(topic, `${topic}-copy`)
    return {
      mended,
      asJson: (await kf.table(`${topic}-copy`, { key: json() })).get([1]) ?? null,
      asBytes: (await kf.table(`${topic}-copy`)).size,
    }
  },

  /** Keys that are not canonical. The last two are spellings of one, and the merge puts the older last. */
  async respelledMegabytes(topic, megabytes) {
    await kf.topics.create(topic, { policy: 'compact', partitions: 2 })
    const producer = kf.producer()
    const now = Date.now()
    const send = (key, value, partition, ageMs) =>
      producer.send({ topic, key, value, partition, timestamp: now - ageMs })
    for (let i = 0; i < 2 * megabytes; i++) await send(`[ "${String(i).padEnd(500_000)}"]`, i, 0, 0)
    await send('[ 1]', 'old', 0, 20)
    await send('[1 ]', 'new', 1, 10)
    return (await kf.repartition(topic, `${topic}-copy`, { partitions: 1 })).mended
  },

  /** The number of losses in each span. The last loss is real, and the others are written into the backup's note. */
  blindSpans: (topic, losses) =>
    onTestBroker(async (kf, broker) => {
      const backup = `${topic}-backup`
      const source = await kf.table(topic, { create: { partitions: 1 } })
      await source.set('first', 1)
      await kf.copy(topic, backup, { keepHistory: true })
      const lostAt = times(losses, (i) => broker.clock.now() - (losses - 1 - i) * 3_600_000)
      const notes = await kf.table(`_keyfold-copy-${backup}`)
      const earlier = lostAt.slice(0, -1).map((ms) => ({ afterMs: ms - 1, toMs: ms }))
      await notes.set(backup, { ...notes.get(backup), blindSpans: earlier })
      for (const value of [1, 2]) await source.set('k', value)
      await broker.compact(topic)
      const { blindSpans } = await kf.copy(topic, backup, { keepHistory: true })
      return blindSpans.map(({ afterMs, toMs }) => lostAt.filter((ms) => afterMs < ms && ms <= toMs).length)
    }),

  /** For 100 partitions, with this `max.message.bytes` on the topic of the copy's progress. */
  async progressBytes(topic, limit) {
    const source = await open(topic, { create: { partitions: 100 } })
    await kf.copy(topic, `${topic}-copy`)
    await kf.topics.configure(`_keyfold-copy-${topic}-copy`, { 'max.message.bytes': limit })
    await fill(source, 1000, 1)
    return (await kf.copy(topic, `${topic}-copy`)).verifiedKeys
  },

  /** The topic of its progress has 14 characters more, unless that is too many. */
  async copyNameLength(topic, length) {
    await (await open(topic)).set('k', 1)
    const copy = () => kf.copy(topic, 'c'.repeat(length))
    await copy()
    return (await copy()).resumed
  },
}
