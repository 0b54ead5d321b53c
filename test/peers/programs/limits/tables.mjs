// Queries, writes and mirrors.
import { getHeapStatistics } from 'node:v8'
import { bytes, fill, json, kf, open, redis, string, times } from './shared.mjs'

const isShared = (table, key) => Object.is(table.get(key), table.get(key))

/** The number of changes in each call of `apply`, without the first `reset`. */
async function mirrorBatches(topic, keys, value) {
  await fill(await open(topic), keys, value)
  const batches = []
  const apply = (changes) => void batches.push(changes.filter(({ type }) => type === 'set').length)
  await (await kf.mirror(topic, { dir: topic, apply })).caughtUp()
  return { largest: Math.max(...batches), all: batches.reduce((sum, count) => sum + count) }
}

/** Writes that start in one turn of the event loop all wait together. */
async function refusalsAmong(writes) {
  const outcomes = await Promise.allSettled(writes)
  return outcomes.flatMap(({ reason }) => reason?.code ?? [])
}

export default {
  async indexes(topic, count) {
    const indexes = Object.fromEntries(times(count, (i) => [`i${i}`, (value) => value + i]))
    const table = await open(topic, { indexes, ordered: true })
    await table.set('k', 1)
    return [table.by(`i${count - 1}`, count), [...table.range()]]
  },

  /** A hundred entries of a kilobyte for each key. Every key has one in each part of the index. */
  async sortedMegabytes(topic, megabytes) {
    const plain = await open(topic)
    await Promise.all(times(10 * megabytes, (i) => plain.set(`k${i}`, i)))
    const termOf = (part, value) => `${part} ${value}`.padEnd(1000)
    const table = await open(topic, { indexes: { long: (value) => times(100, (part) => termOf(part, value)) } })
    return times(10 * megabytes, (i) => table.by('long', termOf(i % 100, i))).filter(([[, value]], i) => value === i)
      .length
  },

  async cache(topic, cache) {
    const table = await open(topic, { cache })
    await table.set('k', {})
    return isShared(table, 'k')
  },

  async cachedNesting(topic, levels) {
    const table = await open(topic, { cache: 1 })
    await table.set('k', JSON.parse('['.repeat(levels) + ']'.repeat(levels)))
    return isShared(table, 'k')
  },

  async keyLayouts(topic, layouts) {
    const raw = await open(topic, { key: string() })
    await Promise.all(times(layouts * 100, (i) => raw.set(`{"z${i % layouts}":${i},"a":1}`, i)))
    const table = await open(topic, { key: json() })
    return times(layouts * 100, (i) => table.get({ a: 1, [`z${i % layouts}`]: i }) === i).filter(Boolean).length
  },

  mirrorChanges: (topic, keys) => mirrorBatches(topic, keys, 1),
  mirrorMegabytes: (topic, keys) => mirrorBatches(topic, keys, 'x'.repeat(1e6)),

  async updates(topic, calls) {
    const table = await open(topic)
    await Promise.all(times(calls, () => table.update('k', (count = 0) => count + 1)))
    return table.get('k')
  },

  async updatedKibibytes(topic, calls) {
    const table = await open(topic)
    await Promise.all(times(calls, (i) => table.update(`k${i}`, () => 'x'.repeat(1024))))
    return table.size
  },

  /** The function names another key each time that it is called, until it has left so many unused. */
  async unusedRedisKeys(topic, unused) {
    const table = await open(topic, { store: redis({ url: process.env.REDIS_URL, prefix: `${topic}:` }) })
    await table.update('k', () => 1)
    let calls = 0
    await kf.transaction((tx) => tx.set(table, `k${Math.min(calls++, unused)}`, 2))
    return table.get(`k${unused}`)
  },

  async writesPastTheBacklog(topic, excess) {
    const table = await open(topic)
    await table.set('k', 1)
    const limit = Math.floor(getHeapStatistics().heap_size_limit / 4096)
    return refusalsAmong(times(limit + excess, () => table.set('k', 1)))
  },

  /** They are called off while they wait for the checks before a table's first write. */
  async backlogMegabytes(topic, count) {
    const table = await open(topic, { value: bytes() })
    const [value, calledOff] = [Buffer.alloc(1e6), new AbortController()]
    const writes = times(count, () => table.set('k', value, { signal: calledOff.signal }))
    calledOff.abort(new Error('called off'))
    return refusalsAmong(writes)
  },
}
