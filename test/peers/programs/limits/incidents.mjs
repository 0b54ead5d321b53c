// The tools that look into a topic and its past, and those that mend it.
import { execFileSync, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import {
  command,
  connect,
  fill,
  kf,
  largeKey,
  largeValue,
  open,
  recordsIn,
  sendLarge,
  sendMany,
  string,
  until,
} from './shared.mjs'

/** Gives the keys an old value and then a new one. Returns a time between the two. */
async function overwrite(table, keys, old) {
  await fill(table, keys, old)
  const since = Date.now() + 1
  await until(() => Date.now() > since)
  await fill(table, keys, 'new')
  return since
}

const WITH_HISTORY = { create: { config: { 'min.compaction.lag.ms': 3_600_000 } } }

/** The number of keys that have their old value again. */
async function rolledBack(topic, keys, old) {
  const table = await open(topic, WITH_HISTORY)
  await kf.rollback(topic, { since: await overwrite(table, keys, old), apply: true })
  await table.sync()
  return [...table.values()].filter((value) => value === old).length
}

/** Each key gets a value in one partition, and a later tombstone in the other. */
async function strand(topic, keys) {
  await kf.topics.create(topic, { policy: 'compact', partitions: 2 })
  await sendMany(keys, { topic, partition: 0, value: 1, timestamp: Date.now() - 60_000 })
  await sendMany(keys, { topic, partition: 1, value: null })
}

export default {
  async countedMegabytes(topic, megabytes) {
    await sendLarge(topic, 2 * megabytes, largeKey, 'lz4')
    const { records, isEstimate } = await kf.keys(topic)
    return { records, isEstimate }
  },

  async fixedKeys(topic, keys) {
    await strand(topic, keys)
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
    const table = await open(topic, { ...WITH_HISTORY, value: string() })
    for (let i = 0; i < versions; i++) await table.set('k', String(i).padEnd(1e6))
    const seen = []
    for await (const { value } of kf.history(topic, 'k')) seen.push(Number(String(value)))
    return seen
  },

  rollback: (topic, keys) => rolledBack(topic, keys, 'old'),
  rollbackMegabytes: (topic, keys) => rolledBack(topic, keys, 'x'.repeat(1e6)),

  /** The keys that each report lists and counts, and those that `onKey` gets. */
  async listedKeys(topic, keys) {
    const since = await overwrite(await open(topic, WITH_HISTORY), keys, 'old')
    const told = { diff: 0, rollback: 0 }
    const diff = await kf.diff({ topic, asOf: since }, topic, { onKey: () => void told.diff++ })
    const rollback = await kf.rollback(topic, { since, onKey: () => void told.rollback++ })
    await strand(`${topic}-split`, keys)
    const fix = await kf.fix(`${topic}-split`)
    return {
      listed: [diff.keys.length, rollback.keys.length, fix.examples.length],
      counted: [diff.counts.changed, rollback.counts.restore, fix.tombstones],
      told: [told.diff, told.rollback],
    }
  },

  /** As a read ends, another process erases a key that it has seen. The broker has its own, since this one waits. */
  async cleanedReads(topic, cleanings) {
    const server = spawn(process.execPath, [command, 'serve', '--test', '--port', '0', '--json'])
    try {
      const { address } = JSON.parse(await once(server.stdout, 'data'))
      const remote = await connect({ brokers: address })
      const table = await remote.table(topic, { create: { partitions: 1 } })
      await fill(table, 10, 1)
      await remote.topics.create(`${topic}-empty`, { policy: 'compact' })
      await remote.erase(topic, ['k0'])
      let cleaned = 0
      const onProgress = () => {
        if (cleaned < cleanings)
          execFileSync(process.execPath, [command, 'erase', topic, `k${++cleaned}`, '--brokers', address], {
            stdio: 'ignore',
          })
      }
      const { counts } = await remote.diff(`${topic}-empty`, topic, { onProgress }).finally(() => remote.close())
      return counts.added
    } finally {
      server.kill()
    }
  },

  /** On Apache Kafka. Once the setting is lowered, the connection's clock jumps. A minimum lag can hold the cleaner off. */
  async hurriedMinutes(_, minutes) {
    const topic = `hurried-${randomUUID()}`
    let jumpMs = 0
    const kafka = await connect({ brokers: process.env.KEYFOLD_TEST_KAFKA, clock: { now: () => Date.now() + jumpMs } })
    try {
      const minLagMs = minutes < 15 ? 0 : 14 * 60_000
      await kafka.topics.create(topic, {
        policy: 'compact',
        config: { 'min.compaction.lag.ms': minLagMs, 'file.delete.delay.ms': 0 },
      })
      await kafka.producer().send({ topic, key: 'k', value: 1 })
      const isLowered = async () => 'max.compaction.lag.ms' in (await kafka.topics.describe(topic)).overrides
      const erased = kafka.erase(topic, ['k'], { hurry: true })
      await until(isLowered)
      jumpMs = minutes * 60_000
      const { isErased } = await erased
      await until(async () => !(await isLowered()))
      await kafka.topics.delete(topic)
      return isErased
    } finally {
      await kafka.close()
    }
  },
}
