import { existsSync } from 'node:fs'
import { Kafka, logLevel } from 'kafkajs'
import { describe, expect, onTestFinished, test } from 'vitest'
import { batchOf, rawClient } from '../../test/support/raw-client.js'
import { Attribute, maxTimestamp } from '../protocol/batch.js'
import { Code } from '../protocol/codes.js'
import {
  AddPartitionsToTxn,
  CreateTopics,
  DeleteGroups,
  DescribeConfigs,
  InitProducerId,
  JoinGroup,
  Metadata,
  Produce,
} from '../protocol/messages/index.js'
import { viewOf } from '../protocol/wire.js'
import { startTestBroker, type TestBrokerOptions } from './index.js'

process.env.KAFKAJS_NO_PARTITIONER_WARNING = '1'

const HOUR = 3_600_000

async function setUp(configs: Record<string, string> = {}, options: TestBrokerOptions = {}) {
  const broker = await startTestBroker(options)
  const client = await rawClient(broker.address)
  await client.createTopic('t', { 'cleanup.policy': 'compact', ...configs })
  const kafka = new Kafka({ brokers: broker.brokers, logLevel: logLevel.NOTHING, retry: { initialRetryTime: 10 } })
  const producer = kafka.producer({ idempotent: true })
  await producer.connect()
  onTestFinished(() => producer.disconnect().finally(broker.close))
  const send = (key: string, value: string | null) => producer.send({ topic: 't', messages: [{ key, value }] })
  const log = async () => {
    using reader = await rawClient(broker.address)
    return await reader.readAll('t')
  }
  return { broker, client, send, log }
}

describe('the clock', () => {
  test('starts at the real time, and moves by exactly what it is told', async () => {
    const before = Date.now()
    await using broker = await startTestBroker()
    const start = broker.clock.now()
    expect(start).toBeGreaterThanOrEqual(before)
    expect(start).toBeLessThanOrEqual(Date.now())
    await broker.clock.advance('2d')
    await broker.clock.advance(5)
    expect(broker.clock.now()).toBe(start + 48 * HOUR + 5)
    for (const bad of [-1, Number.NaN, 'soon', '-1h', '', undefined]) {
      await expect(broker.clock.advance(bad as never)).rejects.toMatchObject({ code: 'INVALID_DURATION' })
    }
  })

  test('one long advance rolls, cleans and then drops the tombstone, each at its time', async () => {
    const { broker, send, log } = await setUp({ 'max.compaction.lag.ms': `${HOUR}` })
    await send('fig', '1')
    await send('yam', '2')
    await send('fig', null)
    await broker.clock.advance(25 * HOUR - 60_000)
    expect(await log()).toEqual(['1 yam=2', '2 fig=null'])
    await broker.clock.advance('1m')
    expect(await log()).toEqual(['1 yam=2'])
  })

  test.each([0, '30d'] as const)(
    "after %s, a real-time client's records wait out the minimum lag exactly",
    async (start) => {
      const { broker, send, log } = await setUp({ 'min.compaction.lag.ms': `${HOUR}` })
      await broker.clock.advance(start)
      await send('fig', '1')
      await send('fig', '2')
      await broker.clock.advance(HOUR - 1)
      expect(await broker.compact('t')).toMatchObject([{ recordsRemoved: 0, waitingFor: 'min-lag' }])
      await broker.clock.advance(1)
      await broker.compact('t')
      expect(await log()).toEqual(['1 fig=2'])
    },
  )

  test('timestamps are kept before the first advance, when chosen, and when told to', async () => {
    const stored = async ({ client }, timestamp) => {
      const { baseOffset } = await client.produce('t', batchOf([['k', 'v']], { timestamp }))
      return maxTimestamp(viewOf((await client.fetch('t', baseOffset)).records), 0)
    }
    const [aligning, plain] = [await setUp(), await setUp({}, { alignTimestamps: false })]
    const now = Date.now()
    expect(await stored(aligning, now)).toBe(now)
    for (const { broker } of [aligning, plain]) await broker.clock.advance('1d')
    expect(await stored(aligning, now - HOUR)).toBe(now - HOUR)
    expect(await stored(aligning, Date.now())).toBe(aligning.broker.clock.now())
    expect(await stored(plain, now)).toBe(now)
    const damaged = batchOf([['k', 'v']])
    damaged[damaged.length - 2] ^= 1
    expect((await aligning.client.produce('t', damaged)).errorCode).toBe(Code.CorruptMessage)
  })

  test('a transaction times out on the way, and cleaning goes on behind it', async () => {
    const { broker, client, send, log } = await setUp({ 'max.compaction.lag.ms': '1000' })
    const transactionalId = 'abandoned'
    const { producerId, producerEpoch } = await client.request(InitProducerId, {
      transactionalId,
      transactionTimeoutMs: 60_000,
    })
    const producer = { transactionalId, producerId, producerEpoch }
    await client.request(AddPartitionsToTxn, { ...producer, topics: [{ name: 't', partitions: [0] }] })
    const records = batchOf([['fig', '1']], { ...producer, baseSequence: 0, attributes: Attribute.transactional })
    await client.request(Produce, { transactionalId, acks: -1, topics: [{ name: 't', partitions: [{ records }] }] })
    await send('yam', '2')
    await send('nut', null)
    await broker.clock.advance('59s')
    expect(await log()).toEqual(['0 fig=1', '1 yam=2', '2 nut=null'])
    await broker.clock.advance('25h')
    expect(await log()).toEqual(['1 yam=2'])
  })
})

describe('faults', () => {
  test('a lost acknowledgement follows the write, and an idempotent retry adds nothing', async () => {
    const { broker, client, send, log } = await setUp()
    broker.faults.loseNextAck()
    await expect(client.produce('t', batchOf([['fig', '1']]))).rejects.toThrow('closed')
    broker.faults.loseNextAck()
    await send('yam', '2')
    expect(broker.faults.pending).toBe(0)
    expect(await log()).toEqual(['0 fig=1', '1 yam=2'])
  })

  test('a chosen error takes the place of the work', async () => {
    const { broker, client, send, log } = await setUp()
    broker.faults.failNext('Produce', 'NOT_ENOUGH_REPLICAS', { times: 2 })
    expect((await client.produce('t', batchOf([['fig', '1']]))).errorCode).toBe(19)
    await send('yam', '2')
    expect(broker.faults.pending).toBe(0)
    expect(await log()).toEqual(['0 yam=2'])
  })

  test('the error stands wherever a response has room for one', async () => {
    const { broker, client } = await setUp()
    const errorCode = Code.RequestTimedOut
    for (const name of ['Fetch', 'Metadata', 'JoinGroup', 'DescribeConfigs', 'DeleteGroups']) {
      broker.faults.failNext(name, errorCode, { times: Number.POSITIVE_INFINITY })
    }
    expect(await client.fetch('t')).toMatchObject({ index: 0, errorCode })
    expect(await client.request(Metadata, { topics: [{ name: 't' }] })).toMatchObject({
      brokers: [{ host: '127.0.0.1' }],
      topics: [{ name: 't', errorCode }],
    })
    expect(await client.request(JoinGroup, {})).toMatchObject({ errorCode })
    const resources = [{ resourceType: 2, resourceName: 't' }]
    expect((await client.request(DescribeConfigs, { resources })).results).toMatchObject([
      { ...resources[0], errorCode },
    ])
    expect((await client.request(DeleteGroups, { groupIds: ['g'] })).results).toEqual([{ groupId: 'g', errorCode }])
    broker.faults.clear()
    expect((await client.fetch('t')).errorCode).toBe(0)
  })

  test('a misspelt request or error is refused', async () => {
    await using broker = await startTestBroker()
    expect(() => broker.faults.failNext('produce', 1)).toThrow(/no request named produce.*Produce/)
    expect(() => broker.faults.failNext('Produce', 'NO_SUCH')).toThrow('NO_SUCH')
  })

  test('clients carry on after dropped connections and a restart', async () => {
    const { broker, client, send, log } = await setUp()
    await send('a', '1')
    broker.faults.dropConnections()
    await client.closed
    await send('b', '2')
    await broker.restart()
    await send('c', '3')
    expect(await log()).toEqual(['0 a=1', '1 b=2', '2 c=3'])
  })
})

test('production set-up code runs unchanged, and closing removes the folder', async () => {
  const { broker, client } = await setUp()
  const topics = [{ name: 'ha', replicationFactor: 3, configs: [{ name: 'min.insync.replicas', value: '2' }] }]
  expect((await client.request(CreateTopics, { topics })).topics[0].errorCode).toBe(0)
  expect((await client.produce('ha', batchOf([['k', 'v']]))).errorCode).toBe(0)
  await expect(broker.compact('missing')).rejects.toThrow('The topic missing does not exist')
  await broker.close()
  expect(existsSync(broker.dir)).toBe(false)
  await expect(broker.restart()).rejects.toMatchObject({ code: 'BROKER_CLOSED' })
})
