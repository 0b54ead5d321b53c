// Which source key gives the value when a map sends several to one destination key.
import { describe, expect, it } from 'vitest'
import { seeded, stateOf, writeRecords } from '../../../test/support/projection.js'
import { startTestBroker } from '../../testing/index.js'

/** Each source key's value names its destination key. A record is its key, value, partition and timestamp. */
async function claiming(policy = 'compact', options = {}) {
  const broker = await startTestBroker({ alignTimestamps: false })
  const kf = await broker.connect()
  await kf.topics.create('source', { policy, partitions: 3, config: { 'retention.ms': -1 } })
  const map = ({ key, value }) => ({ key: value, value: key })
  const job = { from: 'source', to: 'state', follow: false, map, ...options }
  const start = broker.clock.now() - 10_000
  let following
  return {
    broker,
    job,
    kf,
    async project(...records) {
      const raw = records.map(([key, to, partition, ms]) => ({
        key,
        value: to && JSON.stringify(to),
        partition,
        timestamp: start + ms,
      }))
      await writeRecords(kf, 'source', raw)
      if (job.follow) following ??= await kf.project(job)
      await (following ? following.caughtUp() : (await kf.project(job)).done)
      return stateOf(kf, 'state')
    },
    differing: async () => (await kf.verifyProjection(job)).differing,
    [Symbol.asyncDispose]: broker.close,
  }
}

describe.concurrent('a claim that a later one of its partition hides', () => {
  it.each([
    ['is deleted', ['c', null, 1, 3], 'a'],
    ['maps to another key', ['c', 'h', 1, 3], 'a'],
    ['goes to another partition', ['c', 'g', 2, 3], 'a'],
  ])('counts again when that one %s', async (_, record, winner) => {
    await using env = await claiming()
    expect(await env.project(['a', 'g', 1, 9], ['b', 'g', 0, 1], ['c', 'g', 1, 0])).toEqual({ g: 'b' })
    expect([(await env.project(record)).g, await env.differing()]).toEqual([winner, 0])
  })

  it('stays hidden when a repair brings it back', async () => {
    await using env = await claiming('compact,delete')
    await env.project(['a', 'g', 1, 5], ['b', 'g', 0, 1], ['c', 'g', 1, 0], ['a', 'h', 2, 9])
    await env.kf.topics.deleteRecords('source', { 2: 1 })
    expect([await env.project(), await env.differing()]).toEqual([{ g: 'b' }, 0])
  })
})

describe.concurrent.each([
  ['restarts', false],
  ['follows', true],
])('a projection that %s', (_, follow) => {
  it.each([1, 2, 3, 4])("gives the newest of each partition's last claims (seed %i)", async (seed) => {
    await using env = await claiming('compact', { follow, keepExpired: seed % 2 === 0 })
    const random = seeded(seed)
    const live = new Map()
    for (let round = 0; round < 8; round++) {
      const records = Array.from({ length: 8 }, (_, n) => {
        const id = random(9)
        // Two of the source keys may keep their names.
        const key = ['g', 'h'][id] ?? `k${id}`
        return [key, [null, 'g', 'g', 'h'][random(4)], id % 3, 64 * random(100) + 8 * round + n]
      })
      for (const record of records) {
        live.delete(record[0])
        if (record[1]) live.set(record[0], record)
      }
      const lasts = new Map([...live.values()].map((record) => [`${record[1]} ${record[2]}`, record]))
      const byTime = [...lasts.values()].sort((a, b) => a[3] - b[3])
      expect(await env.project(...records)).toEqual(Object.fromEntries(byTime.map(([key, to]) => [to, key])))
    }
    expect(await env.differing()).toBe(0)
  })

  it.each([
    ['an older claim', 'compact', {}, 1, 'g'],
    ['an older claim, with keepExpired', 'compact,delete', { keepExpired: true }, 1, 'g'],
    ['an older event', 'delete', {}, 1, 'g'],
    ['a newer claim', 'compact', {}, 9, 'a'],
  ])('weighs a key that kept its name against %s', async (_, policy, options, ms, winner) => {
    await using env = await claiming(policy, { follow, ...options })
    await env.project(['g', 'g', 0, 5])
    expect([await env.project(['a', 'g', 1, ms]), await env.differing()]).toEqual([{ g: winner }, 0])
    expect(await env.project([winner, null, winner === 'g' ? 0 : 1, 10])).toEqual({ g: winner === 'g' ? 'a' : 'g' })
  })
})

it.concurrent('one read finds the places of all keys that kept their names in an earlier run', async () => {
  const seen = []
  const map = ({ key, value }) => seen.push(key) && { key: value, value: key }
  await using env = await claiming('compact', { map })
  await env.project(['g', 'g', 0, 5], ['h', 'h', 0, 6], ['other', 'other', 0, 7])
  env.job.follow = true
  await env.project(['a', 'g', 1, 1])
  seen.length = 0
  expect([await env.project(['b', 'h', 1, 2]), seen]).toEqual([{ g: 'g', h: 'h', other: 'other' }, ['b']])
})

it.concurrent.each([
  ['stays deleted', [], {}],
  ['gives way once a tombstone has taken that back', [['g', null, 0, 6]], { g: 'a' }],
])('a key that kept its name and was deleted by the map, ahead of an older claim, %s', async (_, more, state) => {
  const map = ({ key, value }) => (value === 'gone' ? { value: null } : { key: value, value: key })
  await using env = await claiming('delete', { map })
  await env.project(['g', 'g', 0, 0], ['g', 'gone', 0, 5], ...more)
  expect([await env.project(['a', 'g', 1, 1]), await env.differing()]).toEqual([state, 0])
})

it.concurrent('an event that claims the name a key has left does not disturb the claim of that key', async () => {
  await using env = await claiming('delete')
  expect(await env.project(['g', 'g', 0, 1], ['g', 'h', 0, 2], ['a', 'g', 0, 3])).toEqual({ g: 'a', h: 'g' })
  expect(await env.project(['g', null, 0, 4])).toEqual({ g: 'a' })
})

it.concurrent('with keepExpired, the claim of an expired key wins again when the newer one goes', async () => {
  await using env = await claiming('compact,delete', { keepExpired: true })
  await env.project(['a', 'g', 0, 0], ['b', 'g', 0, 1])
  await env.kf.topics.deleteRecords('source', { 0: 1 })
  expect(await env.project(['b', null, 0, 2])).toEqual({ g: 'a' })
})
