// A projection that goes on from a repartitioned source has a ledger whose partitions and offsets are of the old one.
import { describe, expect, it } from 'vitest'
import { change, truncate } from '../../test/support/change-log.js'
import { stateOf, writeRecords } from '../../test/support/projection.js'
import { startTestBroker } from '../testing/index.js'

async function moving(logic, policy = 'compact', partitions = 1) {
  const broker = await startTestBroker({ alignTimestamps: false })
  const kf = await broker.connect()
  await kf.topics.create('old', { policy, partitions, config: { 'retention.ms': -1, 'retention.bytes': 2 ** 30 } })
  const job = { from: 'old', to: 'state', follow: false, ...logic }
  return {
    broker,
    kf,
    job,
    async project(...records) {
      await writeRecords(kf, job.from, records)
      await (await kf.project(job)).done
      return stateOf(kf, 'state')
    },
    async move(partitions, name = 'new') {
      expect((await kf.repartition(job.from, name, { partitions })).groups).toMatchObject([{ status: 'placed' }])
      job.from = name
    },
    differing: async () => (await kf.verifyProjection(job)).differing,
    [Symbol.asyncDispose]: broker.close,
  }
}

const at = (timestamp, key, value) => ({ key, value: value === null ? null : JSON.stringify(value), timestamp })
const KEYS = ['a', 'b', 'c', 'd', 'e', 'f']
const each = (timestamp, value) => KEYS.map((key) => at(timestamp, key, value))
const SUM = { groupBy: () => 'all', add: (total = 0, n) => total + n, subtract: (total, n) => total - n }
const RENAME = { map: ({ key, value }) => ({ key: key.toUpperCase(), value }) }
const COLLIDE = { map: ({ value }) => ({ key: 'all', value }) }
const sumOf = (state) => Object.values(state).reduce((sum: number, n) => sum + Number(n), 0)

describe.concurrent.each(['compact', 'delete'])('from a %s source', (policy) => {
  it.each([
    ['groupBy', SUM],
    ['map', RENAME],
  ])("a %s takes a key's next record, although a slower clock stamped it", async (_, logic) => {
    await using env = await moving(logic, policy)
    await env.project(...each(2000, 1))
    await env.move(3)
    expect([sumOf(await env.project(...each(1000, 10))), await env.differing()]).toEqual([60, 0])
  })

  it('a new claim beats an old one with a higher offset, which comes back after it', async () => {
    await using env = await moving(COLLIDE, policy)
    await env.project(...[997, 998, 999, 1000].flatMap((time) => each(time, 1)), at(1001, 'b', 2), at(1002, 'a', 3))
    await env.move(2)
    for (const key of ['g', 'h', 'i', 'j']) {
      expect(await env.project(at(2000, key, 4))).toEqual({ all: 4 })
      expect(await env.project(at(2001, key, null))).toEqual({ all: 3 })
    }
    await env.move(3, 'newer')
    expect([await env.project(at(3000, 'a', null)), await env.differing()]).toEqual([{ all: 2 }, 0])
  })
})

it.concurrent('a partition that is added before the first run on the new topic is read from its start', async () => {
  await using env = await moving({ fold: (total = 0, n) => total + n }, 'delete')
  await env.project(...each(1000, 1))
  await env.move(2)
  await env.kf.topics.addPartitions('new', 3)
  expect(await env.project({ ...at(2000, 'a', 10), partition: 2 })).toMatchObject({ a: 11, b: 1 })
})

it.concurrent('instances do not share a moved source that has grown back to the partitions of the destination', async () => {
  await using env = await moving({ map: ({ value }) => ({ value }) }, 'compact', 3)
  await env.project(...each(1000, 1))
  await env.move(2)
  await env.kf.topics.addPartitions('new', 3, { force: true })
  const instances = await Promise.all([1, 2, 3].map(() => env.kf.project({ ...env.job, follow: true })))
  await Promise.all(instances.map((instance) => instance.caughtUp()))
  const owned = instances.map(({ status }) => status.partitions.length).sort()
  expect([owned, sumOf(await stateOf(env.kf, 'state')), await env.differing()]).toEqual([[0, 0, 3], 6, 0])
})

it.concurrent('claims that the new layout parts are ordered by their timestamps', async () => {
  await using env = await moving(COLLIDE)
  expect(await env.project(...KEYS.map((key, n) => at(2000 - n, key, n)))).toEqual({ all: 5 })
  await env.move(16)
  expect([await env.project(), await env.differing()]).toEqual([{ all: 0 }, 0])
})

describe.concurrent.each([
  ['groupBy', SUM],
  ['map that changes keys', RENAME],
  ['map', { map: ({ value }) => ({ value }) }],
])('a %s of a key that expired before the move', (_, logic) => {
  async function expired(options = {}) {
    const env = await moving({ ...logic, ...options }, 'compact,delete')
    await env.project(at(1000, 'a', 1), at(1000, 'b', 10))
    await env.kf.topics.deleteRecords('old', { 0: 1 })
    await env.move(2)
    return env
  }

  it('drops its result', async () => {
    await using env = await expired()
    expect([sumOf(await env.project()), await env.differing()]).toEqual([10, 0])
  })

  it('keeps it with keepExpired, and stops at a repair rather than drop it', async () => {
    await using env = await expired({ keepExpired: true })
    expect(sumOf(await env.project())).toBe(11)
    await writeRecords(env.kf, 'new', [at(2000, 'b', 20), at(2001, 'b', 30)])
    await env.broker.compact('new')
    await expect(env.project()).rejects.toMatchObject({ code: 'HISTORY_INCOMPLETE' })
  })
})

describe.concurrent('Debezium', () => {
  const IDS = [1, 2, 3, 4, 5, 6]
  const rows = (op, timestamp, n, source = {}) => IDS.map((id) => ({ ...change(op, { id, n }, source), timestamp }))
  async function moved() {
    const env = await moving({ debezium: { resnapshot: 'sweep' } }, 'delete')
    await env.project(...rows('c', 2000, 0), ...rows('u', 2000, 1))
    await env.move(3)
    return env
  }

  it("takes a row's next event, although a slower clock stamped it", async () => {
    await using env = await moved()
    const state = await env.project(...rows('u', 1000, 2))
    expect([Object.values(state), await env.differing()]).toEqual([IDS.map((id) => ({ id, n: 2 })), 0])
  })

  it('truncates rows that have higher offsets than the truncate', async () => {
    await using env = await moved()
    expect(await env.project({ ...truncate(), partition: 0, timestamp: 3000 })).toEqual({})
  })

  it('sweeps rows that have higher offsets than the snapshot', async () => {
    await using env = await moved()
    const read = { ...change('r', { id: 7 }, { snapshot: 'last' }), partition: 0, timestamp: 3000 }
    expect(await env.project(read)).toEqual({ 7: { id: 7 } })
  })
})
