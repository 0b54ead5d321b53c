import { type Pace, Pacer, paced } from '../../base/async.js'
import * as entry from '../../keys/entry.js'
import type { KeyColumns, KeyIndex } from '../../keys/key-index.js'
import { viewOf } from '../../protocol/wire.js'
import type { Copy } from '../../table/copies.js'
import * as encoded from '../../table/encoded-copy.js'
import { LastRecords } from '../../table/last-records.js'
import { HOT_KEYS, KEY_BUDGET_BYTES, KEY_LIST_BYTES } from '../limits.js'
import { type CountedKey, HeavyHitters } from './heavy-hitters.js'
import { kindIn, ValueKind } from './value-kind.js'

/** A last record's payload. Only the one in front has the key's number of records. */
const RECORDS = 0
const NOTE = 4
const PAYLOAD_BYTES = 8

/** The index's header and slots, and padding. */
const ENTRY_OVERHEAD_BYTES = 44
const SLACK = 1.125
const MAX_COUNT = 2 ** 32 - 1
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
 * Each key's number of records and last record by partition, in bounded memory. Past its budget it keeps only the keys
 * whose hash ends in ever more zeros, so that it still has the whole history of each key that it holds. The others go
 * to a sketch that finds the hot ones. Like `KeyIndex` it is a cursor: the accessors speak of the current key.
 */
export class KeyTally {
  /** One key in this many is held. */
  scale = 1
  readonly #last = new LastRecords()
  /** Its fields are those of the record in front: the last one added, or the one that `turnTo` chose. */
  readonly index: KeyIndex = this.#last.index
  readonly #budgetBytes: number
  readonly #pace: Pace
  readonly #replacements: Replacements[] = []
  readonly #one = {
    count: 1,
    view: viewOf(SOME_VALUE),
    keyStart: new Int32Array(1),
    keyLength: new Int32Array(1),
    offset: new Float64Array(1),
    timestamp: new Float64Array(1),
    notes: new Int32Array(1),
  }
  #bytes = 0
  #sketch: HeavyHitters | undefined

  constructor(budgetBytes: number = KEY_BUDGET_BYTES, pace: Pace = new Pacer()) {
    this.#pace = pace
    this.#budgetBytes = budgetBytes
  }

  /** When this turns true, await `settle`. */
  get isFull(): boolean {
    return this.#bytes > this.#budgetBytes
  }

  /** Null keys are passed over. Returns the keys' hashes, good until the next call. */
  add(columns: TallyColumns, notes: Int32Array, partition: number): Int32Array {
    const { index } = this
    const { count, view, keyStart, keyLength, offset, timestamp } = columns
    const hashes = index.hashAll(columns)
    const replacements = this.replacementsIn(partition)
    for (let i = 0; i < count; i++) {
      const length = keyLength[i]
      if (length < 0) continue
      if ((hashes[i] & (this.scale - 1)) !== 0) {
        this.#sketch?.add(hashes[i], view, keyStart[i], length, partition, 1)
        continue
      }
      let replaces = index.seek(hashes[i], view, keyStart[i], length)
      if (!replaces) this.#insert(view, keyStart[i], length, partition)
      else if (index.partition !== partition) replaces = this.turnTo(partition)
      // On the page itself: the index's accessors would put each offset and timestamp on the heap.
      const page = index.view
      const header = index.keyStart - entry.HEADER_BYTES
      const at = index.keyStart + length
      if (replaces) {
        const replacedMs = page.getFloat64(header + entry.TIMESTAMP, true)
        replacements.first ??= { key: Buffer.from(index.key()), offset: offset[i] }
        // A record without a timestamp has -1.
        if (replacedMs < replacements.oldestMs && replacedMs >= 0) replacements.oldestMs = replacedMs
        if (timestamp[i] < replacements.sinceMs && timestamp[i] >= 0) replacements.sinceMs = timestamp[i]
      }
      entry.writeOffset(page, header, offset[i])
      page.setFloat64(header + entry.TIMESTAMP, timestamp[i], true)
      const records = page.getUint32(at + RECORDS, true)
      if (records < MAX_COUNT) page.setUint32(at + RECORDS, records + 1, true)
      page.setInt32(at + NOTE, notes[i], true)
    }
    return hashes
  }

  addOne(key: Buffer, partition: number, offset: number, timestamp: number, note: number): void {
    const one = this.#one
    one.view = viewOf(key)
    one.keyLength[0] = key.length
    one.offset[0] = offset
    one.timestamp[0] = timestamp
    one.notes[0] = note
    this.add(one, one.notes, partition)
  }

  replacementsIn(partition: number): Replacements {
    this.#replacements[partition] ??= new Replacements()
    return this.#replacements[partition]
  }

  /** Halves the sample until it fits, and gives back memory that entries have left. Call it between additions. */
  async settle(signal?: AbortSignal): Promise<void> {
    const { index } = this
    while (this.isFull && this.scale < 2 ** 30) {
      this.#sketch ??= new HeavyHitters()
      this.scale *= 2
      await this.forEach(() => {
        const { view, keyStart, keyLength } = index
        const hash = index.hash(view, keyStart, keyLength)
        if ((hash & (this.scale - 1)) === 0) return
        this.#sketch?.add(hash, view, keyStart, keyLength, index.partition, this.records)
        this.#bytes -= ENTRY_OVERHEAD_BYTES + keyLength + index.valueLength
        index.remove()
      }, signal)
    }
    // Until then new keys reuse what thinning has freed, and moving the rest would only raise the peak.
    if (index.bytes > this.#budgetBytes * SLACK) index.tidy()
  }

  /** Points at each key that is held, in an order that has nothing to do with the keys. It lets the event loop turn. */
  forEach(visit: () => void, signal?: AbortSignal): Promise<void> {
    return paced(this.index.scan(visit), () => signal?.throwIfAborted(), this.#pace)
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

  get isSplit(): boolean {
    return this.#last.isSplit
  }

  get records(): number {
    return this.index.view.getUint32(this.index.valueStart + RECORDS, true)
  }

  /** Of the record in front. */
  get note(): number {
    return this.index.view.getInt32(this.index.valueStart + NOTE, true)
  }

  /** One for each partition that has the key. Their key is a view, good until the tally changes. */
  copies(): TalliedCopy[] {
    const key = this.index.key()
    const { view, length } = this.#last.listAll()
    const copies: TalliedCopy[] = []
    for (let at = 0; at < length; at = encoded.end(view, at)) {
      const note = view.getInt32(at + encoded.KEY + NOTE, true)
      const value = kindIn(note) === ValueKind.Tombstone ? null : SOME_VALUE
      const partition = encoded.partition(view, at)
      copies.push({
        key,
        value,
        partition,
        offset: encoded.offset(view, at),
        timestamp: encoded.timestamp(view, at),
        note,
      })
    }
    return copies
  }

  /** Brings the key's record in another partition to the front. False if it had none there. */
  turnTo(partition: number): boolean {
    const { index, records } = this
    this.#bytes -= index.valueLength
    const isHeld = this.#last.turnTo(partition, PAYLOAD_BYTES)
    this.#bytes += index.valueLength
    index.view.setUint32(index.valueStart + RECORDS, records, true)
    return isHeld
  }

  #insert(view: DataView, start: number, length: number, partition: number): void {
    const { index } = this
    index.insert(view, start, length, PAYLOAD_BYTES)
    index.partition = partition
    index.view.setUint32(index.keyStart + length + RECORDS, 0, true)
    this.#bytes += ENTRY_OVERHEAD_BYTES + length + PAYLOAD_BYTES
  }
}
