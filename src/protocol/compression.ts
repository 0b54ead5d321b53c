import { promisify } from 'node:util'
import { KeyfoldError, problemOf } from '../base/errors.js'
import { lazyModule } from '../base/lazy.js'
import { MAX_DECOMPRESSED_BYTES, MAX_REUSED_BATCH_BYTES } from './limits.js'
import { decodeLz4, isBareLz4, LZ4_SLACK_BYTES, lz4Bound } from './lz4.js'
import { viewOf, WireReader } from './wire.js'
import { compressZstd, decompressZstd, loadZstd } from './zstd.js'

/** In the order of their numbers in a batch's attributes. */
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const
export type Compression = (typeof COMPRESSIONS)[number]

const zlib = lazyModule<typeof import('node:zlib')>('node:zlib')
const snappy = lazyModule<typeof import('snappy')>('snappy')
const lz4 = lazyModule<typeof import('lz4-napi')>('lz4-napi')

/**
 * Await this before using a codec: zstd is WebAssembly, which loads asynchronously. Undefined means "ready". It throws
 * for an addon that doesn't load, which would otherwise pass for a corrupt batch.
 */
export function prepareCompression(compression: Compression): Promise<void> | undefined {
  if (compression === 'snappy') snappy()
  if (compression === 'lz4') lz4()
  return compression === 'zstd' ? loadZstd() : undefined
}

function withinLimit(size: number): number {
  if (size > MAX_DECOMPRESSED_BYTES) throw new Error(`it expands past the limit of ${MAX_DECOMPRESSED_BYTES} bytes`)
  return size
}

const XERIAL_MAGIC = Buffer.from('82534e4150505900', 'hex')
const XERIAL_HEADER_BYTES = 16

/** Java wraps snappy blocks in xerial's framing; librdkafka and franz-go send one bare block. */
function snappyBlocks(data: Buffer): Buffer[] {
  if (!data.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return [data]
  const reader = new WireReader(data)
  reader.take(XERIAL_HEADER_BYTES)
  const blocks: Buffer[] = []
  while (reader.remaining > 0) blocks.push(data.subarray(reader.take(data.readInt32BE(reader.take(4))), reader.at))
  return blocks
}

function unsnappy(data: Buffer): Buffer {
  const blocks = snappyBlocks(data)
  withinLimit(blocks.reduce((sum, block) => sum + new WireReader(block).unsignedVarint(), 0))
  const parts = blocks.map((block) => snappy().uncompressSync(block) as Buffer)
  return parts.length === 1 ? parts[0] : Buffer.concat(parts)
}

type Transform = (data: Buffer) => Buffer

const CODECS: Record<Compression, { compress: Transform; decompress: Transform }> = {
  none: { compress: (data) => data, decompress: (data) => data },
  gzip: {
    compress: (data) => zlib().gzipSync(data),
    decompress: (data) => zlib().gunzipSync(data, { maxOutputLength: MAX_DECOMPRESSED_BYTES }),
  },
  snappy: { compress: (data) => snappy().compressSync(data), decompress: unsnappy },
  lz4: {
    compress: (data) => lz4().compressFrameSync(data),
    decompress(data) {
      withinLimit(lz4Bound(data))
      return lz4().decompressFrameSync(data)
    },
  },
  zstd: { compress: compressZstd, decompress: decompressZstd },
}

export function compress(compression: Compression, data: Buffer): Buffer {
  return CODECS[compression].compress(data)
}

/** The codecs that can compress on Node's thread pool. zstd can't, as it is WebAssembly. */
export const COMPRESS_ASIDE: Partial<Record<Compression, (data: Buffer) => Promise<Buffer>>> = {
  // In one piece, since each piece waits for a turn of the event loop.
  gzip: (data) => promisify(zlib().gzip)(data, { chunkSize: Math.max(data.length, 1024) }),
  snappy: (data) => snappy().compress(data),
  lz4: (data) => lz4().compressFrame(data),
}

export function decompress(compression: Compression, data: Buffer): Buffer {
  try {
    return CODECS[compression].decompress(data)
  } catch (cause) {
    throw cannotDecompress(compression, cause)
  }
}

/** Memory that one batch after another is decompressed into. A batch lasts until the second one after it. */
export class BatchRoom {
  /** Starts with the last batch. */
  buffer: Buffer = Buffer.alloc(0)
  #before = this.buffer

  /** Returns the batch's length. */
  fill(compression: Compression, data: Buffer): number {
    try {
      if (compression === 'zstd') return decompressZstd(data, this.#roomFor).length
      const bound = compression === 'lz4' && isBareLz4(data) ? lz4Bound(data) : Number.POSITIVE_INFINITY
      if (bound > MAX_REUSED_BATCH_BYTES) return this.#turnTo(CODECS[compression].decompress(data)).length
      return decodeLz4(viewOf(data), viewOf(this.#roomFor(bound + LZ4_SLACK_BYTES)), bound)
    } catch (cause) {
      throw cannotDecompress(compression, cause)
    }
  }

  readonly #roomFor = (size: number): Buffer => {
    const { length } = this.#before
    const isReused = length >= size && length <= MAX_REUSED_BATCH_BYTES + LZ4_SLACK_BYTES
    return this.#turnTo(isReused ? this.#before : Buffer.allocUnsafeSlow(size))
  }

  #turnTo(next: Buffer): Buffer {
    this.#before = this.buffer
    this.buffer = next
    return next
  }
}

function cannotDecompress(compression: Compression, cause: unknown): KeyfoldError {
  return corruptBatch(`its ${compression} data can't be decompressed (${problemOf(cause)})`, cause)
}

export function corruptBatch(problem: string, cause?: unknown): KeyfoldError {
  return new KeyfoldError('CORRUPT_BATCH', {
    message: `A record batch is corrupt: ${problem}.`,
    remedy: 'Check the producer that wrote it and the disk that holds it.',
    cause,
  })
}
