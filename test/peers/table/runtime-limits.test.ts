import { expect, test } from 'vitest'
import { GroupMember } from '../../../src/client/groups/member.js'
import { Sender } from '../../../src/client/write/sender.js'
import { connect, int32, string } from '../../../src/index.js'
import { startTestBroker } from '../../../src/testing/index.js'
import { uniqueName } from '../../support/names.js'
import { sharedKafka } from '../../support/shared-kafka.js'

/** `write(queue, index)` appends the records of one round. */
async function fill(kf, topic, rounds, write, compression = 'none') {
  await kf.topics.create(topic, { policy: 'compact' })
  const sender = new Sender(kf.cluster, { compression })
  const queue = sender.queue(topic, 0)
  for (let index = 0; index < rounds; index++) {
    write(queue, index)
    if (sender.isBacklogged) await sender.drain()
  }
  await sender.flush()
  sender.close()
}

const scratch = Buffer.alloc(4)
const keyOf = (id) => scratch.writeInt32BE(id) && scratch
const one = Buffer.from('1')

test('holds more keys than one Map can', async () => {
  await using broker = await startTestBroker()
  const kf = await broker.connect()
  await fill(kf, 't', 17_000_000, (queue, id) => queue.append(keyOf(id), one, 0))
  const table = await kf.table('t', { key: int32() })
  expect([table.size, table.get(0), table.get(16_999_999), table.get(17_000_000)]).toEqual([
    17_000_000,
    1,
    1,
    undefined,
  ])
})

test('holds ten million keys through twenty million replacements', async () => {
  await using broker = await startTestBroker()
  const kf = await broker.connect()
  await fill(kf, 't', 30_000_000, (queue, id) => {
    if (id >= 10_000_000) queue.append(keyOf(id - 10_000_000), null, 0)
    queue.append(keyOf(id), one, 0)
  })
  const table = await kf.table('t', { key: int32() })
  expect([table.size, table.get(19_999_999), table.get(20_000_000)]).toEqual([10_000_000, undefined, 1])
})

test('a large compressed fetch starves neither a timer nor a group member', async () => {
  await using kf = await connect({ brokers: sharedKafka() })
  const topic = uniqueName()
  const value = Buffer.alloc(200, 'v')
  await fill(kf, topic, 500_000, (queue, id) => queue.append(keyOf(id), value, Date.now()), 'gzip')
  const events = []
  const callbacks = Object.fromEntries(
    ['onAssigned', 'onRevoked', 'onLost'].map((name) => [name, () => void events.push(name)]),
  )
  const member = new GroupMember(kf.cluster, { groupId: topic, topic, sessionTimeoutMs: 6000, ...callbacks })
  await member.settled()
  const { generationId } = member.membership

  const table = await kf.table(topic, { key: int32(), value: string(), fetchBytes: 50 * 2 ** 20, wait: false })
  const counts = new Set<number>()
  const timer = setInterval(() => counts.add(table.status.records), 10)
  await table.ready
  clearInterval(timer)
  // All of it came in one fetch, so these ticks fell in the middle of folding it.
  expect([...counts].filter((count) => count > 0 && count < 500_000).length).toBeGreaterThan(1)
  expect([table.size, events, member.membership.generationId]).toEqual([500_000, ['onAssigned'], generationId])
  await member.close()
})
