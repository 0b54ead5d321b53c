// Three Apache Kafka brokers, replication factor 3, and leaders that die.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { fetchCommitted } from '../../../src/client/groups/offsets.js'
import { TransactionalWriter } from '../../../src/client/write/transactions.js'
import { connect, string } from '../../../src/index.js'
import { CoordinatorType } from '../../../src/protocol/messages/cluster.js'
import { startJavaClient } from '../../support/java-client.js'
import { startKafka } from '../../support/kafka.js'
import { uniqueName } from '../../support/names.js'
import { waitFor } from '../../support/wait.js'
import { startInstance } from './instance.js'

let kafka
let java
let kf
const replicated = { policy: 'compact', partitions: 6, replicationFactor: 3, config: { 'min.insync.replicas': 2 } }

beforeAll(async () => {
  kafka = await startKafka({
    brokers: 3,
    config: { 'broker.session.timeout.ms': 4000, 'broker.heartbeat.interval.ms': 500 },
  })
  ;[java, kf] = await Promise.all([
    startJavaClient(kafka.bootstrap),
    connect({ brokers: kafka.brokers, retryForMs: 180_000 }),
  ])
})
afterAll(async () => {
  await Promise.all([java?.close(), kf?.close()])
  await kafka?.stop()
})

async function revive(id, topic) {
  await kafka.restart(id)
  const isInSync = async (name) =>
    (await kf.cluster.topic(name)).partitions.every(({ inSyncReplicas }) => inSyncReplicas.length === 3)
  const internal = (await kf.topics.list({ internal: true })).map(({ name }) => name).filter((name) => /^__/.test(name))
  for (const name of [topic, ...internal]) await waitFor(() => isInSync(name), { intervalMs: 300 })
}

test('no acknowledged write is lost and each key keeps its order, while leaders are killed in writes and restores', async () => {
  const topic = uniqueName()
  await kf.topics.create(topic, replicated)
  await using table = await kf.table(topic, { value: string(), visibleWithinMs: 180_000 })
  const acknowledged = new Map<string, number>()
  let writes = 0
  let isWriting = true
  const writers = Array.from({ length: 24 }, async (_, id) => {
    for (let count = 0; isWriting; count += 3) {
      // Several at once, so that a retry has something to overtake.
      await Promise.all([0, 1, 2].map((step) => table.set(`key-${id}`, `${count + step}`)))
      acknowledged.set(`key-${id}`, count + 3)
      writes++
    }
  })
  const moreWrites = async () => {
    const before = new Map(acknowledged)
    await Promise.race([
      waitFor(() => writes > 200 && [...acknowledged].every(([key, count]) => count > (before.get(key) ?? 0) + 9)),
      ...writers,
    ])
  }
  const restores = []
  for (const partition of [0, 1]) {
    await moreWrites()
    const { leader } = (await kf.topics.describe(topic)).partitions[partition]
    // The codec holds the restore at its first record until the leader is dead.
    const victims = [leader]
    const value = { ...string(), prepareDecode: () => (victims.length > 0 ? kafka.kill(victims.pop()) : undefined) }
    restores.push(await kf.table(topic, { value, readOnly: true, fetchBytes: 1024 }))
    await moreWrites()
    await revive(leader, topic)
  }
  isWriting = false
  await Promise.all(writers)

  const histories = new Map([...acknowledged.keys()].map((key) => [key, []]))
  for (const { key, value } of await java.read(topic)) histories.get(`${key}`).push(Number(value))
  for (const [key, count] of acknowledged) expect(histories.get(key)).toEqual([...Array(count).keys()])
  for (const follower of [table, ...restores]) {
    await follower.sync()
    expect(new Map(follower)).toEqual(await java.state(topic))
    expect(follower.status.rebuilds).toBe(0)
  }
})

test('three sharded instances, with one killed and one added, hold every key exactly once', async () => {
  const topic = uniqueName()
  await kf.topics.create(topic, replicated)
  const write = (value) =>
    java.produce(
      topic,
      Array.from({ length: 500 }, (_, i) => ({ key: `key-${i}`, value: i % 9 === value.length ? null : value })),
    )
  const start = (instanceName) =>
    startInstance({ brokers: kafka.brokers, topic, group: { id: topic, instanceName, sessionTimeoutMs: 6000 } })
  async function expectEveryKeyOnce(instances) {
    const expected = [...(await java.state(topic))].sort()
    let held = []
    const matches = async () => {
      const reports = await Promise.all(instances.map((instance) => instance.report()))
      held = reports.flatMap(({ entries }) => entries ?? []).sort()
      return reports.every(({ entries, partitions }) => entries && partitions === 2) && `${held}` === `${expected}`
    }
    await waitFor(matches, { intervalMs: 200, what: () => `${expected.length} keys, of which ${held.length} are held` })
    expect(held).toEqual(expected)
  }
  await write('one')
  await using a = await start('a')
  await using b = await start('b')
  await using c = await start('c')
  await expectEveryKeyOnce([a, b, c])
  await b.stop('SIGKILL')
  await write('three')
  await using d = await start('d')
  await expectEveryKeyOnce([a, c, d])
})

test.each(['Group', 'Transaction'])('a consumer and an open transaction outlast the %s coordinator', async (role) => {
  const { cluster } = kf
  const topic = uniqueName()
  await kf.topics.create(topic, { ...replicated, policy: 'delete' })
  const [group, transactionalId] = [topic, topic]
  const writer = await TransactionalWriter.open(cluster, { transactionalId, timeoutMs: 180_000 })
  const handled = new Map([0, 1, 2, 3, 4, 5].map((partition) => [partition, []]))
  await using _ = await kf.consume(topic, {
    group,
    handler: ({ partition, value }) => handled.get(partition).push(value),
  })
  const append = (value) => {
    for (const partition of handled.keys()) {
      writer.sender.queue(topic, partition).append(Buffer.from('k'), Buffer.from(`${value}`), Date.now())
    }
  }
  const haveAll = (count) => waitFor(() => [...handled.values()].every(({ length }) => length >= count))

  append(1)
  await writer.commit()
  await haveAll(1)
  append(2)
  await writer.sender.flush()
  const { nodeId: victim } = await cluster.retry(() => cluster.coordinator(CoordinatorType[role], topic, true))
  await kafka.kill(victim)
  append(3)
  await writer.commit({ groupId: `${group}-of-writer`, topic, partitions: [{ index: 0, offset: 7 }] })
  await writer.close()

  await haveAll(3)
  const ends = (await kf.topics.describe(topic)).partitions.map(({ endOffset }) => endOffset)
  await waitFor(async () => {
    const committed = await fetchCommitted(cluster, group, topic)
    return ends.every((end, partition) => committed.get(partition)?.offset === end)
  })
  for (const values of handled.values()) expect(values).toEqual([1, 2, 3])
  expect((await fetchCommitted(cluster, `${group}-of-writer`, topic)).get(0).offset).toBe(7)
  await revive(victim, topic)
})
