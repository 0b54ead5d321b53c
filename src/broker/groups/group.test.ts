import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { Code } from '../../protocol/codes.js'
import { newGroup, newStep } from './group.js'
import { join } from './join.js'
import { MAX_GROUP_BYTES, MAX_GROUP_MEMBERS } from './limits.js'
import { checkCommit, heartbeat, leave, sync } from './membership.js'
import { advance, nextDeadline } from './rebalance.js'

const SESSION = 10_000
const REBALANCE = 60_000

/** Drives one group by hand. A request returns a box, whose `reply` is set when the group answers. */
function harness(initialRebalanceDelayMs = 0) {
  const group = newGroup('g')
  let ids = 0
  const run = (event) => {
    const step = newStep(h.now)
    const result = event(step)
    if (step.save) h.saves++
    for (const reply of step.replies) reply()
    return result
  }
  const boxed = (event) => {
    const box = { reply: undefined, count: 0 }
    run((step) => event(step, (reply) => Object.assign(box, { reply, count: box.count + 1 })))
    return box
  }
  const as = (memberId, more) => ({ memberId, groupInstanceId: null, generationId: group.generationId, ...more })
  const h = {
    group,
    now: 0,
    saves: 0,
    join(memberId = '', { version = 3, protocolType = 'consumer', names = ['range'], metadata = 'm', ...more } = {}) {
      const protocols = names.map((name) => ({ name, metadata: Buffer.from(metadata) }))
      const timeouts = { sessionTimeoutMs: SESSION, rebalanceTimeoutMs: REBALANCE }
      const profile = { groupInstanceId: null, clientId: 'c', clientHost: 'h', protocols, ...timeouts, ...more }
      const settings = { freshMemberId: memberId === '' ? `m${++ids}` : 'unused', initialRebalanceDelayMs }
      return boxed((step, waiter) => join(group, step, { memberId, protocolType, profile, version }, settings, waiter))
    },
    sync(memberId, more = {}) {
      const assignments = [...group.members.keys()].map((id) => ({
        memberId: id,
        assignment: Buffer.from(`for ${id}`),
      }))
      const request = as(memberId, { protocolType: null, protocolName: null, assignments, ...more })
      return boxed((step, waiter) => sync(group, step, request, waiter))
    },
    heartbeat: (memberId, more = {}) => heartbeat(group, as(memberId, more), h.now),
    commit: (memberId, more = {}, inTransaction = false) =>
      checkCommit(group, as(memberId, more), inTransaction, h.now),
    leave: (memberId, more = {}) => run((step) => leave(group, step, [as(memberId, more)]))[0],
    /** Runs only at the deadlines that the group names, as the real timer does. */
    wait(ms, beating = []) {
      const until = h.now + ms
      while (h.now < until) {
        const deadline = nextDeadline(group)
        expect(deadline).toBeGreaterThan(h.now)
        h.now = Math.min(until, deadline, h.now + 3000)
        if (h.now === deadline) run((step) => advance(group, step))
        for (const memberId of beating) h.heartbeat(memberId)
      }
    },
  }
  return h
}

/** m1 leads, and m2 follows, in generation 2. */
function stablePair(first = {}, second = {}) {
  const h = harness()
  h.join('', first)
  h.join('', second)
  h.join('m1', first)
  h.sync('m1')
  h.sync('m2')
  expect(h.group).toMatchObject({ state: 'Stable', generationId: 2, leader: 'm1' })
  return h
}

describe('joining', () => {
  test('gives a newcomer an id first, and holds the generation for it until the id lapses', () => {
    const h = harness()
    expect(h.join('', { version: 4 }).reply).toEqual({ errorCode: Code.MemberIdRequired, memberId: 'm1' })
    h.join('', { version: 4 })
    const first = h.join('m1', { version: 4 })
    expect(first.reply).toBeUndefined()
    h.wait(SESSION)
    expect(first.reply).toMatchObject({ errorCode: 0, generationId: 1, leader: 'm1' })
    expect(h.join('m2', { version: 4 }).reply.errorCode).toBe(Code.UnknownMemberId)
  })

  test('gathers members that start together into one generation, and tells only the leader of them', () => {
    const h = harness(3000)
    const first = h.join()
    h.wait(2000)
    const second = h.join()
    h.wait(2999)
    expect(first.reply).toBeUndefined()
    h.wait(1)
    expect(first.reply.members.map(({ memberId }) => memberId)).toEqual(['m1', 'm2'])
    expect(second.reply).toMatchObject({ generationId: 1, leader: 'm1', members: [] })
  })

  test('chooses by vote among the protocols that all speak', () => {
    const h = harness(1)
    const first = h.join('', { names: ['a', 'b', 'c'] })
    h.join('', { names: ['x', 'c', 'b'] })
    h.join('', { names: ['c', 'b', 'a'] })
    h.wait(1)
    expect(first.reply.protocolName).toBe('c')
  })

  test.each([
    [{ names: ['other'] }, Code.InconsistentGroupProtocol],
    [{ names: [] }, Code.InconsistentGroupProtocol],
    [{ protocolType: 'connect' }, Code.InconsistentGroupProtocol],
    [{ sessionTimeoutMs: 5999 }, Code.InvalidSessionTimeout],
    [{ sessionTimeoutMs: 1_800_001 }, Code.InvalidSessionTimeout],
    [{ names: Array(33).fill('range') }, Code.InvalidRequest],
    [{ metadata: Buffer.alloc(MAX_GROUP_BYTES) }, Code.GroupMaxSizeReached],
  ])('refuses a bad request (%#) and leaves the group as it is', (options, errorCode) => {
    const h = stablePair()
    expect(h.join('', options).reply.errorCode).toBe(errorCode)
    expect(h.group.state).toBe('Stable')
  })

  test('counts the ids that it has handed out against the size limit', () => {
    const h = harness()
    for (let count = 0; count < MAX_GROUP_MEMBERS; count++) h.join('', { version: 4 })
    expect(h.join('', { version: 4 }).reply.errorCode).toBe(Code.GroupMaxSizeReached)
  })

  test('repeats its answer to a follower, but rebalances for new metadata or for the leader', () => {
    const h = stablePair()
    expect(h.join('m2').reply).toMatchObject({ errorCode: 0, generationId: 2 })
    expect(h.heartbeat('m1')).toBe(Code.None)
    h.join('m2', { metadata: 'owns less' })
    expect(h.heartbeat('m1')).toBe(Code.RebalanceInProgress)
    const other = stablePair()
    other.join('m1')
    expect(other.heartbeat('m2')).toBe(Code.RebalanceInProgress)
  })
})

describe('syncing', () => {
  test("holds a follower until the leader's assignment, which is saved", () => {
    const h = harness(1)
    h.join()
    h.join()
    h.wait(1)
    const follower = h.sync('m2')
    expect([follower.reply, h.saves]).toEqual([undefined, 0])
    h.sync('m1')
    expect([String(follower.reply.assignment), h.saves]).toEqual(['for m2', 1])
    expect(h.sync('m2', { generationId: 0 }).reply.errorCode).toBe(Code.IllegalGeneration)
    expect(h.sync('m2', { protocolName: 'x' }).reply.errorCode).toBe(Code.InconsistentGroupProtocol)
  })

  test('drops a leader that beats but never assigns, and sends the followers back', () => {
    const h = harness(1)
    h.join()
    h.join()
    h.wait(1)
    const follower = h.sync('m2')
    h.wait(REBALANCE, ['m1'])
    expect(follower.reply.errorCode).toBe(Code.RebalanceInProgress)
    expect(h.join('m2').reply).toMatchObject({ generationId: 2, leader: 'm2' })
  })
})

describe('time-outs', () => {
  test('drop a silent member at the end of its session, and no sooner', () => {
    const h = stablePair()
    h.wait(SESSION - 1, ['m1'])
    expect(h.heartbeat('m1')).toBe(Code.None)
    h.wait(1)
    expect([h.heartbeat('m1'), h.heartbeat('m2')]).toEqual([Code.RebalanceInProgress, Code.UnknownMemberId])
  })

  test('drop a member that beats but does not join, and spare one that waits in silence', () => {
    const h = stablePair()
    const waiting = h.join('m1')
    h.wait(REBALANCE - 1, ['m2'])
    expect(waiting.reply).toBeUndefined()
    h.wait(1)
    expect(waiting.reply.members.map(({ memberId }) => memberId)).toEqual(['m1'])
  })

  test('leave an empty group, in a new generation that is saved', () => {
    const h = stablePair()
    h.wait(SESSION)
    expect([h.group.state, h.group.generationId, h.saves]).toEqual(['Empty', 3, 2])
    expect(nextDeadline(h.group)).toBe(Number.POSITIVE_INFINITY)
  })
})

describe('a static member', () => {
  const [a, b] = [{ groupInstanceId: 'a' }, { groupInstanceId: 'b' }]

  test('has its assignment back after a restart, with no rebalance, and fences its former self', () => {
    const h = stablePair(a, b)
    expect(h.join('', { ...b, version: 5 }).reply).toMatchObject({ errorCode: 0, memberId: 'm3', generationId: 2 })
    expect(String(h.sync('m3', b).reply.assignment)).toBe('for m2')
    expect([h.heartbeat('m1', a), h.heartbeat('m2', b), h.commit('m2', b), h.saves]).toEqual([0, 82, 82, 2])
  })

  test('is kept from assigning again when it was the leader', () => {
    expect(stablePair(a, b).join('', { ...a, version: 5 }).reply).toMatchObject({ leader: 'm1', memberId: 'm3' })
    expect(stablePair(a, b).join('', { ...a, version: 9 }).reply).toMatchObject({ leader: 'm3', skipAssignment: true })
  })

  test('keeps its place through a rebalance that it misses, and can be removed by its instance id', () => {
    const h = stablePair(a, { ...b, sessionTimeoutMs: 5 * REBALANCE })
    const leader = h.join('m1', a)
    h.wait(REBALANCE)
    expect(leader.reply.members).toHaveLength(2)
    expect([h.leave('', b), h.leave('', b)]).toEqual([Code.None, Code.UnknownMemberId])
  })
})

test('only a member of the current generation may commit', () => {
  const h = stablePair()
  const outsider = { generationId: -1 }
  expect(h.commit('m2')).toBe(Code.None)
  expect(h.commit('m2', { generationId: 1 }, true)).toBe(Code.IllegalGeneration)
  expect([h.commit('gone'), h.commit('', outsider), h.commit('', outsider, true)]).toEqual([25, 25, 0])
  h.join('m1')
  expect(h.commit('m2')).toBe(Code.None)
  h.join('m2')
  expect([h.commit('m2'), h.commit('m2', {}, true)]).toEqual([Code.RebalanceInProgress, Code.None])
  h.leave('m1')
  h.leave('m2')
  expect(h.commit('', outsider)).toBe(Code.None)
})

test('whatever members do, each request is answered once, and silence empties the group', () => {
  const action = fc.record({
    kind: fc.constantFrom('new', 'new', 'join', 'join', 'sync', 'sync', 'heartbeat', 'leave', 'wait'),
    pick: fc.nat(20),
    version: fc.constantFrom(3, 5, 9),
    instance: fc.constantFrom(null, null, 'a', 'b'),
    names: fc.shuffledSubarray(['x', 'y', 'z']),
  })
  fc.assert(
    fc.property(fc.array(action, { maxLength: 60, size: 'max' }), fc.constantFrom(0, 3000), (actions, delay) => {
      const h = harness(delay)
      const boxes = []
      for (const { kind, pick, version, instance, names } of actions) {
        const ids = [...h.group.members.keys(), ...h.group.invited.keys(), 'stranger']
        const memberId = ids[pick % ids.length]
        const generationId = h.group.generationId
        if (kind === 'new') boxes.push(h.join('', { version, names, groupInstanceId: instance }))
        else if (kind === 'join') boxes.push(h.join(memberId, { version, names }))
        else if (kind === 'sync') boxes.push(h.sync(memberId))
        else if (kind === 'wait') h.wait(pick * 700)
        else h[kind](memberId)
        expect(h.group.generationId).toBeGreaterThanOrEqual(generationId)
        expect(h.group.state === 'Empty').toBe(h.group.members.size === 0)
        if (h.group.state === 'Stable') expect(h.group.members.has(h.group.leader)).toBe(true)
      }
      h.wait(3 * REBALANCE)
      expect(h.group.state).toBe('Empty')
      expect(boxes.filter(({ count }) => count !== 1)).toEqual([])
    }),
    { seed: 11, numRuns: 200 },
  )
})
