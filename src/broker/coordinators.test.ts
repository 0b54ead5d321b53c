// The limits over all groups and transactions, made small.
import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { testLog } from '../../test/support/log.js'
import { silentLogger } from '../base/logger.js'
import { Code } from '../protocol/codes.js'
import { type Coordinators, openCoordinators } from './coordinators.js'
import { NO_PRODUCER } from './transactions/transaction.js'

vi.mock('./groups/limits.js', async (real) => ({
  ...(await real()),
  MAX_GROUPS: 3,
  MAX_OFFSETS: 5,
  MAX_TOTAL_METADATA_BYTES: 10_000,
}))
vi.mock('./transactions/limits.js', async (real) => ({ ...(await real()), MAX_TRANSACTIONAL_IDS: 2 }))

const WEEK = 7 * 86_400_000
const { None, InvalidCommitOffsetSize: NoRoom, GroupMaxSizeReached, PolicyViolation } = Code
let t: Awaited<ReturnType<typeof testLog>>
let coordinators: Coordinators

async function open() {
  const { store: logs, clock } = t
  coordinators = await openCoordinators({ logs, clock, logger: silentLogger, initialRebalanceDelayMs: 0 })
}

async function restart() {
  await coordinators.close()
  await t.reopen()
  await open()
}

beforeEach(async () => {
  t = await testLog()
  await t.store.addPartitions('t', 8)
  await open()
})
afterEach(() => coordinators.close())

async function commit(groupId, indexes, metadata = '') {
  const partitions = indexes.map((index) => ({ index, offset: 1, leaderEpoch: -1, metadata }))
  const request = {
    groupId,
    generationId: -1,
    memberId: '',
    groupInstanceId: null,
    topics: [{ name: 't', partitions }],
  }
  return (await coordinators.groups.commit(request))[0].partitions.map(({ errorCode }) => errorCode)
}

function join(groupId, bytes = 0, memberId = '') {
  const protocols = [{ name: 'range', metadata: Buffer.alloc(bytes) }]
  const timeouts = { sessionTimeoutMs: 600_000, rebalanceTimeoutMs: 600_000 }
  const profile = { groupInstanceId: null, clientId: 'c', clientHost: 'h', protocols, ...timeouts }
  return coordinators.groups.members.join(groupId, { memberId, protocolType: 'other', profile, version: 3 })
}

const initialize = async (id) => {
  const result = await coordinators.transactions.initialize(id, NO_PRODUCER, 1000)
  return typeof result === 'number' ? result : None
}

test('past the number of offsets new ones are refused and held ones still move, also after a restart', async () => {
  expect(await commit('a', [0, 1, 2])).toEqual([None, None, None])
  expect(await commit('b', [0, 1, 2])).toEqual([None, None, NoRoom])
  await restart()
  expect(await commit('b', [3, 1])).toEqual([NoRoom, None])
  await coordinators.groups.deleteGroup('a')
  expect(await commit('b', [3])).toEqual([None])
})

test('past the total of offset metadata, it may shrink and not grow', async () => {
  expect(await commit('a', [0, 1, 2], 'x'.repeat(4000))).toEqual([None, None, NoRoom])
  expect(await commit('a', [0], 'x')).toEqual([None])
  expect(await commit('a', [2], 'x'.repeat(4000))).toEqual([None])
})

test('past the number of groups a new one can neither commit nor join, until one has expired', async () => {
  for (const id of ['a', 'b', 'c']) expect(await commit(id, [0])).toEqual([None])
  expect([await commit('d', [0]), await commit('c', [0])]).toEqual([[NoRoom], [None]])
  t.clock.nowMs += WEEK
  await coordinators.tick()
  expect(await commit('d', [0])).toEqual([None])
  for (const id of ['a', 'b', 'c']) expect((await join(id)).errorCode).toBe(None)
  expect((await join('e')).errorCode).toBe(GroupMaxSizeReached)
})

test('past the total of subscriptions a newcomer is refused, until a member has left', async () => {
  const { memberId } = await join('a', 6000)
  expect((await join('b', 6000)).errorCode).toBe(GroupMaxSizeReached)
  await coordinators.groups.members.leave('a', [{ memberId, groupInstanceId: null }])
  expect((await join('b', 6000)).errorCode).toBe(None)
})

test('past the number of transactional ids a new one is refused, until one has expired', async () => {
  expect([await initialize('a'), await initialize('b'), await initialize('c')]).toEqual([None, None, PolicyViolation])
  await restart()
  expect([await initialize('c'), await initialize('a')]).toEqual([PolicyViolation, None])
  t.clock.nowMs += WEEK
  await coordinators.tick()
  expect(await initialize('c')).toBe(None)
})

test("users' topics can't keep the coordinators from making theirs, by their names or their number", async () => {
  await t.store.createTopic({ name: '__consumer.offsets', partitions: 1 })
  expect(await commit('a', [0])).toEqual([None])
  for (let i = 0; i < 10; i++) await t.store.createTopic({ name: `wide-${i}`, partitions: i < 9 ? 10_000 : 9990 })
  await expect(t.store.createTopic({ name: 'more', partitions: 1 })).rejects.toThrow('a broker 100000')
  expect(await initialize('a')).toBe(None)
})
