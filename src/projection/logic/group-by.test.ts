import { afterAll, beforeAll, describe, expect, it } from 'vitest'
import { uniqueName } from '../../../test/support/names.js'
import { seeded, stateOf, writeRecords } from '../../../test/support/projection.js'
import { waitFor } from '../../../test/support/wait.js'
import { commitOffsets, fetchCommitted } from '../../client/groups/offsets.js'
import { startTestBroker } from '../../testing/index.js'

let broker
let kf
beforeAll(async () => {
  broker = await startTestBroker()
  kf = await broker.connect()
})
afterAll(() => broker.close())

const totals = {
  groupBy: ({ value }) => value.customer,
  add: (total = 0, order) => total + order.amount,
  subtract: (total, order) => total - order.amount,
}
const order = (key, customer, amount) => ({ key, value: JSON.stringify({ customer, amount }) })

async function stateTopics(options = {}, on = kf) {
  const from = uniqueName('orders')
  await on.topics.create(from, { policy: 'compact', partitions: 3, ...options })
  return { from, to: uniqueName('totals') }
}

async function runToEnd(options, on = kf) {
  await (await on.project({ ...options, follow: false })).done
  return stateOf(on, options.to)
}

/** Writes and deletes in rounds, and hands over the plain map after each. */
async function* rounds(seed, topic, keys) {
  const random = seeded(seed)
  const orders = new Map()
  for (let round = 0, time = broker.clock.now(); round < 4; round++) {
    const records = Array.from({ length: 150 }, () => {
      const key = `o${random(keys)}`
      const value = random(4) === 0 ? null : { customer: random(9) ? `c${random(3)}` : undefined, amount: random(50) }
      orders.delete(key)
      if (value) orders.set(key, value)
      return { key, value: value && JSON.stringify(value), timestamp: time++ }
    })
    await writeRecords(kf, topic, records)
    yield [...orders.values()].filter(({ customer }) => customer)
  }
}

describe.concurrent('groupBy', () => {
  it('takes back what an order gave when it changes, moves or goes, and deletes an empty group', async () => {
    const job = { ...(await stateTopics()), ...totals }
    await writeRecords(kf, job.from, [order('1', 'ada', 5), order('2', 'ada', 7), order('3', 'bob', 0)])
    expect(await runToEnd(job)).toEqual({ ada: 12, bob: 0 })
    await writeRecords(kf, job.from, [order('1', 'cy', 6), order('2', 'ada', 8), { key: '3', value: null }])
    expect(await runToEnd(job)).toEqual({ ada: 8, cy: 6 })
  })

  it.each([1, 2])('equals grouping a plain map, also where it feeds the next (seed %i)', async (seed) => {
    const job = { ...(await stateTopics()), ...totals }
    const sum = { groupBy: () => 'all', add: (all = 0, total) => all + total, subtract: (all, total) => all - total }
    for await (const orders of rounds(seed, job.from, 40)) {
      const expected = {}
      for (const { customer, amount } of orders) expected[customer] = (expected[customer] ?? 0) + amount
      expect(await runToEnd(job)).toEqual(expected)
      const all = orders.reduce((total, { amount }) => total + amount, 0)
      expect(await runToEnd({ from: job.to, to: `${job.to}-all`, ...sum })).toEqual({ all })
    }
    expect(await kf.verifyProjection(job)).toMatchObject({ differing: 0 })
  })

  it('subtracts an order whose tombstone came and went while it was stopped', async () => {
    await using own = await startTestBroker()
    const on = await own.connect()
    const job = { ...(await stateTopics({}, on)), ...totals }
    await writeRecords(on, job.from, [order('1', 'ada', 5), order('2', 'ada', 7), order('3', 'bob', 1)])
    await runToEnd(job, on)
    await writeRecords(
      on,
      job.from,
      ['1', '3'].map((key) => ({ key, value: null })),
    )
    await own.compact(job.from)
    await own.clock.advance('2d')
    await own.compact(job.from)
    expect(await runToEnd(job, on)).toEqual({ ada: 7 })
  })

  it('is verified and rebuilt from the present state, which shows a wrong subtract', async () => {
    const job = { ...(await stateTopics({ policy: 'compact,delete', partitions: 1 })), ...totals, subtract: (n) => n }
    await writeRecords(kf, job.from, [order('1', 'ada', 5), order('2', 'ada', 7), order('1', 'ada', 6)])
    expect(await runToEnd(job)).toEqual({ ada: 18 })
    await kf.topics.deleteRecords(job.from, { 0: 1 })
    expect(await kf.verifyProjection(job)).toMatchObject({ differing: 1 })
    await kf.rebuildProjection({ ...job, ...totals })
    await writeRecords(kf, job.from, [{ key: '2', value: null }])
    expect(await runToEnd({ ...job, ...totals })).toEqual({ ada: 6 })
  })

  it('changes nothing for a record that fails, and takes back the share of one that is set aside', async () => {
    const job = {
      ...(await stateTopics({ partitions: 1 })),
      ...totals,
      add: (n = 0, { amount }) => amount && n + amount,
    }
    await writeRecords(kf, job.from, [order('1', 'ada', 5), order('2', 'ada', 7), order('1', 'bob', null)])
    await expect(runToEnd(job)).rejects.toMatchObject({ code: 'INVALID_RESULT', details: { offset: 2 } })
    expect(await stateOf(kf, job.to)).toEqual({ ada: 12 })
    const lenient = { ...job, deadLetter: `${job.to}-dead` }
    expect(await runToEnd(lenient)).toEqual({ ada: 7 })
    expect(await kf.verifyProjection(lenient)).toMatchObject({ differing: 0 })
  })

  it('subtracts what it added, although groupBy changes its record', async () => {
    const groupBy = ({ value }) => Object.assign(value, { amount: 100 * value.amount }).customer
    const job = { ...(await stateTopics()), ...totals, groupBy }
    await writeRecords(kf, job.from, [order('a', 'ada', 1), order('b', 'ada', 2), { key: 'a', value: null }])
    expect(await runToEnd(job)).toEqual({ ada: 2 })
  })

  it("doesn't advise the dead-letter topic that it has, when subtract fails", async () => {
    const job = { ...(await stateTopics({ partitions: 1 })), ...totals, deadLetter: uniqueName('dead') }
    await writeRecords(kf, job.from, [order('a', 'ada', 1), order('b', 'ada', 2), { key: 'a', value: null }])
    await expect(runToEnd({ ...job, subtract: () => JSON.parse('{') })).rejects.toMatchObject({
      code: 'RECORD_FAILED',
      remedy: expect.stringContaining("can't be set aside"),
    })
    expect(await runToEnd(job)).toEqual({ ada: 2 })
  })

  it('is what a fold with keyBy on a state topic is told to use', async () => {
    const job = { ...(await stateTopics()), keyBy: totals.groupBy, fold: totals.add }
    await expect(kf.project(job)).rejects.toMatchObject({
      code: 'SOURCE_IS_STATE',
      remedy: expect.stringContaining('groupBy'),
    })
    await expect(kf.project({ ...(await stateTopics()), ...totals, subtract: undefined })).rejects.toThrow('subtract')
  })
})

describe.concurrent('a map of a state topic', () => {
  const map = ({ value }) => value.customer && { key: value.customer, value: value.amount }

  it.each([1, 2, 3])("gives each key its newest live claim's value, however many it has (seed %i)", async (seed) => {
    const job = { ...(await stateTopics()), map }
    for await (const orders of rounds(seed, job.from, seed * 30)) {
      expect(await runToEnd(job)).toEqual(Object.fromEntries(orders.map(({ customer, amount }) => [customer, amount])))
    }
    expect(await kf.verifyProjection(job)).toMatchObject({ differing: 0 })
  })

  it('keeps the value of a kept key while another claims it, and takes it back when that key moves', async () => {
    const job = { ...(await stateTopics({ partitions: 1 })), map }
    await writeRecords(kf, job.from, [order('ada', 'ada', 1), order('bob', 'bob', 2), order('x', 'ada', 3)])
    expect(await runToEnd(job)).toEqual({ ada: 3, bob: 2 })
    await writeRecords(kf, job.from, [{ key: 'x', value: null }, order('bob', 'cy', 4)])
    expect(await runToEnd(job)).toEqual({ ada: 1, cy: 4 })
  })
})

describe.concurrent.each([
  { kind: 'groupBy', logic: totals, without1: { ada: 7, bob: 1 }, fed: 'ada' },
  { kind: 'a map', logic: { map: ({ value }) => ({ value: value.amount }) }, without1: { 2: 7, 3: 1 }, fed: '1' },
  {
    kind: 'a map that changes keys',
    logic: { map: ({ value }) => ({ key: `of-${value.amount}`, value: 0 }) },
    without1: { 'of-7': 0, 'of-1': 0 },
    fed: 'of-5',
  },
])('$kind', ({ logic, without1, fed }) => {
  const orders = [order('1', 'ada', 5), order('2', 'ada', 7), order('3', 'bob', 1)]

  it.each(['stopped', 'running'])('takes back what an expired key gave, while it is %s', async (when) => {
    const job = { ...(await stateTopics({ policy: 'compact,delete', partitions: 1 })), ...logic }
    await writeRecords(kf, job.from, orders)
    await using projection = await kf.project(job)
    await projection.caughtUp()
    if (when === 'stopped') await projection.close()
    await kf.topics.deleteRecords(job.from, { 0: 1 })
    if (when === 'stopped') await runToEnd(job)
    else await waitFor(async () => (await kf.verifyProjection(job)).differing === 0)
    expect(await stateOf(kf, job.to)).toEqual(without1)
  })

  it('has taken back expired keys when it has caught up after a start, although no record is new', async () => {
    const job = { ...(await stateTopics({ policy: 'compact,delete', partitions: 1 })), ...logic }
    await writeRecords(kf, job.from, orders)
    await runToEnd(job)
    await kf.topics.deleteRecords(job.from, { 0: 3 })
    await using projection = await kf.project(job)
    await projection.caughtUp()
    expect([projection.status.keys, await stateOf(kf, job.to)]).toEqual([0, {}])
  })

  it('is not found to differ where the cleaner has overtaken it, but still is elsewhere', async () => {
    const job = { ...(await stateTopics({ partitions: 1 })), ...logic }
    await writeRecords(kf, job.from, orders)
    const state = await runToEnd(job)
    await writeRecords(kf, job.from, [order('1', 'cy', 6), order('4', 'bob', 2)])
    await broker.compact(job.from)
    expect(await kf.verifyProjection(job)).toMatchObject({ differing: 0, unsettled: 1, lag: 2 })
    const others = Object.keys(state).filter((key) => key !== fed)
    await writeRecords(
      kf,
      job.to,
      others.map((key) => ({ key, value: '99' })),
    )
    expect(await kf.verifyProjection(job)).toMatchObject({ differing: others.length })
  })
})

it('a map whose offsets are of format 1 deletes no expired key unasked', async () => {
  const job = { ...(await stateTopics({ policy: 'compact,delete', partitions: 1 })), map: () => ({ value: 0 }) }
  const group = uniqueName('group')
  await writeRecords(kf, job.from, [order('1', 'ada', 5), order('2', 'ada', 7)])
  await runToEnd({ ...job, group })
  const { offset, metadata } = (await fetchCommitted(kf.cluster, group, job.from, { partitions: [0] })).get(0)
  const released = JSON.stringify({ ...JSON.parse(metadata), keyfold: 1, position: undefined, isWritten: undefined })
  await commitOffsets(kf.cluster, group, job.from, new Map([[0, { offset, metadata: released }]]))
  await kf.topics.deleteRecords(job.from, { 0: 1 })
  await expect(runToEnd({ ...job, group })).rejects.toMatchObject({ remedy: expect.stringContaining('keepExpired') })
  expect(await runToEnd({ ...job, group, keepExpired: true })).toEqual({ 1: 0, 2: 0 })
  expect(await runToEnd({ ...job, group, partialHistory: true })).toEqual({ 2: 0 })
})

it('a map of events keeps what expired ones gave', async () => {
  const job = { ...(await stateTopics({ policy: 'delete', partitions: 1 })), map: () => ({ value: 0 }) }
  await writeRecords(kf, job.from, [order('1', 'ada', 5), order('2', 'ada', 7)])
  await runToEnd(job)
  await kf.topics.deleteRecords(job.from, { 0: 1 })
  expect(await runToEnd(job)).toEqual({ 1: 0, 2: 0 })
})
