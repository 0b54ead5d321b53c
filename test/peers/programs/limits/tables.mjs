// Queries, writes and mirrors.
import { getHeapStatistics } from 'node:v8'
import { bytes, fill, json, kf, onTestBroker, open, redis, sendMany, string, times, until } from './shared.mjs'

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

async function countUpTo(lastKey, changes) {
  let count = 0
  for await (const { key } of changes) {
    count++
    if (key === lastKey) break
  }
  return count
}

/** Refuses each such request with an error that is retried. Resolves once the first has come. */
function holdUp({ faults }, request, error) {
  faults.failNext(request, error, { times: 1e6 })
  return until(() => faults.pending < 1e6)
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

  /** Entries of half a megabyte, from records of a few bytes. */
  async longEntryMegabytes(topic, megabytes) {
    const plain = await open(topic)
    await Promise.all(times(2 * megabytes, (i) => plain.set(`k${i}`, i)))
    const termOf = (value) => String(value).padEnd(500_000)
    const table = await open(topic, { indexes: { long: termOf } })
    return times(20, (i) => table.by('long', termOf((i * megabytes) / 10))).flat().length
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

  /** The number of changes that a watcher gets, if it reads none until all are written. */
  async watchedMegabytes(topic, count) {
    const table = await open(topic, { value: string() })
    const changes = table.watch()
    for (let i = 0; i < count; i++) await table.set(`k${i}`, 'x'.repeat(1e6))
    return countUpTo(`k${count - 1}`, changes)
  },

  /** The same for one that is waiting when they all arrive. A delete is small in the log, but brings the old value. */
  async watchedBurstMegabytes(topic, count) {
    const table = await open(topic, { value: string() })
    await fill(table, count, 'x'.repeat(1e6))
    const counted = countUpTo(`k${count - 1}`, table.watch())
    await sendMany(count, { topic, value: null })
    return counted
  },

  /** The broker's clock moves on while the commit is held up. */
  transactionMilliseconds: (topic, duration) =>
    onTestBroker(async (kf, broker) => {
      const table = await kf.table(topic, { create: true })
      let calls = 0
      const isCommitting = holdUp(broker, 'EndTxn', 'COORDINATOR_LOAD_IN_PROGRESS')
      const updated = table.update('k', (count = 0) => {
        calls++
        return count + 1
      })
      await isCommitting
      await broker.clock.advance(duration)
      broker.faults.clear()
      return { value: await updated, calls }
    }),

  /** What becomes of a write that the broker refuses so often, while its table closes. */
  refusedWritesAtClose: (topic, refusals) =>
    onTestBroker(async (kf, { faults }) => {
      const table = await kf.table(topic, { create: true })
      await table.set('k', 0)
      faults.failNext('Produce', 'NOT_ENOUGH_REPLICAS', { times: refusals })
      const [{ offset }] = await Promise.all([table.set('k', 1), table.close()])
      return offset
    }),

  /** The partitions that a write goes to, if the key has a copy in another that is stamped so far ahead. */
  skewMilliseconds: (topic, skew) =>
    onTestBroker(async (kf, { clock }) => {
      const table = await kf.table(topic, { create: { partitions: 2 } })
      const { partition } = await table.set('k', 'first')
      await kf
        .producer()
        .send({ topic, key: 'k', value: 'ahead', partition: 1 - partition, timestamp: clock.now() + skew })
      await table.sync()
      await table.set('k', 'last')
      return { value: (await kf.table(topic)).get('k'), records: (await kf.keys(topic)).records }
    }),
}
