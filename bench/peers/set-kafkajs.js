import kafkajs from 'kafkajs'
import { input, report } from '../sides/probe.js'
import { measureWrites } from '../sides/rows.js'

const { Kafka, logLevel, Partitioners } = kafkajs
const { brokers, topic, ...load } = input()
const producer = new Kafka({ brokers, logLevel: logLevel.ERROR }).producer({
  createPartitioner: Partitioners.DefaultPartitioner,
})
await producer.connect()
report(await measureWrites(load, (key, value) => producer.send({ topic, acks: -1, messages: [{ key, value }] })))
