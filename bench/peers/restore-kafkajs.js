import { zstdDecompressSync } from 'node:zlib'
import kafkajs from 'kafkajs'
import { decompressFrameSync } from 'lz4-napi'
import { input } from '../sides/probe.js'
import { reportMapRestore } from '../sides/restore-probe.js'
import { readToEnds } from './kafkajs-read.js'

const { CompressionCodecs, CompressionTypes } = kafkajs

CompressionCodecs[CompressionTypes.LZ4] = () => ({ decompress: (bytes) => decompressFrameSync(bytes) })
CompressionCodecs[CompressionTypes.ZSTD] = () => ({ decompress: (bytes) => zstdDecompressSync(bytes) })

await reportMapRestore((put) =>
  readToEnds(input(), (messages) => {
    for (const { key, value } of messages) put(key.toString(), value?.toString())
  }),
)
