import { randomUUID } from 'node:crypto'
import { Consumer } from '@platformatic/kafka'
import { input } from '../sides/probe.js'
import { reportMapRestore } from '../sides/restore-probe.js'

const { brokers, topic, ends, fetchBytes } = input()
const lastOffsets = ends.map((end) => BigInt(end - 1))

await reportMapRestore(async (put) => {
  const consumer = new Consumer({ clientId: 'bench', groupId: randomUUID(), bootstrapBrokers: brokers })
  const stream = await consumer.consume({
    topics: [topic],
    mode: 'earliest',
    autocommit: false,
    maxBytesPerPartition: fetchBytes,
    maxBytes: fetchBytes * ends.length,
    maxWaitTime: 10,
  })
  let unfinished = ends.length
  await new Promise((resolve, reject) => {
    stream.on('error', reject).on('data', ({ key, value, partition, offset }) => {
      put(key.toString(), value?.toString())
      if (offset === lastOffsets[partition] && --unfinished === 0) resolve()
    })
  })
})
