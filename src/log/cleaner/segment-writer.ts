import { batchSize } from '../../protocol/batch.js'
import { viewOf } from '../../protocol/wire.js'
import { type Disk, writeFully } from '../disk/disk.js'
import type { OpenFile } from '../disk/file-system.js'
import { CLEANER_WRITE_BYTES, CLEANER_WRITES_IN_FLIGHT } from '../limits.js'
import type { Segment } from '../segment/segment.js'

/** Collects the cleaner's batches in a buffer, and writes and syncs full ones while the next fills. */
export class SegmentWriter {
  readonly segment: Segment
  /** The next batch goes at `at`. `reserve` may change all three. */
  buffer: Buffer = Buffer.alloc(0)
  view = viewOf(this.buffer)
  at = 0
  readonly #disk: Disk
  readonly #bufferBytes: number
  #file: OpenFile | undefined
  #sentBytes = 0
  /** Oldest first. Each follows the one before, and fails if that one does. */
  readonly #writes: Promise<void>[] = []

  constructor(disk: Disk, segment: Segment, expectedBytes: number) {
    this.#disk = disk
    this.segment = segment
    this.#bufferBytes = Math.min(expectedBytes, CLEANER_WRITE_BYTES)
  }

  reserve(bytes: number): void {
    if (this.at + bytes <= this.buffer.length) return
    this.#send()
    this.buffer = this.#disk.buffers.take(Math.max(bytes, this.#bufferBytes))
    this.view = viewOf(this.buffer)
  }

  /** Keeps the batch that has been put at `at`. */
  commit(): void {
    this.segment.add(this.view, this.at)
    this.at += batchSize(this.view, this.at)
  }

  copy(source: Buffer, start = 0, size = source.length): void {
    this.reserve(size)
    source.copy(this.buffer, this.at, start, start + size)
    this.commit()
  }

  /** Something to wait for, if the disk has fallen behind. */
  backlog(): Promise<void> | undefined {
    return this.#writes.length > CLEANER_WRITES_IN_FLIGHT ? this.#writes.shift() : undefined
  }

  /** Makes the file's bytes durable. A segment that stayed empty has no file. */
  async finish(): Promise<void> {
    this.#send()
    await this.#writes.at(-1)
    await this.#file?.close()
  }

  /** What this can't remove, the next start does. */
  async discard(): Promise<void> {
    await Promise.allSettled(this.#writes)
    await Promise.allSettled([this.#file?.close()])
    await Promise.allSettled([this.#disk.fs.remove(this.segment.path)])
  }

  #send(): void {
    if (this.at === 0) return
    const write = this.#write(this.#writes.at(-1), this.buffer, this.at, this.#sentBytes)
    write.catch(() => {}) // It is awaited later.
    this.#writes.push(write)
    this.#sentBytes += this.at
    this.at = 0
  }

  async #write(previous: Promise<void> | undefined, buffer: Buffer, length: number, position: number): Promise<void> {
    await previous
    this.#file ??= await this.#disk.fs.open(this.segment.path, 'w+')
    await writeFully(this.#file, [buffer.subarray(0, length)], position)
    this.#disk.buffers.give(buffer)
    await this.#file.datasync()
  }
}
