// The commands that test/peers/interop/clients.ts describes, with KafkaJS.
import { text } from 'node:stream/consumers'
import kafkajs from 'kafkajs'

const [command, address, ...args] = process.argv.slice(2)
// Its log would mix with the records on standard output.
const logCreator = () => (entry) => console.error(entry.log.message, entry.log.error ?? '')
const kafka = new kafkajs.Kafka({ brokers: [address], logCreator })

async function subscribed(topic, groupId) {
  const consumer = kafka.consumer({ groupId })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  return consumer
}

async function produce(topic) {
  const pairs = (await text(process.stdin))
    .trimEnd()
    .split('\n')
    .map((line) => line.split(':'))
  const producer = kafka.producer()
  await producer.connect()
  await producer.send({ topic, messages: pairs.map(([key, value]) => ({ key, value })) })
  await producer.disconnect()
}

async function consume(topic, group) {
  const consumer = await subscribed(topic, group)
  consumer.on(consumer.events.GROUP_JOIN, () => console.error('rebalanced'))
  process.once('SIGTERM', () => consumer.disconnect())
  await consumer.run({ eachMessage: async ({ message }) => console.log(`${message.key}:${message.value}`) })
}

async function copy(source, target, group, count) {
  const consumer = await subscribed(source, group)
  const records = []
  const offsets = new Map()
  await new Promise((resolve, reject) => {
    async function eachMessage({ partition, message }) {
      offsets.set(partition, { partition, offset: String(Number(message.offset) + 1) })
      if (records.push(message) === Number(count)) resolve()
    }
    consumer.run({ autoCommit: false, eachMessage }).catch(reject)
  })
  const producer = kafka.producer({ transactionalId: group, idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  for (const commit of [false, true]) {
    const transaction = await producer.transaction()
    const messages = records.map(({ key, value }) => ({ key, value: commit ? value : 'aborted' }))
    await transaction.send({ topic: target, messages })
    const topics = [{ topic: source, partitions: [...offsets.values()] }]
    await transaction.sendOffsets({ consumerGroupId: group, topics })
    await (commit ? transaction.commit() : transaction.abort())
  }
  await Promise.all([producer.disconnect(), consumer.disconnect()])
}

await { produce, consume, copy }[command](...args)
