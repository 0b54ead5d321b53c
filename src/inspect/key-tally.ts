import { Pacer } from '../base/async.js'
import { copyBytes } from '../base/copy-bytes.js'
import { type KeyColumns, KeyIndex } from '../keys/key-index.js'
import { viewOf } from '../protocol/wire.js'
import type { Copy } from '../table/copies.js'
import { type CountedKey, HeavyHitters } from './heavy-hitters.js'
import { HOT_KEYS, KEY_BUDGET_BYTES, KEY_LIST_BYTES } from './limits.js'
import { kindIn, ValueKind } from './value-kind.js'

/** An entry's value is one of these for each partition that has the key: its last record there, and their number. */
const OFFSET_LOW = 0
const OFFSET_HIGH = 4
const PARTITION = 6
const TIMESTAMP = 8
const RECORDS = 16
const NOTE = 20
const COPY_BYTES = 24

/** The index's header and slots, and padding. */
const ENTRY_OVERHEAD_BYTES = 44
const SLACK = 1.125
const MAX_COUNT = 2 ** 32 - 1
const TWO_32 = 2 ** 32
const SOME_VALUE = Buffer.alloc(0)

export interface TallyColumns extends KeyColumns {
  readonly offset: Float64Array
  readonly timestamp: Float64Array
}

/** Values are not kept: `value` only tells a tombstone from the rest. */
export interface TalliedCopy extends Copy {
  note: number
}

/** Records of one partition that a later one has replaced. */
export class Replacements {
  /** The first record that replaced another. */
  first: { key: Buffer; offset: number } | undefined
  /** The earliest timestamp of a replaced record, and of a replacing one. */
  oldestMs = Number.POSITIVE_INFINITY
  sinceMs = Number.POSITIVE_INFINITY
}

/**
 * Each key's last record and number of records, by partition, in bounded memory. Past its budget it keeps only the keys
 * whose hash ends in ever more zeros, so that it still has the whole history of each key that it holds. The others go
 * to a sketch that finds the hot ones. Like `KeyIndex` it is a cursor: the accessors speak of the current key.
 */
export class KeyTally {
  /** One key in this many is held. */
  scale = 1
  readonly index = new KeyIndex()
  readonly #budgetBytes: number
  readonly #replacements: Replacements[] = []
  #bytes = 0
  #sketch: HeavyHitters | undefined

  constructor(budgetBytes: number = KEY_BUDGET_BYTES) {
    this.#budgetBytes = budgetBytes
  }

  /** When this turns true, await `thin`. */
  get isFull(): boolean {
    return this.#bytes > this.#budgetBytes
  }

  /** Null keys are passed over. Returns the keys' hashes, good until the next call. */
  add(records: TallyColumns, notes: Int32Array, partition: number): Int32Array {
    const { count, view, keyStart, keyLength, offset, timestamp } = records
    const hashes = this.index.hashAll(records)
    const replacements = this.replacementsIn(partition)
    for (let i = 0; i < count; i++) {
      if (keyLength[i] < 0) continue
      const at = this.#place(hashes[i], view, keyStart[i], keyLength[i], partition)
      if (at >= 0) this.#write(at, offset[i], timestamp[i], notes[i], replacements)
    }
    return hashes
  }

  addOne(key: Buffer, partition: number, offset: number, timestamp: number, note: number): void {
    const view = viewOf(key)
    const at = this.#place(this.index.hash(view, 0, key.length), view, 0, key.length, partition)
    if (at >= 0) this.#write(at, offset, timestamp, note, this.replacementsIn(partition))
  }

  replacementsIn(partition: number): Replacements {
    this.#replacements[partition] ??= new Replacements()
    return this.#replacements[partition]
  }

  /** Halves the sample until it fits. */
  async thin(signal?: AbortSignal): Promise<void> {
    const { index } = this
    this.#sketch ??= new HeavyHitters()
    const sketch = this.#sketch
    while (this.isFull && this.scale < 2 ** 30) {
      this.scale *= 2
      await this.forEach(() => {
        const { view, keyStart, keyLength } = index
        const hash = index.hash(view, keyStart, keyLength)
        if ((hash & (this.scale - 1)) === 0) return
        sketch.add(hash, view, keyStart, keyLength, this.partition(0), this.records)
        this.#bytes -= ENTRY_OVERHEAD_BYTES + keyLength + index.valueLength
        index.remove()
      }, signal)
    }
  }

  /** Gives back memory that entries have left as they grew or went. Call it now and then, between additions. */
  tidy(): void {
    // Until then new keys reuse what thinning has freed, and moving the rest would only raise the peak.
    if (this.index.bytes > this.#budgetBytes * SLACK) this.index.tidy()
  }

  /** Points at each key that is held, in an order that has nothing to do with the keys. It lets the event loop turn. */
  async forEach(visit: () => void, signal?: AbortSignal): Promise<void> {
    const pacer = new Pacer()
    for (let cursor = this.index.scan(0, visit); cursor !== 0; cursor = this.index.scan(cursor, visit)) {
      if (!pacer.due) continue
      await pacer.rest()
      signal?.throwIfAborted()
    }
  }

  seek(key: Buffer): boolean {
    const view = viewOf(key)
    return this.index.seek(this.index.hash(view, 0, key.length), view, 0, key.length)
  }

  /** The hottest of `held`, which are keys of the sample, and of the keys outside it. The hottest first. */
  hottest(held: readonly CountedKey[]): CountedKey[] {
    const sorted = [...held, ...(this.#sketch?.list() ?? [])].sort(
      (a, b) => b.records - a.records || a.key.compare(b.key),
    )
    let bytes = 0
    const fits = ({ key }: CountedKey): boolean => {
      bytes += key.length
      return bytes - key.length < KEY_LIST_BYTES
    }
    return sorted
      .slice(0, HOT_KEYS)
      .filter(fits)
      .map((hot) => ({ ...hot, key: Buffer.from(hot.key) }))
  }

  /** The number of partitions that have the key. The accessors below take one of them. */
  get copyCount(): number {
    return this.index.valueLength / COPY_BYTES
  }

  get records(): number {
    let records = 0
    for (let copy = this.copyCount - 1; copy >= 0; copy--) {
      records += this.index.view.getUint32(this.#at(copy) + RECORDS, true)
    }
    return records
  }

  partition(copy: number): number {
    return this.index.view.getUint16(this.#at(copy) + PARTITION, true)
  }

  offset(copy: number): number {
    const { view } = this.index
    const at = this.#at(copy)
    return view.getUint16(at + OFFSET_HIGH, true) * TWO_32 + view.getUint32(at + OFFSET_LOW, true)
  }

  timestamp(copy: number): number {
    return this.index.view.getFloat64(this.#at(copy) + TIMESTAMP, true)
  }

  note(copy: number): number {
    return this.index.view.getInt32(this.#at(copy) + NOTE, true)
  }

  /** Their key is a view, good until the tally changes. */
  copies(): TalliedCopy[] {
    const key = this.index.key()
    const copies: TalliedCopy[] = []
    for (let copy = 0; copy < this.copyCount; copy++) {
      const note = this.note(copy)
      const value = kindIn(note) === ValueKind.Tombstone ? null : SOME_VALUE
      const partition = this.partition(copy)
      copies.push({ key, value, partition, offset: this.offset(copy), timestamp: this.timestamp(copy), note })
    }
    return copies
  }

  #at(copy: number): number {
    return this.index.valueStart + copy * COPY_BYTES
  }

  /** Where the key's copy for that partition is, in `index.view`. -1 for a key outside the sample. */
  #place(hash: number, view: DataView, start: number, length: number, partition: number): number {
    const { index } = this
    if ((hash & (this.scale - 1)) !== 0) {
      this.#sketch?.add(hash, view, start, length, partition, 1)
      return -1
    }
    if (!index.seek(hash, view, start, length)) {
      index.insert(view, start, length, COPY_BYTES)
      this.#bytes += ENTRY_OVERHEAD_BYTES + length
      return this.#beginCopy(index.keyStart + length, partition)
    }
    const first = index.keyStart + length
    if (index.view.getUint16(first + PARTITION, true) === partition) return first
    const { view: page, valueLength } = index
    for (let at = first + COPY_BYTES; at < first + valueLength; at += COPY_BYTES) {
      if (page.getUint16(at + PARTITION, true) === partition) return at
    }
    // Freeing a block overwrites only its header, so the old copies can still be read.
    index.resizeValue(valueLength + COPY_BYTES)
    copyBytes(page, first, index.view, index.valueStart, valueLength)
    return this.#beginCopy(index.valueStart + valueLength, partition)
  }

  #beginCopy(at: number, partition: number): number {
    this.#bytes += COPY_BYTES
    this.index.view.setUint16(at + PARTITION, partition, true)
    this.index.view.setUint32(at + RECORDS, 0, true)
    return at
  }

  #write(at: number, offset: number, timestamp: number, note: number, replacements: Replacements): void {
    const { view } = this.index
    const records = view.getUint32(at + RECORDS, true)
    if (records > 0) {
      const replacedMs = view.getFloat64(at + TIMESTAMP, true)
      replacements.first ??= { key: Buffer.from(this.index.key()), offset }
      // A record without a timestamp has -1.
      if (replacedMs < replacements.oldestMs && replacedMs >= 0) replacements.oldestMs = replacedMs
      if (timestamp < replacements.sinceMs && timestamp >= 0) replacements.sinceMs = timestamp
    }
    view.setUint32(at + OFFSET_LOW, offset >>> 0, true)
    view.setUint16(at + OFFSET_HIGH, (offset / TWO_32) | 0, true)
    view.setFloat64(at + TIMESTAMP, timestamp, true)
    view.setUint32(at + RECORDS, Math.min(records + 1, MAX_COUNT), true)
    view.setInt32(at + NOTE, note, true)
  }
}
