import { setImmediate } from 'node:timers/promises'
import { isKeyfoldError, type KeyfoldError } from '../../base/errors.js'
import {
  BATCH_HEADER_BYTES,
  baseOffset,
  batchSize,
  compressionOf,
  hasValidCrc,
  MAGIC,
  magic,
  nextOffset,
} from '../../protocol/batch.js'
import { prepareCompression } from '../../protocol/compression.js'
import { viewOf } from '../../protocol/wire.js'
import type { BufferPool } from '../disk/buffer-pool.js'
import { damagedFile } from '../errors.js'
import { SCAN_BYTES, SLICE_MS } from '../limits.js'

interface ScannedFile {
  readonly path: string
  readonly buffers: BufferPool
  read(buffer: Buffer, length: number, position: number): Promise<void>
}

export interface Scan {
  from: number
  to: number
  /** Check each batch's CRC, and that offsets rise. */
  verify?: boolean
  /** `visit` will open the batches, so their codecs must be loaded. */
  opensBatches?: boolean
  signal?: AbortSignal
  /** What to wait for between slices. By default one turn of the event loop. */
  rest?(): Promise<unknown>
  /** Returns false, or a promise of it, to stop. */
  visit(buffer: Buffer, view: DataView, at: number): boolean | Promise<unknown>
  /** Called before the bytes that `visit` has seen are reused. */
  beforeReuse?(): void
}

export function damagedBatch(file: { path: string }, position: number, problem: string): KeyfoldError {
  return damagedFile(file.path, `the batch at byte ${position} ${problem}`)
}

/** The size of the batch whose header is at `at`, or 0 if no batch of at most `maxBytes` has such a header. */
export function plausibleSize(view: DataView, at: number, maxBytes: number): number {
  const size = batchSize(view, at)
  return magic(view, at) === MAGIC && size >= BATCH_HEADER_BYTES && size <= maxBytes ? size : 0
}

interface Chunk {
  buffer: Buffer
  view: DataView
  /** Of the last whole batch. */
  end: number
}

/** Reads one or more whole batches. Damage after the first is left for the next call to report. */
async function readChunk(file: ScannedFile, position: number, to: number, bytes = SCAN_BYTES): Promise<Chunk> {
  const length = Math.min(bytes, to - position)
  if (length < BATCH_HEADER_BYTES) throw damagedBatch(file, position, 'is cut short')
  const buffer = file.buffers.take(length)
  const view = viewOf(buffer)
  await file.read(buffer, length, position)
  let end = 0
  while (end + BATCH_HEADER_BYTES <= length) {
    const size = plausibleSize(view, end, length - end)
    if (size === 0) break
    end += size
  }
  if (end > 0) return { buffer, view, end }
  const size = plausibleSize(view, 0, to - position)
  file.buffers.give(buffer)
  if (size === 0) throw damagedBatch(file, position, 'is cut short or has a bad header')
  return readChunk(file, position, to, size)
}

/**
 * Visits the batches between two positions, with the next read always under way, and gives the event loop a turn
 * every `SLICE_MS`. Throws `DATA_DAMAGED` at the first bad batch. Returns false if `visit` stopped it.
 */
export async function scanBatches(file: ScannedFile, scan: Scan): Promise<boolean> {
  const readAhead = (position: number): Promise<Chunk> | undefined => {
    if (position >= scan.to) return undefined
    const chunk = readChunk(file, position, scan.to)
    chunk.catch(() => {}) // It is awaited later.
    return chunk
  }
  let position = scan.from
  let endOffset = 0
  let ahead = readAhead(position)
  try {
    while (ahead) {
      const { buffer, view, end } = await ahead
      ahead = readAhead(position + end)
      let sliceEndMs = 0
      let goesOn = true
      for (let at = 0; at < end && goesOn; ) {
        if (performance.now() >= sliceEndMs) {
          if (at > 0) await (scan.rest ?? setImmediate)()
          scan.signal?.throwIfAborted()
          sliceEndMs = performance.now() + SLICE_MS
        }
        if (scan.verify) {
          if (!hasValidCrc(view, at)) throw damagedBatch(file, position, 'fails its CRC')
          if (baseOffset(view, at) < endOffset) throw damagedBatch(file, position, 'has an offset out of order')
          endOffset = nextOffset(view, at)
        }
        const loading = scan.opensBatches && prepareCompression(compressionOf(view, at))
        if (loading) await loading
        const outcome = scan.visit(buffer, view, at)
        goesOn = outcome === true || (await outcome) !== false
        const size = batchSize(view, at)
        at += size
        position += size
      }
      scan.beforeReuse?.()
      file.buffers.give(buffer)
      if (!goesOn) return false
    }
    return true
  } catch (error) {
    if (!isKeyfoldError(error, 'CORRUPT_BATCH')) throw error
    throw damagedFile(file.path, `the records of the batch at byte ${position} can't be read`, error)
  } finally {
    await ahead?.then(
      ({ buffer }) => file.buffers.give(buffer),
      () => {},
    )
  }
}
