import { deferred } from '../../base/async.js'
import { BatchBuilder, type BatchHeader } from '../../protocol/batch-builder.js'
import { COMPRESS_ASIDE, type Compression } from '../../protocol/compression.js'
import { RecordCursor, RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'
import { BULK_BATCH_BYTES } from '../limits.js'

export type OffsetFinder = (index: number) => number | Promise<number>

/**
 * The memory of acknowledged batches. New memory costs a page fault for every 4 KiB, and drives full garbage
 * collections. It is held weakly, so that a writer that rests keeps none.
 */
let spares: WeakRef<Buffer[]> | undefined

function memoryFor(capacity: number): Buffer | number {
  if (capacity < BULK_BATCH_BYTES) return capacity
  const spare = spares?.deref()?.pop()
  // With headroom, so that it fits the next batch of about this size too.
  return spare && spare.length >= capacity && spare.length <= 8 * capacity ? spare : capacity + (capacity >> 2)
}

function keepForReuse(memory: Buffer): void {
  if (memory.length >= BULK_BATCH_BYTES && !spares?.deref()?.push(memory)) spares = new WeakRef([memory])
}

/** Records on their way to one partition. They share one promise, so that bulk writers pay for none per record. */
export class PendingBatch {
  readonly builder: BatchBuilder
  readonly createdAt: number
  /** Being compressed, or sent at least once, and so closed to further records. */
  isSealed = false
  /** An attempt ended without saying whether the broker wrote it. */
  mayBeWritten = false
  isCompressing = false
  #compressed: Buffer | undefined
  readonly #outcome = deferred<OffsetFinder>()
  readonly written = this.#outcome.promise

  constructor(capacity: number, createdAt: number = performance.now()) {
    this.builder = new BatchBuilder(memoryFor(capacity))
    this.createdAt = createdAt
  }

  /** Resolves when the record at `index` is acknowledged. */
  offsetOf(index: number): Promise<number> {
    return this.written.then((find) => find(index))
  }

  /** Starts to compress a large batch on another thread, unless it is sealed. */
  compressAside(compression: Compression, onDone: () => void): void {
    const compress = COMPRESS_ASIDE[compression]
    if (!compress || this.isSealed || this.builder.size < BULK_BATCH_BYTES) return
    this.isSealed = this.isCompressing = true
    const finish = (compressed?: Buffer): void => {
      this.#compressed = compressed
      this.isCompressing = false
      onDone()
    }
    // After a failure, `encode` compresses it.
    compress(this.builder.records).then(finish, () => finish())
  }

  encode(header: BatchHeader): Buffer {
    this.isSealed = true
    return this.builder.finish({ ...header, compressed: this.#compressed })
  }

  /** After this, the builder's bytes are another batch's. */
  acknowledge(baseOffset: number): void {
    keepForReuse(this.builder.memory)
    this.#outcome.resolve((index) => baseOffset + index)
  }

  fail(error: unknown): void {
    this.#outcome.reject(error)
  }

  /** Two batches that take this one's place, for a broker that refuses it whole. */
  split(): PendingBatch[] {
    const half = this.builder.count >> 1
    const halves = [0, 1].map(() => new PendingBatch(this.builder.size >> 1, this.createdAt))
    const plain = this.builder.finish()
    const cursor = new RecordCursor()
    const group = new RecordGroup()
    cursor.open(plain, viewOf(plain), 0)
    while (cursor.next(group)) {
      for (let i = 0; i < group.count; i++) halves[group.offset[i] < half ? 0 : 1].builder.appendFrom(group, i)
    }
    for (const batch of halves) batch.isSealed = true
    this.#outcome.resolve((index) => (index < half ? halves[0].offsetOf(index) : halves[1].offsetOf(index - half)))
    return halves
  }
}
