import { randomUUID } from 'node:crypto'
import { createClient } from '@redis/client'
import kafkajs from 'kafkajs'
import { input, measure, report } from '../sides/probe.js'

const { brokers, topic, ends, url, prefix, usesMset } = input()
const FETCH_BYTES = 128 * 1024

const { values } = await measure(async () => {
  const redis = await createClient({ url }).connect()
  const consumer = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.ERROR }).consumer({
    groupId: randomUUID(),
    maxBytesPerPartition: FETCH_BYTES,
    maxBytes: FETCH_BYTES * ends.length,
    maxWaitTimeInMs: 10,
  })
  const { promise, resolve } = Promise.withResolvers()
  let unfinished = ends.length
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({
    autoCommit: false,
    partitionsConsumedConcurrently: ends.length,
    async eachBatch({ batch }) {
      // The workload has no tombstones. Strings are much cheaper than buffers for this Redis client.
      const pairs = batch.messages.map(({ key, value }) => [prefix + key.toString(), value.toString()])
      const pipeline = redis.multi()
      if (usesMset) pipeline.mSet(pairs)
      else for (const [key, value] of pairs) pipeline.set(key, value)
      await pipeline.execAsPipeline()
      if (Number(batch.lastOffset()) + 1 === ends[batch.partition] && --unfinished === 0) resolve()
    },
  })
  await promise
})
report(values)
