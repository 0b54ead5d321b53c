import { createHash } from 'node:crypto'
import { setImmediate as nextTurn } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { readAll } from '../../../test/support/read-all.js'
import { resolvePartitioner } from '../../keys/partitioners.js'
import { COMPRESSIONS } from '../../protocol/compression.js'
import { startTestBroker } from '../../testing/index.js'

async function setUp(topic = {}, connection = {}) {
  const broker = await startTestBroker()
  const kf = await broker.connect(connection)
  await kf.topics.create('t', { policy: 'delete', ...topic })
  return { broker, kf, [Symbol.asyncDispose]: () => broker.close() }
}

test.each(COMPRESSIONS)('writes keys, tombstones, headers and timestamps with %s', async (compression) => {
  await using env = await setUp({ partitions: 12 })
  const producer = env.kf.producer({ compression })
  const sent = await Promise.all([
    producer.send({ topic: 't', key: 'user-42', value: { a: 1 }, headers: { trace: 'x', none: null }, timestamp: 5 }),
    producer.send({ topic: 't', key: 'user-42', value: null }),
  ])
  expect(sent).toEqual([0, 1].map((offset) => ({ partition: 4, offset })))
  expect(await readAll(env.kf, 't')).toMatchObject([
    { key: 'user-42', value: '{"a":1}', timestamp: 5, headers: { trace: 'x', none: null } },
    { key: 'user-42', value: null },
  ])
})

test.each(COMPRESSIONS)(
  'large batches with %s arrive whole and once, through splits and faults',
  async (compression) => {
    await using env = await setUp({ partitions: 2, config: { 'max.message.bytes': 40_000 } })
    const producer = env.kf.producer({ compression })
    const values = Array.from({ length: 3000 }, (_, i) => createHash('sha512').update(`${i}`).digest('hex'))
    const sent = []
    env.broker.faults.loseNextAck()
    env.broker.faults.failNext('Produce', 'NOT_ENOUGH_REPLICAS')
    for (const [i, value] of values.entries()) {
      sent.push(producer.send({ topic: 't', partition: i >> 11, key: 'k', value }))
      // Later batches are built, in the memory of acknowledged ones, while earlier ones are on their way.
      if (i % 700 === 699) await sent[i - 699]
    }
    await Promise.all(sent)
    expect(env.broker.faults.pending).toBe(0)
    expect((await readAll(env.kf, 't')).map(({ value }) => JSON.parse(value))).toEqual(values)
  },
)

test('places keys by name, by function or as told', async () => {
  await using env = await setUp({ partitions: 12 })
  const send = async (options, record = {}) =>
    (await env.kf.producer(options).send({ topic: 't', key: 'user-42', value: 1, ...record })).partition
  expect(await send({ partitioner: 'librdkafka' })).toBe(7)
  expect(await send({ partitioner: (key, count) => key.length + count - 10 })).toBe(9)
  expect(await send({}, { partition: 11 })).toBe(11)
  await expect(send({}, { partition: 12 })).rejects.toThrow('no partition 12')
})

test.each([{ key: undefined }, { key: 'same', ignoreKeys: true }])(
  'sticks to a partition, then moves on: %j',
  async ({ key, ignoreKeys }) => {
    await using env = await setUp({ partitions: 4 })
    const producer = env.kf.producer({ ignoreKeys })
    const sent = await Promise.all(
      Array.from({ length: 5000 }, () => producer.send({ topic: 't', key, value: 'x'.repeat(100) })),
    )
    expect(new Set(sent.slice(0, 100).map(({ partition }) => partition)).size).toBe(1)
    expect(new Set(sent.map(({ partition }) => partition)).size).toBeGreaterThan(1)
  },
)

test('refuses ignoreKeys on a compacted topic, and names a missing topic', async () => {
  await using env = await setUp({ policy: 'compact' })
  await expect(env.kf.producer({ ignoreKeys: true }).send({ topic: 't', key: 'k', value: 1 })).rejects.toThrow(
    'compacted',
  )
  await expect(env.kf.producer().send({ topic: 'nope', value: 1 })).rejects.toMatchObject({ code: 'TOPIC_NOT_FOUND' })
  expect(await env.kf.topics.list()).toHaveLength(1)
})

test('a record that the broker refuses fails alone', async () => {
  await using env = await setUp({ policy: 'compact', config: { 'max.message.bytes': 500 } })
  const producer = env.kf.producer()
  const records = Array.from({ length: 60 }, (_, i) => ({
    topic: 't',
    key: i === 20 ? null : `k${i}`,
    value: i === 40 ? 'x'.repeat(600) : i,
  }))
  const outcomes = await Promise.allSettled(records.map((record) => producer.send(record)))
  expect(outcomes.flatMap(({ reason }, i) => (reason ? [[i, reason.code]] : []))).toEqual([
    [20, 'INVALID_RECORD'],
    [40, 'MESSAGE_TOO_LARGE'],
  ])
  const expected = outcomes.flatMap(({ value }, i) => (value ? [{ offset: value.offset, value: `${i}` }] : []))
  expect(await readAll(env.kf, 't')).toMatchObject(expected)
})

test('keeps order, and writes each record once, through lost answers and errors', async () => {
  const fault = fc.constantFrom('none', 'none', 'lose-ack', 'drop', 'NOT_LEADER_OR_FOLLOWER', 'REQUEST_TIMED_OUT')
  await fc.assert(
    fc.asyncProperty(fc.array(fault, { minLength: 20, maxLength: 30 }), async (faults) => {
      await using env = await setUp({ partitions: 3 })
      const producer = env.kf.producer()
      const sends = []
      for (const fault of faults) {
        const burst = Array.from({ length: 3 }, () =>
          sends.push(producer.send({ topic: 't', key: `k${sends.length % 5}`, value: sends.length })),
        )
        if (fault === 'lose-ack') env.broker.faults.loseNextAck()
        else if (fault === 'drop') env.broker.faults.dropConnections()
        else if (fault !== 'none') env.broker.faults.failNext('Produce', fault)
        await (burst[0] % 4 === 0 ? sends.at(-1) : new Promise(setImmediate))
      }
      const places = await Promise.all(sends)
      env.broker.faults.clear()
      const partitionOf = (i) => resolvePartitioner()(Buffer.from(`k${i % 5}`), 3)
      const expected = places
        .map((place, i) => ({ ...place, value: `${i}`, partition: partitionOf(i) }))
        .sort((a, b) => a.partition - b.partition)
      expect(await readAll(env.kf, 't')).toMatchObject(expected)
    }),
    { seed: 6, numRuns: 6 },
  )
})

test('goes on under a new id when the broker has forgotten it', async () => {
  await using env = await setUp()
  const producer = env.kf.producer()
  await producer.send({ topic: 't', value: 1 })
  env.broker.faults.failNext('Produce', 'UNKNOWN_PRODUCER_ID')
  expect(await producer.send({ topic: 't', value: 2 })).toEqual({ partition: 0, offset: 1 })
})

test('gives up on a broker that stays away, and works again when it is back', async () => {
  await using env = await setUp({}, { retryForMs: 300 })
  const producer = env.kf.producer()
  await producer.send({ topic: 't', value: 1 })
  await env.broker.stop()
  await expect(producer.send({ topic: 't', value: 2 })).rejects.toMatchObject({ code: 'WRITE_TIMED_OUT' })
  await env.broker.restart()
  expect(await producer.send({ topic: 't', value: 3 })).toEqual({ partition: 0, offset: 1 })
})

test('closing delivers what was sent without waiting', async () => {
  await using env = await setUp()
  const kf = await env.broker.connect()
  const table = await kf.table('t', { allowExpiry: true })
  const writes = [kf.producer().send({ topic: 't', value: 1 }), table.set('k', 2)]
  await kf.close()
  await Promise.all(writes)
  expect(await readAll(env.kf, 't')).toHaveLength(2)
})

test('flush resolves although sends keep coming', async () => {
  await using env = await setUp()
  const producer = env.kf.producer()
  const send = () => producer.send({ topic: 't', value: 1 })
  const first = send()
  let isFlushed = false
  const flushed = producer.flush().then(() => {
    isFlushed = true
    return Promise.race([first, 'unanswered'])
  })
  const later = []
  for (; !isFlushed; await nextTurn()) later.push(send())
  expect(await flushed).toEqual({ partition: 0, offset: 0 })
  await Promise.all(later)
})
