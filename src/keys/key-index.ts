import { copyBytes } from '../base/copy-bytes.js'
import { Arena, type ArenaShape, blockSize, pageOf, positionOf } from './arena.js'
import { hashBytes, sameBytes } from './bytes.js'

/** An entry: this header, the key, the value. Offsets have 48 bits and partitions 16. */
const KEY_LENGTH = 0
const VALUE_LENGTH = 4
const OFFSET_LOW = 8
const OFFSET_HIGH = 12
const PARTITION = 14
const TIMESTAMP = 16
const HEADER_BYTES = 24

/** The key's length shares its word with the flags. The top bit stays clear: the arena marks free blocks with it. */
const FLAG_SHIFT = 28
const KEY_LENGTH_MASK = (1 << FLAG_SHIFT) - 1

const FIRST_SLOT_BITS = 8
const MAX_LOAD = 0.75
const SLOTS_PER_SCAN = 512
const SLOTS_PER_SLICE = 16_384
const TWO_32 = 2 ** 32

/** The keys of a `RecordGroup`. A negative length is a null key. */
export interface KeyColumns {
  readonly count: number
  readonly view: DataView
  readonly keyStart: Int32Array
  readonly keyLength: Int32Array
}

export interface IndexParts {
  shape: IndexShape
  slots: ArrayBuffer
  pages: ArrayBuffer[]
}

export interface RecordColumns extends KeyColumns {
  readonly valueStart: Int32Array
  readonly valueLength: Int32Array
  readonly offset: Float64Array
  readonly timestamp: Float64Array
}

function writeOffset(page: DataView, at: number, offset: number): void {
  page.setUint32(at + OFFSET_LOW, offset >>> 0, true)
  page.setUint16(at + OFFSET_HIGH, (offset * (1 / TWO_32)) | 0, true)
}

/** With its `memory`, all of an index. Plain JSON. Snapshot files hold both, so a new layout needs a new format there. */
export interface IndexShape {
  seed: number
  size: number
  slotBits: number
  arena: ArenaShape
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
export class KeyIndex {
  size = 0
  /** The page that holds the current entry. */
  view: DataView = new DataView(new ArrayBuffer(0))
  #ref = 0
  #at = 0
  #slot = 0
  #hash = 0
  /** Pairs of hash and arena reference, probed linearly from the hash's top bits. */
  #slots = new Int32Array(2 << FIRST_SLOT_BITS)
  #shift = 32 - FIRST_SLOT_BITS
  #hashes = new Int32Array(0)
  #likelySlots = new Int32Array(0)
  #allocatedBytes = 0
  readonly #arena: Arena
  readonly #seed: number

  /** The seed is random, so that no set of keys is slow in every process. */
  constructor(seed: number = (Math.random() * TWO_32) | 0, arena: Arena = new Arena()) {
    this.#seed = seed
    this.#arena = arena
  }

  /** An index that equals the one with this shape, once its `memory` has been filled from that one's. */
  static ofShape({ seed, size, slotBits, arena }: IndexShape): KeyIndex {
    const index = new KeyIndex(seed, Arena.ofShape(arena))
    index.size = size
    index.#setSlotBits(slotBits)
    return index
  }

  get shape(): IndexShape {
    return { seed: this.#seed, size: this.size, slotBits: 32 - this.#shift, arena: this.#arena.shape }
  }

  /** Views of all that the index holds. */
  get memory(): Buffer[] {
    return [Buffer.from(this.#slots.buffer), ...this.#arena.memory]
  }

  /** The index as memory that can move to another thread, after which this one is of no use. */
  get parts(): IndexParts {
    const pages = this.#arena.buffers.map(
      ({ buffer, length }) => (length > 0 ? buffer : new ArrayBuffer(0)) as ArrayBuffer,
    )
    return { shape: this.shape, slots: this.#slots.buffer, pages }
  }

  /**
   * Takes over the entries of an index with the same seed, without copying them. It pauses often, and is the only user
   * of the index until it ends. For a key that both have, it points at the other's entry and calls `onClash`, which
   * must only read, and then drops that entry.
   */
  *absorb({ shape, slots: memory, pages }: IndexParts, onClash: () => void): Generator<void> {
    const theirs = new Int32Array(memory)
    const translate = this.#arena.adopt(shape.arena, pages)
    // Both are in hash order, so growing midway would crowd the slots that are filled first.
    while (this.size + shape.size > (this.#slots.length / 2) * MAX_LOAD) yield this.#grow()
    for (let from = 0; from < theirs.length; from += SLOTS_PER_SLICE) {
      this.#absorbSlots(theirs.subarray(from, from + SLOTS_PER_SLICE), translate, onClash)
      yield
    }
  }

  #absorbSlots(theirs: Int32Array, translate: (ref: number) => number, onClash: () => void): void {
    const slots = this.#slots
    const mask = slots.length - 1
    for (let from = 0; from < theirs.length; from += 2) {
      if (theirs[from + 1] === 0) continue
      const hash = theirs[from]
      const ref = translate(theirs[from + 1])
      let slot = (hash >>> this.#shift) << 1
      while (slots[slot + 1] !== 0 && slots[slot] !== hash) slot = (slot + 2) & mask
      if (slots[slot + 1] !== 0) {
        this.#point(ref)
        if (this.seek(hash, this.view, this.keyStart, this.keyLength)) {
          this.#point(ref)
          onClash()
          this.#arena.free(ref, this.#blockSize())
          continue
        }
        slot = this.#slot
      }
      slots[slot] = hash
      slots[slot + 1] = ref
      this.size++
    }
  }

  /** An empty index that takes about `keys` keys without growing, and so without a pause, in at most `maxSlotBytes`. */
  static withRoom(keys: number, maxSlotBytes: number): KeyIndex {
    const index = new KeyIndex()
    const slotBits = Math.min(Math.ceil(Math.log2(keys / MAX_LOAD)), Math.floor(Math.log2(maxSlotBytes / 8)))
    if (slotBits > FIRST_SLOT_BITS) index.#setSlotBits(slotBits)
    return index
  }

  #setSlotBits(slotBits: number): void {
    this.#slots = new Int32Array(2 * 2 ** slotBits)
    this.#shift = 32 - slotBits
  }

  /** Memory in use. */
  get bytes(): number {
    return this.#arena.usedBytes + this.#slots.byteLength
  }

  hash(view: DataView, start: number, length: number): number {
    return hashBytes(view, start, length, this.#seed)
  }

  /**
   * Hashes a group's keys, and touches the memory that seeking them will need. These loads don't depend on each other,
   * so the processor waits for their cache misses together rather than in turn. The result is reused by the next call.
   */
  hashAll({ count, view, keyStart, keyLength }: KeyColumns): Int32Array {
    if (this.#hashes.length <= count) {
      this.#hashes = new Int32Array(count + 1)
      this.#likelySlots = new Int32Array(count)
    }
    const hashes = this.#hashes
    const likelySlots = this.#likelySlots
    const slots = this.#slots
    const mask = slots.length - 1
    const shift = this.#shift
    const seed = this.#seed
    const pages = this.#arena.views
    let touched = 0
    for (let i = 0; i < count; i++) hashes[i] = hashBytes(view, keyStart[i], keyLength[i], seed)
    for (let i = 0; i < count; i++) touched ^= slots[(hashes[i] >>> shift) << 1]
    for (let i = 0; i < count; i++) {
      const hash = hashes[i]
      let slot = (hash >>> shift) << 1
      while (slots[slot] !== hash && slots[slot + 1] !== 0) slot = (slot + 2) & mask
      likelySlots[i] = slot
    }
    // Only an entry's start: the rest is mostly written to, which the processor doesn't wait for.
    for (let i = 0; i < count; i++) {
      const ref = slots[likelySlots[i] + 1]
      if (ref !== 0) touched ^= pages[pageOf(ref)].getInt8(positionOf(ref))
    }
    // Stored, or the compiler would drop the loads.
    hashes[count] = touched
    return hashes
  }

  /**
   * The common case of a restore, in one loop: stores the records from `from` on of the group that `hashAll` was last
   * given. Stops at the first that has no key or no value, or whose entry has flags or another partition, and returns
   * its index.
   */
  putAll(records: RecordColumns, from: number, partition: number): number {
    const { count, view, keyStart, keyLength, valueStart, valueLength, offset, timestamp } = records
    const hashes = this.#hashes
    const likelySlots = this.#likelySlots
    const pages = this.#arena.views
    for (let i = from; i < count; i++) {
      const keyBytes = keyLength[i]
      const valueBytes = valueLength[i]
      if ((keyBytes | valueBytes) < 0) return i
      // Most records replace a value by one of the same length. Comparing the key makes up for a stale guess.
      const ref = this.#slots[likelySlots[i] + 1]
      let page = pages[pageOf(ref)]
      let at = positionOf(ref)
      const isSameShape =
        ref !== 0 &&
        page.getInt32(at + KEY_LENGTH, true) === keyBytes &&
        page.getInt32(at + VALUE_LENGTH, true) === valueBytes &&
        page.getUint16(at + PARTITION, true) === partition
      if (!isSameShape || !sameBytes(page, at + HEADER_BYTES, view, keyStart[i], keyBytes)) {
        if (!this.#makeRoom(hashes[i], view, keyStart[i], keyBytes, valueBytes, partition)) return i
        page = this.view
        at = this.#at
      }
      writeOffset(page, at, offset[i])
      page.setFloat64(at + TIMESTAMP, timestamp[i], true)
      copyBytes(view, valueStart[i], page, at + HEADER_BYTES + keyBytes, valueBytes)
    }
    return count
  }

  /** Points at the key's entry. If it has none, returns false and stays ready to `insert` it. */
  seek(hash: number, view: DataView, start: number, length: number): boolean {
    const slots = this.#slots
    const mask = slots.length - 1
    let slot = (hash >>> this.#shift) << 1
    for (; slots[slot + 1] !== 0; slot = (slot + 2) & mask) {
      if (slots[slot] !== hash) continue
      this.#point(slots[slot + 1])
      if (this.keyLength === length && sameBytes(this.view, this.#at + HEADER_BYTES, view, start, length)) {
        this.#slot = slot
        return true
      }
    }
    this.#slot = slot
    this.#hash = hash
    return false
  }

  /** Adds the key that `seek` has just missed, with no flags and room for a value. The caller fills in the rest. */
  insert(view: DataView, start: number, length: number, valueLength: number): void {
    this.#allocate(view, start, length, valueLength, 0)
    this.#slots[this.#slot] = this.#hash
    if (++this.size <= (this.#slots.length / 2) * MAX_LOAD) return
    this.#grow()
    this.#seekEntry(this.#hash, this.#ref)
  }

  /** For an index that serves as a set. False if the key was there already. */
  add(key: Buffer): boolean {
    const view = new DataView(key.buffer, key.byteOffset, key.length)
    if (this.seek(this.hash(view, 0, key.length), view, 0, key.length)) return false
    this.insert(view, 0, key.length, 0)
    return true
  }

  /** Makes room for a value of another length. The value's bytes, place and timestamp must be written anew. */
  resizeValue(valueLength: number): void {
    if (valueLength === this.valueLength) return
    const size = this.#blockSize()
    if (blockSize(HEADER_BYTES + this.keyLength + valueLength) === size) {
      this.view.setInt32(this.#at + VALUE_LENGTH, valueLength, true)
      return
    }
    const old = this.#ref
    this.#allocate(this.view, this.keyStart, this.keyLength, valueLength, this.flags)
    this.#arena.free(old, size)
  }

  remove(): void {
    this.#arena.free(this.#ref, this.#blockSize())
    this.size--
    // Close the hole, so that every entry can still be reached from its first slot.
    const slots = this.#slots
    const mask = slots.length - 1
    let hole = this.#slot
    for (let slot = (hole + 2) & mask; slots[slot + 1] !== 0; slot = (slot + 2) & mask) {
      const first = (slots[slot] >>> this.#shift) << 1
      if (((slot - first) & mask) < ((slot - hole) & mask)) continue
      slots[hole] = slots[slot]
      slots[hole + 1] = slots[slot + 1]
      hole = slot
    }
    slots[hole] = slots[hole + 1] = 0
  }

  /**
   * Points at each of the next few hundred entries and calls `visit`, which may change or remove that entry. Start
   * with cursor 0, and pass on the result until it is 0 again. The index may change between calls: entries go by
   * hash, so a key that stays throughout is visited exactly once.
   */
  scan(cursor: number, visit: () => void): number {
    const slots = this.#slots
    const slotCount = slots.length / 2
    const first = cursor >>> this.#shift
    const end = Math.min(first + SLOTS_PER_SCAN, slotCount)
    const endHash = end * 2 ** this.#shift
    const due: number[] = []
    for (let index = first; index < first + slotCount; index++) {
      const slot = (index % slotCount) << 1
      const hash = slots[slot] >>> 0
      if (slots[slot + 1] === 0) {
        if (index >= end) break
      } else if (hash >= cursor && hash < endHash) due.push(slots[slot], slots[slot + 1])
    }
    for (let i = 0; i < due.length; i += 2) {
      this.#seekEntry(due[i], due[i + 1])
      visit()
    }
    return endHash % TWO_32
  }

  /** Visits every entry, as `scan` does. */
  forEach(visit: () => void): void {
    for (let cursor = this.scan(0, visit); cursor !== 0; ) cursor = this.scan(cursor, visit)
  }

  /** Gives back memory that changes have left unused. Call it between changes; it moves the cursor. */
  tidy(): void {
    // Going several times faster than the changes keeps the waste bounded.
    const budgetBytes = 64 * 1024 + 4 * this.#allocatedBytes
    if (this.#arena.needsEvacuation) this.#arena.evacuate(budgetBytes, (ref) => this.#move(ref))
    this.#allocatedBytes = 0
  }

  /** The page of `view`, as a buffer. */
  get buffer(): Buffer {
    return this.#arena.buffers[pageOf(this.#ref)]
  }

  get keyStart(): number {
    return this.#at + HEADER_BYTES
  }

  get keyLength(): number {
    return this.view.getInt32(this.#at + KEY_LENGTH, true) & KEY_LENGTH_MASK
  }

  get valueStart(): number {
    return this.keyStart + this.keyLength
  }

  get valueLength(): number {
    return this.view.getInt32(this.#at + VALUE_LENGTH, true)
  }

  /** A view of the key, good until the index changes. */
  key(): Buffer {
    return this.buffer.subarray(this.keyStart, this.valueStart)
  }

  /** A view of the value, good until the index changes. */
  value(): Buffer {
    const start = this.valueStart
    return this.buffer.subarray(start, start + this.valueLength)
  }

  /** Three bits for the user of the index. */
  get flags(): number {
    return this.view.getInt32(this.#at + KEY_LENGTH, true) >>> FLAG_SHIFT
  }

  set flags(flags: number) {
    this.view.setInt32(this.#at + KEY_LENGTH, (flags << FLAG_SHIFT) | this.keyLength, true)
  }

  get partition(): number {
    return this.view.getUint16(this.#at + PARTITION, true)
  }

  set partition(partition: number) {
    this.view.setUint16(this.#at + PARTITION, partition, true)
  }

  get offset(): number {
    return this.view.getUint16(this.#at + OFFSET_HIGH, true) * TWO_32 + this.view.getUint32(this.#at + OFFSET_LOW, true)
  }

  set offset(offset: number) {
    writeOffset(this.view, this.#at, offset)
  }

  get timestamp(): number {
    return this.view.getFloat64(this.#at + TIMESTAMP, true)
  }

  set timestamp(timestamp: number) {
    this.view.setFloat64(this.#at + TIMESTAMP, timestamp, true)
  }

  #makeRoom(
    hash: number,
    view: DataView,
    start: number,
    length: number,
    valueLength: number,
    partition: number,
  ): boolean {
    if (!this.seek(hash, view, start, length)) this.insert(view, start, length, valueLength)
    else if (this.flags === 0 && this.partition === partition) this.resizeValue(valueLength)
    else return false
    this.partition = partition
    return true
  }

  #point(ref: number): void {
    this.#ref = ref
    this.view = this.#arena.views[pageOf(ref)]
    this.#at = positionOf(ref)
  }

  #seekEntry(hash: number, ref: number): void {
    const slots = this.#slots
    let slot = (hash >>> this.#shift) << 1
    while (slots[slot + 1] !== ref) slot = (slot + 2) & (slots.length - 1)
    this.#slot = slot
    this.#point(ref)
  }

  #blockSize(): number {
    return blockSize(HEADER_BYTES + this.keyLength + this.valueLength)
  }

  /** Gives the current slot a new block that holds the key. */
  #allocate(keyView: DataView, keyStart: number, keyLength: number, valueLength: number, flags: number): void {
    const size = blockSize(HEADER_BYTES + keyLength + valueLength)
    this.#point(this.#arena.allocate(size))
    this.#allocatedBytes += size
    this.#slots[this.#slot + 1] = this.#ref
    this.view.setInt32(this.#at + KEY_LENGTH, (flags << FLAG_SHIFT) | keyLength, true)
    this.view.setInt32(this.#at + VALUE_LENGTH, valueLength, true)
    copyBytes(keyView, keyStart, this.view, this.#at + HEADER_BYTES, keyLength)
  }

  #move(ref: number): void {
    this.#point(ref)
    this.#seekEntry(this.hash(this.view, this.keyStart, this.keyLength), ref)
    const size = this.#blockSize()
    const moved = this.#arena.allocate(size)
    copyBytes(this.view, this.#at, this.#arena.views[pageOf(moved)], positionOf(moved), size)
    this.#slots[this.#slot + 1] = moved
    this.#arena.free(ref, size)
  }

  /** Slots go by the hash's top bits, so this reads and writes memory in order. */
  #grow(): void {
    const old = this.#slots
    const slots = new Int32Array(2 * old.length)
    const mask = slots.length - 1
    const shift = --this.#shift
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue
      let slot = (old[from] >>> shift) << 1
      while (slots[slot + 1] !== 0) slot = (slot + 2) & mask
      slots[slot] = old[from]
      slots[slot + 1] = old[from + 1]
    }
    this.#slots = slots
  }
}
