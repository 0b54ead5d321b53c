// Topics that Kafka's own producer wrote and Kafka's own cleaner cleaned, against what Kafka's own consumer sees.
import { afterAll, beforeAll, expect, test } from 'vitest'
import { connect, string } from '../../../src/index.js'
import { CODECS, startJavaClient } from '../../support/java-client.js'
import { uniqueName } from '../../support/names.js'
import { readAll } from '../../support/read-all.js'
import { sharedKafka } from '../../support/shared-kafka.js'
import { waitFor } from '../../support/wait.js'

let java
let kf
beforeAll(async () => {
  ;[java, kf] = await Promise.all([startJavaClient(sharedKafka()), connect({ brokers: sharedKafka() })])
})
afterAll(() => Promise.all([java?.close(), kf?.close()]))

const round = (label, count, step = 1) =>
  Array.from({ length: count }, (_, i) => ({
    key: `key-${(i * step) % 400}`,
    value: i % 7 === 3 ? null : `${label}-${i}-${'x'.repeat(i % 900)}`,
  }))

async function expectSameAsJava(topic) {
  await using table = await kf.table(topic, { value: string(), readOnly: true })
  const expected = await java.state(topic)
  expect(expected.size).toBeGreaterThan(100)
  expect(new Map(table)).toEqual(expected)
}

test.concurrent.for(CODECS)(
  'restores %s with committed, aborted and open transactions, before and after cleaning',
  async (compression) => {
    const topic = uniqueName()
    await java.createTopic(topic, { partitions: 2, config: { 'cleanup.policy': 'compact' } })
    const [plain, first, second] = await Promise.all(
      [undefined, uniqueName(), uniqueName()].map((transactionalId) => java.producer({ compression, transactionalId })),
    )
    await plain.send(topic, round('plain', 1000))
    for (const end of ['commit', 'abort', 'commit', 'abort']) {
      await Promise.all([first.begin(), second.begin()])
      await first.send(topic, round(`first-${end}`, 100, 3))
      await second.send(topic, round('second', 50, 7))
      await first.send(topic, round(`first-${end}`, 30, 11))
      await Promise.all([first[end](), second.commit()])
    }
    await first.begin()
    await first.send(topic, round('open', 100))
    await plain.send(topic, round('behind', 40, 5))

    await using blocked = await kf.table(topic, { value: string(), wait: false })
    await waitFor(() => blocked.status.partitions.filter(({ waitingFor }) => waitingFor === 'transaction').length === 2)
    const place = ({ partition, offset, timestamp }) => [partition, offset, timestamp]
    await waitFor(async () =>
      (await java.offsets(topic)).every(({ stable }, i) => stable === blocked.status.partitions[i].position),
    )
    expect((await readAll(kf, topic)).map(place)).toEqual((await java.read(topic)).map(place))
    await first.abort()
    await blocked.ready
    expect(new Map(blocked)).toEqual(await java.state(topic))

    await java.alterConfig(topic, { 'segment.ms': 100, 'min.cleanable.dirty.ratio': 0, 'delete.retention.ms': 0 })
    await waitFor(
      async () => {
        await plain.send(
          topic,
          [0, 1].map((partition) => ({ key: `roll-${partition}`, value: 'x', partition })),
        )
        return (await readAll(kf, topic)).every(({ value }) => value !== null)
      },
      { intervalMs: 300 },
    )
    await expectSameAsJava(topic)
  },
)

test.concurrent.for(CODECS)(
  "Java reads keyfold's %s batches, in the partitions that Java picks",
  async (compression) => {
    const topic = uniqueName()
    await kf.topics.create(topic, { policy: 'compact', partitions: 5 })
    const records = round('keyfold', 1500)
    await using producer = kf.producer({ compression, value: string() })
    const ours = await Promise.all(records.map((record) => producer.send({ topic, ...record })))
    const read = await java.read(topic)
    const byPlace = new Map(
      read.map(({ partition, offset, key, value }) => [
        `${partition}:${offset}`,
        { key: `${key}`, value: value && `${value}` },
      ]),
    )
    expect(ours.map(({ partition, offset }) => byPlace.get(`${partition}:${offset}`))).toEqual(records)
    expect((await java.produce(topic, records)).map(({ partition }) => partition)).toEqual(
      ours.map(({ partition }) => partition),
    )
  },
)

test('Kafka refuses a bad record alone, and the producer goes on', async () => {
  const topic = uniqueName()
  await kf.topics.create(topic, { policy: 'compact', config: { 'max.message.bytes': 500 } })
  await using producer = kf.producer()
  const sends = Array.from({ length: 60 }, (_, i) =>
    producer.send({ topic, key: i === 20 ? null : `k${i}`, value: i === 40 ? 'x'.repeat(600) : i }),
  )
  expect((await Promise.allSettled(sends)).flatMap(({ reason }) => reason?.code ?? [])).toEqual([
    'INVALID_RECORD',
    'MESSAGE_TOO_LARGE',
  ])
  expect((await java.read(topic)).map(({ value }) => Number(value))).toEqual(
    [...sends.keys()].filter((i) => i !== 20 && i !== 40),
  )
})
