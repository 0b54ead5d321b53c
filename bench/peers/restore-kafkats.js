import { randomUUID } from 'node:crypto'
import { zstdCompressSync, zstdDecompressSync } from 'node:zlib'
import { CompressionType, compressionCodecs, createZstdCodec, KafkaClient } from '@kafkats/client'
import { input } from '../sides/probe.js'
import { reportMapRestore } from '../sides/restore-probe.js'

const { brokers, topic, ends, fetchBytes } = input()

// The client finds lz4-napi and @node-rs/crc32 by itself.
const zstd = { compress: (bytes) => zstdCompressSync(bytes), decompress: (bytes) => zstdDecompressSync(bytes) }
compressionCodecs.register(CompressionType.Zstd, createZstdCodec(zstd))

await reportMapRestore(async (put) => {
  const client = new KafkaClient({ clientId: 'bench', brokers, logLevel: 'error' })
  await client.connect()
  const consumer = client.consumer({
    groupId: randomUUID(),
    maxBytesPerPartition: fetchBytes,
    maxRecords: 10_000,
    maxWaitMs: 10,
  })
  const assignment = ends.map((_, partition) => ({ topic, partition, offset: 0n }))
  let unfinished = ends.length
  await new Promise((resolve, reject) => {
    async function onBatch(messages) {
      for (const { key, value } of messages) put(key.toString(), value?.toString())
      const { partition, offset } = messages.at(-1)
      if (Number(offset) + 1 === ends[partition] && --unfinished === 0) resolve()
    }
    consumer.runBatch(topic, onBatch, { assignment, autoCommit: false, commitOffsets: false }).catch(reject)
  })
})
