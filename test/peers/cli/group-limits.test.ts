// Tries groups under the consumer protocol on both sides of their limits in docs/reference/limits.md, under a cap on memory and time.
import { expect, test } from 'vitest'
import { systemClock } from '../../../src/base/clock.js'
import { silentLogger } from '../../../src/base/logger.js'
import { ConsumerGroupRecord } from '../../../src/broker/groups/consumer/records.js'
import { StateLog } from '../../../src/broker/groups/state-log.js'
import { openLogStore } from '../../../src/log/index.js'
import { Code } from '../../../src/protocol/codes.js'
import { ConsumerGroupDescribe, ConsumerGroupHeartbeat } from '../../../src/protocol/messages/index.js'
import { tempDir } from '../../support/paths.js'
import type { Child } from '../../support/process.js'
import { type RawClient, rawClient } from '../../support/raw-client.js'
import { waitFor } from '../../support/wait.js'
import { serveCapped } from './caps.js'

const SKIP_TIME = new URL('../programs/limits/skip-time.mjs', import.meta.url)
const { None, GroupMaxSizeReached, InvalidRegularExpression } = Code

/** Stores groups whose members have left, which takes far less time than to have each join. */
async function storeGroups(dir: string, count: number) {
  const logs = await openLogStore({ dir })
  const records = Array.from({ length: count }, (_, i) =>
    ConsumerGroupRecord.encode(`g${i}`, { epoch: 1, changedMs: Date.now() }),
  )
  await new StateLog('__consumer_offsets', { logs, clock: systemClock, logger: silentLogger }).write(records)
  await logs.close()
}

async function withBroker(work: (client: RawClient, server: Child) => Promise<void>, storedGroups = 0) {
  using data = tempDir('limits')
  await storeGroups(data.path, storedGroups)
  await using server = await serveCapped(data.path, { env: { NODE_OPTIONS: `--import ${SKIP_TIME}` } })
  const [, address] = await server.waitForOutput(/^listening on (\S+)\n/m)
  using client = await rawClient(address)
  await client.createTopic('t', {}, 12)
  await work(client, server)
}

const beat = (client: RawClient, fields: object) =>
  client.request(ConsumerGroupHeartbeat, { groupId: 'g', memberId: 'm', ...fields })

const join = (client: RawClient, fields: object) =>
  beat(client, { memberEpoch: 0, rebalanceTimeoutMs: 300_000, topicNames: ['t'], owned: [], ...fields })

/** The answers' error codes, without repeats. */
async function joinMany(client: RawClient, count: number, fieldsOf: (i: number) => object): Promise<number[]> {
  const codes = new Set<number>()
  for (let from = 0; from < count; from += 200) {
    const joins = Array.from({ length: Math.min(200, count - from) }, (_, i) => join(client, fieldsOf(from + i)))
    for (const { errorCode } of await Promise.all(joins)) codes.add(errorCode)
  }
  return [...codes]
}

test('a member that has been silent for 45 s is removed, and one that has been for 30 s stays', () =>
  withBroker(async (client, server) => {
    const members = async () => {
      const [group] = (await client.request(ConsumerGroupDescribe, { groupIds: ['g'] })).groups
      return group.members.map(({ memberId }) => memberId)
    }
    for (const seconds of [0, 15, 30]) {
      await join(client, { memberId: `at ${seconds} s` })
      server.process.kill('SIGUSR2')
      await server.waitForOutput(new RegExp(`skipped ${seconds + 15} s`))
    }
    await waitFor(async () => (await members()).length < 3)
    expect(await members()).toEqual(['at 15 s', 'at 30 s'])
  }))

test('the group after the 100,000th is refused, and the others take members', () =>
  withBroker(async (client) => {
    expect((await join(client, { groupId: 'last' })).errorCode).toBe(None)
    expect((await join(client, { groupId: 'another' })).errorCode).toBe(GroupMaxSizeReached)
    expect((await join(client, { groupId: 'g0', memberId: 'another' })).errorCode).toBe(None)
  }, 99_999))

test('the member after the 2,000th is refused, until one has left', () =>
  withBroker(async (client) => {
    expect(await joinMany(client, 2000, (i) => ({ memberId: `m${i}` }))).toEqual([None])
    expect((await join(client, {})).errorCode).toBe(GroupMaxSizeReached)
    await beat(client, { memberId: 'm0', memberEpoch: -1 })
    expect((await join(client, {})).errorCode).toBe(None)
  }))

test("a group's subscriptions are taken up to 8 MiB, and refused past that", () =>
  withBroker(async (client) => {
    const megabyte = Array.from({ length: 4000 }, (_, i) => String(i).padEnd(249, 't'))
    expect(await joinMany(client, 8, (i) => ({ memberId: `m${i}`, topicNames: megabyte }))).toEqual([None])
    expect((await join(client, { topicNames: megabyte })).errorCode).toBe(GroupMaxSizeReached)
  }))

test("a subscription's pattern is taken up to the limit on its length, and refused past it", () =>
  withBroker(async (client) => {
    const topicPattern = 't?'.repeat(4096)
    expect((await join(client, { topicNames: [], topicPattern })).assignment.topics).toHaveLength(1)
    expect((await join(client, { topicPattern: `${topicPattern}t` })).errorCode).toBe(InvalidRegularExpression)
  }))
