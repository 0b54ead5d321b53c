import { copyBytes } from '../../base/copy-bytes.js'
import { hashBytes, sameBytes } from '../../keys/bytes.js'
import { GROUP_SIZE, type RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'
import type { BufferPool } from '../disk/buffer-pool.js'
import { hasTag, KEY, NUMBER, positionOf, slotOf } from './key-slot.js'

/** Of the 1 GiB that slots can address, the rest is for the keys of one more batch, however large. */
const FULL_AT_BYTES = 2 ** 29

const MIN_SLOTS = 256
const MAX_LOAD = 0.75
const SLOTS_PER_SLICE = 32 * 1024

/**
 * A number for each key, with keys compared whole. A clean spends most of its time waiting for this memory. Unlike a
 * `KeyIndex` it never deletes or rehashes, so it takes half as much, in one piece, which lets more loads overlap.
 */
export class KeyTable {
  size = 0
  readonly #pool: BufferPool
  readonly #borrowed: Buffer[] = []
  #slots: Int32Array = new Int32Array(0)
  #entries: Buffer = Buffer.alloc(0)
  #view = viewOf(this.#entries)
  /** No entry starts at 0. */
  #end = KEY
  /** Random, so that no set of keys is slow in every process. */
  readonly #seed = (Math.random() * 2 ** 32) | 0
  readonly #hashes = new Int32Array(GROUP_SIZE)
  readonly #numbers = new Int32Array(GROUP_SIZE)
  readonly #likelySlots = new Int32Array(GROUP_SIZE)

  constructor(pool: BufferPool) {
    this.#pool = pool
  }

  /** The most keys whose slots fit in `bytes`. */
  static keysWithin(bytes: number): number {
    return MAX_LOAD * 2 ** Math.floor(Math.log2(bytes / 4))
  }

  /** Memory in use. The rest is address space only. */
  get bytes(): number {
    return this.#slots.byteLength + this.#end
  }

  hasRoomFor(keys: number): boolean {
    return this.size + keys <= MAX_LOAD * this.#slots.length && this.#end < FULL_AT_BYTES
  }

  /** Gives a new table room for `keys`. It pauses often, since fresh memory is slow to clear. */
  *reserve(keys: number, expectedBytes: number): Generator<void> {
    const count = Math.max(MIN_SLOTS, 2 ** Math.ceil(Math.log2(keys / MAX_LOAD)))
    const { buffer, byteOffset } = this.#borrow(4 * count)
    this.#slots = new Int32Array(buffer, byteOffset, count)
    this.#moveEntries(Math.max(Math.min(expectedBytes, FULL_AT_BYTES), KEY))
    for (let from = 0; from < count; from += SLOTS_PER_SLICE) {
      if (from > 0) yield
      this.#slots.fill(0, from, from + SLOTS_PER_SLICE)
    }
  }

  /** The number of each record's key, or -1. The result is reused by the next call. */
  getAll(group: RecordGroup): Int32Array {
    const { count, view, keyStart, keyLength } = group
    this.#prefetch(group)
    for (let i = 0; i < count; i++) {
      const slot = this.#slots[this.#seek(this.#hashes[i], view, keyStart[i], keyLength[i])]
      this.#numbers[i] = slot === 0 ? -1 : this.#view.getInt32(positionOf(slot) + NUMBER, true)
    }
    return this.#numbers
  }

  /** Gives each record's key, if it has one, the record's offset less `base`. Returns what `getAll` would have. */
  setAll(group: RecordGroup, base: number): Int32Array {
    const { count, view, keyStart, keyLength, offset } = group
    const slots = this.#slots
    const hashes = this.#hashes
    const numbers = this.#numbers
    this.#prefetch(group)
    for (let i = 0; i < count; i++) {
      numbers[i] = -1
      if (keyLength[i] < 0) continue
      const index = this.#seek(hashes[i], view, keyStart[i], keyLength[i])
      const slot = slots[index]
      const at = slot === 0 ? this.#add(view, keyStart[i], keyLength[i]) : positionOf(slot)
      if (slot === 0) slots[index] = slotOf(hashes[i], at)
      else numbers[i] = this.#view.getInt32(at + NUMBER, true)
      this.#view.setInt32(at + NUMBER, offset[i] - base, true)
    }
    return numbers
  }

  /** The table is of no use afterwards. */
  release(): void {
    for (const buffer of this.#borrowed.splice(0)) this.#pool.give(buffer)
  }

  /** Hashes the keys, and loads what seeking them will need. The shorter a loop, the more of its cache misses overlap. */
  #prefetch({ count, view, keyStart, keyLength }: RecordGroup): void {
    const slots = this.#slots
    const entries = this.#entries
    const hashes = this.#hashes
    const likely = this.#likelySlots
    const seed = this.#seed
    const mask = slots.length - 1
    const shift = Math.clz32(mask)
    for (let i = 0; i < count; i++) {
      const hash = hashBytes(view, keyStart[i], keyLength[i], seed)
      // The top bits choose the slot. The tag is the lowest, which are poorly mixed by themselves.
      hashes[i] = hash ^ (hash >>> 13)
    }
    for (let i = 0; i < count; i++) likely[i] = slots[hashes[i] >>> shift]
    for (let i = 0; i < count; i++) {
      let slot = likely[i]
      for (let index = hashes[i] >>> shift; slot !== 0 && !hasTag(slot, hashes[i]); ) slot = slots[++index & mask]
      likely[i] = positionOf(slot)
    }
    // An entry may lie across two cache lines. What is loaded is stored, or the compiler would drop the loads.
    const last = entries.length - 1
    for (let i = 0; i < count; i++)
      likely[i] = entries[likely[i]] ^ entries[Math.min(likely[i] + KEY - 1 + keyLength[i], last)]
  }

  /** The index of the key's slot, or of the free one that it would get. */
  #seek(hash: number, view: DataView, start: number, length: number): number {
    const slots = this.#slots
    const entries = this.#view
    const mask = slots.length - 1
    for (let index = hash >>> Math.clz32(mask); ; index = (index + 1) & mask) {
      const slot = slots[index]
      if (slot === 0) return index
      if (!hasTag(slot, hash)) continue
      const at = positionOf(slot)
      if (entries.getInt32(at, true) === length && sameBytes(entries, at + KEY, view, start, length)) return index
    }
  }

  /** Returns the new entry's position. */
  #add(view: DataView, start: number, length: number): number {
    const at = this.#end
    this.#end += (KEY + length + 7) & ~7
    if (this.#end > this.#entries.length) this.#moveEntries(2 * this.#end)
    this.#view.setInt32(at, length, true)
    copyBytes(view, start, this.#view, at + KEY, length)
    this.size++
    return at
  }

  #moveEntries(bytes: number): void {
    const entries = this.#borrow(bytes)
    this.#entries.copy(entries)
    this.#entries = entries
    this.#view = viewOf(entries)
  }

  #borrow(bytes: number): Buffer {
    const buffer = this.#pool.take(bytes)
    this.#borrowed.push(buffer)
    return buffer
  }
}
