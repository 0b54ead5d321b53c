import { randomUUID } from 'node:crypto'
import kafkajs from 'kafkajs'

/** Hands each batch's messages to `take`, from the start of the topic to `ends`. `options` go to `consumer.run`. */
export async function readToEnds({ brokers, topic, ends, fetchBytes }, take, options) {
  const consumer = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.ERROR }).consumer({
    groupId: randomUUID(),
    maxBytesPerPartition: fetchBytes,
    maxBytes: fetchBytes * ends.length,
    maxWaitTimeInMs: 10,
  })
  const { promise, resolve } = Promise.withResolvers()
  let unfinished = ends.length
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({
    ...options,
    autoCommit: false,
    async eachBatch({ batch }) {
      await take(batch.messages)
      if (Number(batch.lastOffset()) + 1 === ends[batch.partition] && --unfinished === 0) resolve()
    },
  })
  await promise
}
