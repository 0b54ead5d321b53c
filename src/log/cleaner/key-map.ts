import { Attribute, attributes, baseOffset, nextOffset, recordCount } from '../../protocol/batch.js'
import { RecordCursor, RecordGroup } from '../../protocol/records.js'
import type { BufferPool } from '../disk/buffer-pool.js'
import { MAX_OFFSETS_PER_PASS } from '../limits.js'
import { KeyTable } from './key-table.js'

interface KeyMapOptions {
  from: number
  to: number
  logBytes: number
  memoryBytes: number
  buffers: BufferPool
  /** What to wait for between slices of long work. */
  rest(): Promise<unknown>
}

function bitCount(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555)
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333)
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24
}

/** The bits from `from` up to `to` that are set. */
function countBits(bits: Int32Array, from: number, to: number): number {
  let count = 0
  for (let at = from; at < to; at = (at | 31) + 1) {
    const word = bits[at >> 5] >>> (at & 31)
    count += bitCount(to - at < 32 ? word & ~(-1 << (to - at)) : word)
  }
  return count
}

/**
 * The keys of a run of dirty batches, and which of its offsets hold a key's latest record. The bitmap lets the rewrite
 * judge a dirty record without its key, and a whole batch without opening it.
 */
export class CleanerOffsetMap {
  readonly keys: KeyTable
  readonly startOffset: number
  /** The map covers whole batches, up to here. */
  endOffset: number
  /** One bit per offset from `startOffset`. */
  readonly latest: Int32Array
  readonly #tombstones: Int32Array
  readonly #options: KeyMapOptions
  readonly #cursor = new RecordCursor()
  readonly #group = new RecordGroup()

  constructor(options: KeyMapOptions) {
    const words = Math.ceil(Math.min(options.to - options.from, MAX_OFFSETS_PER_PASS) / 32)
    this.keys = new KeyTable(options.buffers)
    this.startOffset = this.endOffset = options.from
    this.latest = new Int32Array(words)
    this.#tombstones = new Int32Array(words)
    this.#options = options
  }

  /** Takes in the next batch, or returns false if it is full. It always takes one, so every pass advances. */
  add(buffer: Buffer, view: DataView, at: number, isAborted: boolean): boolean | Promise<void> {
    if (baseOffset(view, at) < this.startOffset) return true
    if (nextOffset(view, at) - this.startOffset > 32 * this.latest.length) return false
    const covered = this.endOffset - this.startOffset
    if (covered === 0) return this.#reserve(recordCount(view, at)).then(() => this.#take(buffer, view, at, isAborted))
    const hasRoom =
      this.keys.bytes + covered / 4 <= this.#options.memoryBytes &&
      this.keys.hasRoomFor(this.#group.count + recordCount(view, at))
    if (hasRoom) this.#take(buffer, view, at, isAborted)
    return hasRoom
  }

  /** Small uncompressed batches are gathered into one group. Call this before their bytes go. */
  flush(): void {
    const { latest, startOffset } = this
    const { count, offset, keyLength, valueLength } = this.#group
    const tombstones = this.#tombstones
    const replaced = this.keys.setAll(this.#group, startOffset)
    for (let i = 0; i < count; i++) {
      if (keyLength[i] < 0) continue
      const bit = (offset[i] - startOffset) | 0
      // Without branches, which would often be guessed wrong. A new key clears its own bit, before that is set.
      const cleared = replaced[i] + ((replaced[i] >> 31) & (bit + 1))
      tombstones[bit >> 5] |= (valueLength[i] >>> 31) << bit
      latest[cleared >> 5] &= ~(1 << cleared)
      latest[bit >> 5] |= 1 << bit
    }
    this.#group.count = 0
  }

  countLatest(from: number, to: number): number {
    return countBits(this.latest, from - this.startOffset, to - this.startOffset)
  }

  countTombstones(from: number, to: number): number {
    return countBits(this.#tombstones, from - this.startOffset, to - this.startOffset)
  }

  async #reserve(firstBatchKeys: number): Promise<void> {
    const { from, to, logBytes, memoryBytes, rest } = this.#options
    const keys = Math.min(to - from, KeyTable.keysWithin(memoryBytes / 8))
    // Only keys that compress very well, or a huge last batch, outgrow this. They are then copied.
    const expectedBytes = Math.ceil(Math.min(16 * logBytes, 1.125 * memoryBytes))
    for (const _ of this.keys.reserve(Math.max(keys, firstBatchKeys), expectedBytes)) await rest()
  }

  #take(buffer: Buffer, view: DataView, at: number, isAborted: boolean): void {
    this.endOffset = nextOffset(view, at)
    if (isAborted || attributes(view, at) & Attribute.control) return
    const cursor = this.#cursor
    cursor.open(buffer, view, at)
    while (cursor.remaining > 0) {
      if (!cursor.fits(this.#group)) this.flush()
      cursor.append(this.#group, 0)
    }
    if (attributes(view, at) & Attribute.compression) this.flush()
  }
}
