import { afterAll, beforeAll, expect, test } from 'vitest'
import { uniqueName } from '../../test/support/names.js'
import { tempDir } from '../../test/support/paths.js'
import { batchOf, RawClient } from '../../test/support/raw-client.js'
import { Code } from '../protocol/codes.js'
import {
  AlterConfigs,
  CompactTopic,
  ConfigOperation,
  ConfigSource,
  CreatePartitions,
  CreateTopics,
  DeleteTopics,
  DescribeCluster,
  DescribeConfigs,
  DescribeLog,
  DescribeLogDirs,
  IncrementalAlterConfigs,
  ListConfigResources,
  Metadata,
  OffsetCommit,
  ResourceType,
} from '../protocol/messages/index.js'
import { type Broker, startBroker } from './index.js'

const dir = tempDir()
let broker: Broker
let client: RawClient

beforeAll(async () => {
  broker = await startBroker({ dir: dir.path, defaultPartitions: 2 })
  client = new RawClient(broker.connect())
})
afterAll(() => broker.close().then(dir.remove))

const create = async (topic, validateOnly = false) =>
  (await client.request(CreateTopics, { topics: [topic], validateOnly })).topics[0]
const describe = async (name, allowAutoTopicCreation = false) =>
  (await client.request(Metadata, { topics: [{ name }], allowAutoTopicCreation })).topics[0]
const topicResource = (resourceName) => ({ resourceType: ResourceType.Topic, resourceName })

async function overridesOf(name) {
  const [{ configs }] = (await client.request(DescribeConfigs, { resources: [topicResource(name)] })).results
  return Object.fromEntries(configs.filter(({ source }) => source === ConfigSource.Topic).map((c) => [c.name, c.value]))
}

test.each([
  ['a replication factor of 3', { replicationFactor: 3 }, Code.InvalidReplicationFactor],
  ['a replication factor of 0', { replicationFactor: 0 }, Code.InvalidReplicationFactor],
  ['replicas on other brokers', { assignments: [{ index: 0, brokerIds: [1, 2] }] }, Code.InvalidReplicaAssignment],
  ['an assignment with a hole', { assignments: [{ index: 1, brokerIds: [1] }] }, Code.InvalidReplicaAssignment],
  ['no partitions', { partitionCount: 0 }, Code.InvalidPartitions],
  ['two billion partitions', { partitionCount: 2e9 }, Code.InvalidPartitions],
  ['a path for a name', { name: '../up' }, Code.InvalidTopicException],
  ["a coordinator's name", { name: '__transaction_state' }, Code.InvalidTopicException],
  ['an unknown config', { configs: [{ name: '__proto__', value: '1' }] }, Code.InvalidConfig],
  ['a bad value', { configs: [{ name: 'segment.ms', value: 'x'.repeat(32767) }] }, Code.InvalidConfig],
  ['a null value', { configs: [{ name: 'segment.ms', value: null }] }, Code.InvalidConfig],
])('a topic with %s is refused', async (_, fields, errorCode) => {
  const topic = { name: uniqueName(), ...fields }
  expect(await create(topic)).toMatchObject({ errorCode, errorMessage: expect.any(String) })
  expect(broker.logs.topic(topic.name)).toBeUndefined()
})

test('a topic is validated, created, grown and deleted', async () => {
  const name = uniqueName()
  expect(await create({ name }, true)).toMatchObject({ errorCode: 0, partitionCount: 2 })
  expect((await describe(name)).errorCode).toBe(Code.UnknownTopicOrPartition)
  const { topicId } = await create({ name })
  expect((await create({ name })).errorCode).toBe(Code.TopicAlreadyExists)
  const grow = async (count) =>
    (await client.request(CreatePartitions, { topics: [{ name, count }] })).topics[0].errorCode
  expect([await grow(2), await grow(3)]).toEqual([Code.InvalidPartitions, 0])
  const byId = async () => (await client.request(Metadata, { topics: [{ topicId }] })).topics[0]
  expect(await byId()).toMatchObject({ name, partitions: [{ index: 0 }, { index: 1 }, { index: 2 }] })
  const remove = async () => (await client.request(DeleteTopics, { names: [name] })).topics[0].errorCode
  expect([await remove(), await remove()]).toEqual([0, Code.UnknownTopicOrPartition])
  expect((await byId()).errorCode).toBe(Code.UnknownTopicId)
})

test('Metadata creates a topic once, however many clients ask, unless that is turned off', async () => {
  const request = { topics: [{ name: uniqueName() }] }
  const answers = await Promise.all([1, 2, 3].map(() => new RawClient(broker.connect()).request(Metadata, request)))
  expect(answers.map(({ topics }) => topics[0].partitions.length)).toEqual([2, 2, 2])
  expect((await describe('no/slash', true)).errorCode).toBe(Code.InvalidTopicException)

  using strictDir = tempDir()
  await using strict = await startBroker({ dir: strictDir.path, autoCreateTopics: false })
  const { topics } = await new RawClient(strict.connect()).request(Metadata, request)
  expect(topics[0].errorCode).toBe(Code.UnknownTopicOrPartition)
})

test('an empty list asks Metadata for all topics in version 0 alone', async () => {
  await client.createTopic(uniqueName())
  expect((await client.request(Metadata, { topics: [] }, 0)).topics).toHaveLength(broker.logs.topics().length)
  expect((await client.request(Metadata, { topics: [] }, 1)).topics).toEqual([])
})

test('configs change one by one, or all together, and a refused change leaves them alone', async () => {
  const name = uniqueName()
  await client.createTopic(name, { 'segment.ms': '5', 'retention.ms': '6' })
  const alter = async (api, ...configs) =>
    (await client.request(api, { resources: [{ ...topicResource(name), configs }] })).results[0].errorCode
  const change = (...configs) => alter(IncrementalAlterConfigs, ...configs)
  const policy = (operation, value) => ({ name: 'cleanup.policy', operation, value })
  expect(
    await change(policy(ConfigOperation.Append, 'compact'), { name: 'segment.ms', operation: ConfigOperation.Delete }),
  ).toBe(0)
  expect(await overridesOf(name)).toEqual({ 'cleanup.policy': 'delete,compact', 'retention.ms': '6' })
  expect(await change(policy(ConfigOperation.Subtract, 'delete'))).toBe(0)
  expect(await change({ name: 'retention.ms', value: '7' }, { name: 'segment.ms', value: '0' })).toBe(
    Code.InvalidConfig,
  )
  expect(await change({ name: 'retention.ms', operation: ConfigOperation.Append, value: '7' })).toBe(Code.InvalidConfig)
  expect(await change({ name: 'retention.ms', value: '7' }, { name: 'retention.ms', value: '8' })).toBe(
    Code.InvalidRequest,
  )
  expect(await overridesOf(name)).toEqual({ 'cleanup.policy': 'compact', 'retention.ms': '6' })
  expect(await alter(AlterConfigs, { name: 'segment.ms', value: '9' })).toBe(0)
  expect(await overridesOf(name)).toEqual({ 'segment.ms': '9' })
})

test("the broker's configs can be read and not changed", async () => {
  const resource = { resourceType: ResourceType.Broker, resourceName: '1' }
  const described = await client.request(DescribeConfigs, { resources: [{ ...resource, names: ['num.partitions'] }] })
  expect(described.results[0].configs).toMatchObject([{ name: 'num.partitions', value: '2', readOnly: true }])
  const altered = await client.request(IncrementalAlterConfigs, { resources: [resource] })
  expect(altered.results[0].errorCode).toBe(Code.InvalidRequest)
  expect((await client.request(ListConfigResources, { resourceTypes: [ResourceType.Broker] })).resources).toEqual([
    resource,
  ])
  expect(await client.request(DescribeCluster, {})).toMatchObject({ clusterId: broker.logs.clusterId, controllerId: 1 })
})

test("clients may read the coordinators' topics, and not change them", async () => {
  const topic = uniqueName()
  await client.createTopic(topic)
  await client.request(OffsetCommit, { groupId: 'g', topics: [{ name: topic, partitions: [{ index: 0 }] }] })
  const name = '__consumer_offsets'
  expect((await describe(name)).isInternal).toBe(true)
  expect((await client.fetch(name)).highWatermark).toBeGreaterThan(0)
  const refusals = [
    await client.produce(name, batchOf([['k', 'v']])),
    (await client.request(DeleteTopics, { names: [name] })).topics[0],
    (await client.request(CreatePartitions, { topics: [{ name, count: 99 }] })).topics[0],
    (await client.request(AlterConfigs, { resources: [topicResource(name)] })).results[0],
  ]
  expect(refusals.map(({ errorCode }) => errorCode)).toEqual(Array(4).fill(Code.InvalidTopicException))
})

test('CompactTopic cleans now, and DescribeLog and DescribeLogDirs show it', async () => {
  const name = uniqueName()
  await client.createTopic(name, { 'cleanup.policy': 'compact' })
  for (const value of ['1', '2', '3']) await client.produce(name, batchOf([['k', value]]))
  expect((await client.request(DescribeLog, { name })).partitions).toMatchObject([{ waitingFor: 'active-segment' }])
  const [result] = (await client.request(CompactTopic, { name })).partitions
  expect(result).toMatchObject({ errorCode: 0, recordsRemoved: 2, bytesBefore: 3 * result.bytesAfter })
  expect(await client.readAll(name)).toEqual(['2 k=3'])
  const { results } = await client.request(DescribeLogDirs, { topics: [{ name, partitions: [0, 1] }] })
  expect(results[0].topics).toMatchObject([{ name, partitions: [{ index: 0, sizeBytes: result.bytesAfter }] }])
  expect((await client.request(CompactTopic, { name: 'missing' })).errorCode).toBe(Code.UnknownTopicOrPartition)
})
