import { copyBytes } from '../base/copy-bytes.js'
import { Arena, blockSize, pageOf, positionOf, READABLE_BYTES } from './arena.js'
import { hashBytes, sameBytes } from './bytes.js'
import {
  FLAG_SHIFT,
  HEADER_BYTES,
  KEY_LENGTH,
  KEY_LENGTH_MASK,
  PARTITION,
  TIMESTAMP,
  TOMBSTONE,
  VALUE_LENGTH,
  writeOffset,
} from './entry.js'
import { EntryCursor } from './entry-cursor.js'
import { pairsFrom, prefault, SLOTS_PER_SLICE, spreadSlots, vacateSlot } from './slots.js'

export const FIRST_SLOT_BITS = 8
const MAX_LOAD = 0.75
/** A little earlier, so that whoever can pause has the chance to `grow` it in slices. */
const CROWDED_LOAD = 0.74
const SLOTS_PER_SCAN = 512
const TWO_32 = 2 ** 32

/** The keys of a `RecordGroup`. A negative length is a null key. */
export interface KeyColumns {
  readonly count: number
  readonly view: DataView
  readonly keyStart: Int32Array
  readonly keyLength: Int32Array
}

interface RecordColumns extends KeyColumns {
  readonly valueStart: Int32Array
  readonly valueLength: Int32Array
  readonly offset: Float64Array
  readonly timestamp: Float64Array
}

/** What `putAll` does with a record that has no value, and how many entries are flagged as `TOMBSTONE`. */
interface TombstoneCount {
  readonly keepsTombstones: boolean
  deadKeys: number
}

/**
 * A hash table from key bytes to value bytes, a partition, an offset and a timestamp, all off the JavaScript heap.
 * Keys are compared whole. It works as a cursor: `seek` points it at a key, and the accessors then speak of that key.
 *
 * ```ts
 * const hashes = index.hashAll(group)
 * for (let i = 0; i < group.count; i++) {
 *   if (!index.seek(hashes[i], group.view, group.keyStart[i], group.keyLength[i])) {
 *     index.insert(group.view, group.keyStart[i], group.keyLength[i], 0)
 *   }
 *   index.offset = group.offset[i]
 * }
 * ```
 */
export class KeyIndex extends EntryCursor {
  size = 0
  #slot = 0
  #hash = 0
  #slots: Int32Array<ArrayBuffer>
  #shift: number
  /** Small buffers are slices of one pool, so a view of the last key's memory usually serves the next key too. */
  #keyMemory: ArrayBufferLike = new ArrayBuffer(0)
  #keyView = new DataView(this.#keyMemory)
  #hashes = new Int32Array(0)
  #refs = new Int32Array(0)
  /** Takes what is read only to have it cached, or the compiler would drop the loads. */
  #touched = 0
  readonly seed: number

  /** The seed is random, so that no set of keys is slow in every process. */
  constructor(seed: number = (Math.random() * TWO_32) | 0, arena: Arena = new Arena(), slotBits = FIRST_SLOT_BITS) {
    super(arena)
    this.seed = seed
    this.#slots = new Int32Array(2 * 2 ** slotBits)
    this.#shift = 32 - slotBits
  }

  get slots(): Int32Array<ArrayBuffer> {
    return this.#slots
  }

  /** Gives a slot to an entry that is in the arena already. If its key has one, it only points at it, and returns false. */
  link(hash: number, ref: number): boolean {
    const slots = this.#slots
    let slot = (hash >>> this.#shift) << 1
    while (slots[slot + 1] !== 0 && slots[slot] !== hash) slot = (slot + 2) & (slots.length - 1)
    // Only an equal hash is worth the cache miss of a look at the key.
    if (slots[slot + 1] !== 0) {
      this.point(ref)
      slot = this.#slotOf(hash, this.view, this.keyStart, this.keyLength)
      if (slots[slot + 1] !== 0) return false
    }
    slots[slot] = hash
    slots[slot + 1] = ref
    this.size++
    return true
  }

  /** Memory in use. */
  get bytes(): number {
    return this.arena.usedBytes + this.#slots.byteLength
  }

  hash(view: DataView, start: number, length: number): number {
    return hashBytes(view, start, length, this.seed)
  }

  /**
   * Hashes a group's keys, and touches the memory that seeking them will need. These loads don't depend on each other,
   * so the processor waits for their cache misses together rather than in turn. The result is reused by the next call.
   */
  hashAll({ count, view, keyStart, keyLength }: KeyColumns): Int32Array {
    if (this.#hashes.length < count) {
      this.#hashes = new Int32Array(count)
      this.#refs = new Int32Array(count)
    }
    const hashes = this.#hashes
    const slots = this.#slots
    const mask = slots.length - 1
    const shift = this.#shift
    const seed = this.seed
    const refs = this.#refs
    let touched = 0
    for (let i = 0; i < count; i++) hashes[i] = hashBytes(view, keyStart[i], keyLength[i], seed)
    for (let i = 0; i < count; i++) touched ^= slots[(hashes[i] >>> shift) << 1]
    for (let i = 0; i < count; i++) {
      const hash = hashes[i]
      let slot = (hash >>> shift) << 1
      while (slots[slot] !== hash && slots[slot + 1] !== 0) slot = (slot + 2) & mask
      refs[i] = slots[slot + 1]
    }
    this.#touched = touched
    this.#touchEntries(refs, count)
    return hashes
  }

  /**
   * The common cases of a restore, in one loop: stores the records from `from` on and before `to`, of the group that
   * `hashAll` was last given. Stops at the first that has no key, is a tombstone that isn't kept, or whose entry has
   * another partition or other flags than `TOMBSTONE`, and returns its index.
   */
  putAll(records: RecordColumns, from: number, to: number, partition: number, tombstones: TombstoneCount): number {
    const { view, keyStart, keyLength, valueStart, valueLength, offset, timestamp } = records
    if (this.size + to - from > this.capacity) this.#growNow()
    const hashes = this.#hashes
    const slots = this.#slots
    const arena = this.arena
    const pages = arena.views
    for (let i = from; i < to; i++) {
      const keyBytes = keyLength[i]
      const isTombstone = valueLength[i] >>> 31
      if (keyBytes < 0 || (isTombstone && !tombstones.keepsTombstones)) return i
      const valueBytes = valueLength[i] + isTombstone
      const slot = this.#slotOf(hashes[i], view, keyStart[i], keyBytes)
      let ref = slots[slot + 1]
      let page = pages[pageOf(ref)]
      let at = positionOf(ref)
      const flags = page.getInt32(at + KEY_LENGTH, true) >>> FLAG_SHIFT
      const size = blockSize(HEADER_BYTES + keyBytes + valueBytes)
      let heldSize = 0
      if (ref !== 0) {
        if (flags > TOMBSTONE || page.getUint16(at + PARTITION, true) !== partition) return i
        heldSize = blockSize(HEADER_BYTES + keyBytes + page.getInt32(at + VALUE_LENGTH, true))
      }
      if (size !== heldSize) {
        const held = ref
        ref = arena.allocate(size)
        if (held === 0) this.size++
        else arena.free(held, heldSize)
        slots[slot] = hashes[i]
        slots[slot + 1] = ref
        page = pages[pageOf(ref)]
        at = positionOf(ref)
        page.setUint16(at + PARTITION, partition, true)
        copyBytes(view, keyStart[i], page, at + HEADER_BYTES, keyBytes)
      }
      if (isTombstone !== flags) tombstones.deadKeys += isTombstone - flags
      page.setInt32(at + KEY_LENGTH, (isTombstone << FLAG_SHIFT) | keyBytes, true)
      page.setInt32(at + VALUE_LENGTH, valueBytes, true)
      writeOffset(page, at, offset[i])
      page.setFloat64(at + TIMESTAMP, timestamp[i], true)
      copyBytes(view, valueStart[i], page, at + HEADER_BYTES + keyBytes, valueBytes)
    }
    return to
  }

  /** Points at the key's entry. If it has none, returns false and stays ready to `insert` it. */
  seek(hash: number, view: DataView, start: number, length: number): boolean {
    this.#slot = this.#slotOf(hash, view, start, length)
    this.#hash = hash
    const ref = this.#slots[this.#slot + 1]
    if (ref !== 0) this.point(ref)
    return ref !== 0
  }

  /** `seek` for a key whose hash is not at hand. */
  find(view: DataView, start: number, length: number): boolean {
    return this.seek(this.hash(view, start, length), view, start, length)
  }

  /** `find` for the key that another cursor points at. */
  findSame({ view, keyStart, keyLength }: EntryCursor): boolean {
    return this.size > 0 && this.find(view, keyStart, keyLength)
  }

  /** Adds the key that `seek` has just missed, with no flags and room for a value. The caller fills in the rest. */
  insert(view: DataView, start: number, length: number, valueLength: number): void {
    this.#allocate(view, start, length, valueLength, 0)
    this.#slots[this.#slot] = this.#hash
    if (++this.size <= this.capacity) return
    this.#growNow()
    this.#seekEntry(this.#hash, this.ref)
  }

  /** `find` for a key that is a whole buffer. */
  findKey(key: Buffer): boolean {
    const memory = key.buffer
    if (memory !== this.#keyMemory) {
      this.#keyMemory = memory
      this.#keyView = new DataView(memory)
    }
    return this.find(this.#keyView, key.byteOffset, key.length)
  }

  /** Makes room for a value of the key that `findKey` was just given, which it adds if that missed it. */
  allot(key: Buffer, valueLength: number): void {
    if (this.#slots[this.#slot + 1] !== 0) this.resizeValue(valueLength)
    else this.insert(this.#keyView, key.byteOffset, key.length, valueLength)
  }

  /** For an index that serves as a set. False if the key was there already. */
  add(key: Buffer): boolean {
    if (this.findKey(key)) return false
    this.allot(key, 0)
    return true
  }

  /** Makes room for a value of another length. The value's bytes, place and timestamp must be written anew. */
  resizeValue(valueLength: number): void {
    if (valueLength === this.valueLength) return
    const size = this.blockSize()
    if (blockSize(HEADER_BYTES + this.keyLength + valueLength) === size) {
      this.view.setInt32(this.at + VALUE_LENGTH, valueLength, true)
      return
    }
    const old = this.ref
    this.#allocate(this.view, this.keyStart, this.keyLength, valueLength, this.flags)
    this.arena.free(old, size)
  }

  remove(): void {
    this.arena.free(this.ref, this.blockSize())
    this.size--
    vacateSlot(this.#slots, this.#shift, this.#slot)
  }

  /** Whether it will soon have to grow, and is large enough for that to be a noticeable pause. */
  get isCrowded(): boolean {
    const slotCount = this.#slots.length / 2
    return slotCount > 4 * SLOTS_PER_SLICE && this.size > slotCount * CROWDED_LOAD
  }

  /** Doubles the room, with a pause after each slice. Until it ends the index may be read, but not changed. */
  *grow(): Generator<void> {
    const old = this.#slots
    const slots = new Int32Array(2 * old.length)
    yield* prefault(slots)
    for (let from = 0; from < old.length; from += SLOTS_PER_SLICE) {
      spreadSlots(old.subarray(from, from + SLOTS_PER_SLICE), slots, this.#shift - 1)
      yield
    }
    this.#slots = slots
    this.#shift--
  }

  /**
   * Points at each entry and calls `visit`, which may change or remove that entry. It pauses after every few hundred,
   * and the index may change meanwhile: entries go by hash, so a key that stays throughout is visited exactly once.
   */
  *scan(visit: () => void): Generator<void> {
    for (let fromHash = 0; fromHash < TWO_32; yield) fromHash = this.#scanSlice(fromHash, visit)
  }

  #scanSlice(fromHash: number, visit: () => void): number {
    const { hashes, refs } = pairsFrom(this.#slots, this.#shift, fromHash, SLOTS_PER_SCAN)
    const next = ((fromHash >>> this.#shift) + SLOTS_PER_SCAN) * 2 ** this.#shift
    this.#touchEntries(refs, refs.length)
    for (let i = 0; i < refs.length; i++) {
      this.#seekEntry(hashes[i], refs[i])
      visit()
    }
    return next
  }

  /** A `scan` without pauses. */
  forEach(visit: () => void): void {
    for (const _ of this.scan(visit));
  }

  /** Gives back memory that changes have left unused. Call it between changes; it moves the cursor. */
  tidy(): void {
    const arena = this.arena
    // Going several times faster than the changes keeps the waste bounded.
    if (arena.needsEvacuation) arena.evacuate(64 * 1024 + 4 * arena.allocatedBytes, (ref) => this.#move(ref))
    arena.allocatedBytes = 0
  }

  /** After many removals: gives back all that they have left unused, in one long step. It moves the cursor. */
  shrink(): void {
    // Twice, since the first may only finish what `tidy` has begun.
    for (let round = 0; round < 2 && this.arena.needsEvacuation; round++) {
      this.arena.evacuate(Number.POSITIVE_INFINITY, (ref) => this.#move(ref))
    }
  }

  /** The size from which it has to grow. */
  get capacity(): number {
    return (this.#slots.length / 2) * MAX_LOAD
  }

  /** Has the processor load every cache line of these entries, taking each to be of the usual size. */
  #touchEntries(refs: Int32Array, count: number): void {
    const pages = this.arena.views
    const step = (Math.min(this.arena.liveBytes / (this.size + 1), READABLE_BYTES - 1) / 3) | 0
    let touched = 0
    for (let i = 0; i < count; i++) {
      const page = pages[pageOf(refs[i])]
      const at = positionOf(refs[i])
      touched ^= page.getInt8(at) ^ page.getInt8(at + step) ^ page.getInt8(at + 2 * step) ^ page.getInt8(at + 3 * step)
    }
    this.#touched ^= touched
  }

  #hasKey(ref: number, view: DataView, start: number, length: number): boolean {
    const page = this.arena.views[pageOf(ref)]
    const at = positionOf(ref)
    const hasLength = (page.getInt32(at + KEY_LENGTH, true) & KEY_LENGTH_MASK) === length
    return hasLength && sameBytes(page, at + HEADER_BYTES, view, start, length)
  }

  /** The key's slot, or the empty one that it would take. */
  #slotOf(hash: number, view: DataView, start: number, length: number): number {
    const slots = this.#slots
    const mask = slots.length - 1
    let slot = (hash >>> this.#shift) << 1
    while (slots[slot + 1] !== 0 && !(slots[slot] === hash && this.#hasKey(slots[slot + 1], view, start, length))) {
      slot = (slot + 2) & mask
    }
    return slot
  }

  #seekEntry(hash: number, ref: number): void {
    const slots = this.#slots
    let slot = (hash >>> this.#shift) << 1
    while (slots[slot + 1] !== ref) slot = (slot + 2) & (slots.length - 1)
    this.#slot = slot
    this.point(ref)
  }

  /** Gives the current slot a new block that holds the key. */
  #allocate(keyView: DataView, keyStart: number, keyLength: number, valueLength: number, flags: number): void {
    const size = blockSize(HEADER_BYTES + keyLength + valueLength)
    this.point(this.arena.allocate(size))
    this.#slots[this.#slot + 1] = this.ref
    this.view.setInt32(this.at + KEY_LENGTH, (flags << FLAG_SHIFT) | keyLength, true)
    this.view.setInt32(this.at + VALUE_LENGTH, valueLength, true)
    copyBytes(keyView, keyStart, this.view, this.at + HEADER_BYTES, keyLength)
  }

  #move(ref: number): void {
    this.point(ref)
    this.#seekEntry(this.hash(this.view, this.keyStart, this.keyLength), ref)
    const size = this.blockSize()
    const moved = this.arena.allocate(size)
    copyBytes(this.view, this.at, this.arena.views[pageOf(moved)], positionOf(moved), size)
    this.#slots[this.#slot + 1] = moved
    this.arena.free(ref, size)
  }

  #growNow(): void {
    for (const _ of this.grow());
  }
}
