import { randomUUID } from 'node:crypto'
import { zstdDecompressSync } from 'node:zlib'
import kafkajs from 'kafkajs'
import { decompressFrameSync } from 'lz4-napi'
import { input } from '../sides/probe.js'
import { reportMapRestore } from '../sides/restore-probe.js'

const { CompressionCodecs, CompressionTypes, Kafka, logLevel } = kafkajs
const { brokers, topic, ends, fetchBytes } = input()

CompressionCodecs[CompressionTypes.LZ4] = () => ({ decompress: (bytes) => decompressFrameSync(bytes) })
CompressionCodecs[CompressionTypes.ZSTD] = () => ({ decompress: (bytes) => zstdDecompressSync(bytes) })

await reportMapRestore(async (put) => {
  const consumer = new Kafka({ brokers, logLevel: logLevel.ERROR }).consumer({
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
    autoCommit: false,
    eachBatch({ batch }) {
      for (const { key, value } of batch.messages) put(key.toString(), value?.toString())
      if (Number(batch.lastOffset()) + 1 === ends[batch.partition] && --unfinished === 0) resolve()
    },
  })
  await promise
})
