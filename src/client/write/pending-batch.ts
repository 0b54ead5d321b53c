import { deferred } from '../../base/async.js'
import { BatchBuilder, type BatchHeader } from '../../protocol/batch-builder.js'
import { RecordCursor, RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'

type OffsetFinder = (index: number) => number | Promise<number>

/** Records on their way to one partition. They share one promise, so that bulk writers pay for none per record. */
export class PendingBatch {
  readonly builder: BatchBuilder
  readonly createdAt: number
  /** Sent at least once, and so closed to further records. */
  isSealed = false
  /** An attempt ended without saying whether the broker wrote it. */
  mayBeWritten = false
  #encoded: { identity: string; bytes: Buffer } | undefined
  readonly #outcome = deferred<OffsetFinder>()

  constructor(capacity: number, createdAt: number = performance.now()) {
    this.builder = new BatchBuilder(capacity)
    this.createdAt = createdAt
  }

  /** Resolves when the record at `index` is acknowledged. */
  offsetOf(index: number): Promise<number> {
    return this.#outcome.promise.then((find) => find(index))
  }

  encode(header: BatchHeader): Buffer {
    this.isSealed = true
    const identity = `${header.producerId}:${header.producerEpoch}:${header.baseSequence}`
    if (this.#encoded?.identity !== identity) this.#encoded = { identity, bytes: this.builder.finish(header) }
    return this.#encoded.bytes
  }

  acknowledge(baseOffset: number): void {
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
