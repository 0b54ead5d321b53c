import { paced } from '../../base/async.js'
import { TOMBSTONE } from '../../keys/entry.js'
import { absorb, type IndexParts, partsOf } from '../../keys/index-memory.js'
import { type KeyColumns, KeyIndex } from '../../keys/key-index.js'
import { MemorySortedSet } from '../../keys/sorted-set.js'
import type { RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'
import {
  type Copy,
  copyAt,
  decodeCopies,
  detach,
  encodeCopies,
  isChange,
  type KeyEntry,
  winnerOf,
  withCopy,
} from '../copies.js'
import { COPY_HEADER_BYTES } from '../encoded-copy.js'
import type { Identities } from '../intake/identities.js'
import type { Indexes } from '../query/indexes.js'
import { type ChangeListener, type Checkpoint, isSpent, type Store } from '../store.js'
import { hasOnlyCopyLike, LISTED, stampOnlyCopy } from './listed-entry.js'

/** The key's winner is a tombstone. */
const DEAD = TOMBSTONE

type LiveVisitor = (
  view: DataView,
  keyStart: number,
  keyLength: number,
  valueStart: number,
  valueLength: number,
) => void

export interface MemoryParts {
  index: IndexParts
  deadKeys: number
}

/** Narrows what a store takes in, for a job that needs only part of a topic's state. */
export interface Sieve {
  /** May change the lengths of a group's identities and values. False if none of its records is wanted. */
  group(identities: KeyColumns, valueLength: Int32Array): boolean
  /** What to keep of one record, if anything. */
  copy(identity: Buffer, copy: Copy): Copy | undefined
}

/** Keeps a store's contents beyond the process. Each call has the terms of the store's own. */
export interface Keeper {
  commit(store: MemoryStore, checkpoint: () => Checkpoint): Promise<void>
  clear(): Promise<void>
  close(store: MemoryStore, checkpoint: Checkpoint | undefined): Promise<void>
}

interface MemoryStoreOptions {
  /** How many entries of the index that it starts with have a tombstone as their winner. */
  deadKeys?: number
  sieve?: Sieve
  keeper?: Keeper
}

/** The whole state in a `KeyIndex`. Changes show at once. It varies by the parts that it is given, not by subclasses. */
export class MemoryStore implements Store<true> {
  keepsTombstones = true
  nowMs = Number.POSITIVE_INFINITY
  listener: ChangeListener | undefined
  indexes: Indexes | undefined
  readonly needsCommit: boolean = false
  /** Rises whenever the data may have changed. */
  changes = 0
  /** Others may read it, but only the store changes it. */
  index: KeyIndex
  deadKeys: number
  readonly #sieve: Sieve | undefined
  readonly #keeper: Keeper | undefined

  constructor(index: KeyIndex = new KeyIndex(), { deadKeys = 0, sieve, keeper }: MemoryStoreOptions = {}) {
    this.index = index
    this.deadKeys = deadKeys
    this.#sieve = sieve
    this.#keeper = keeper
  }

  get size(): number {
    return this.index.size - this.deadKeys
  }

  get bytes(): number {
    return this.index.bytes + (this.indexes?.set?.bytes ?? 0)
  }

  apply(partition: number, group: RecordGroup, identities?: Identities): void {
    if (this.#sieve?.group(identities ?? group, group.valueLength) === false) return
    const hashes = this.index.hashAll(identities ?? group)
    this.changes++
    if (identities) this.#applyRespelled(partition, group, identities, hashes)
    else this.#applyPlain(partition, group, hashes)
    this.index.tidy()
  }

  makeRoom(): Promise<void> | undefined {
    return this.index.isCrowded ? paced(this.index.grow()) : undefined
  }

  put(identity: Buffer, copy: Copy): void {
    const kept = this.#sieve ? this.#sieve.copy(identity, copy) : copy
    if (kept) this.#putUntidied(identity, kept)
    this.index.tidy()
  }

  #putUntidied(identity: Buffer, copy: Copy): void {
    const isHeld = this.index.findKey(identity)
    const held = isHeld ? this.copiesHere(identity) : []
    this.#replace(isHeld, identity, held, withCopy(held, copy))
  }

  /** Whether it holds what a plain store in another thread would. */
  get canAbsorb(): boolean {
    return !this.#sieve && !this.indexes?.set
  }

  /** Whether it is empty, and has nobody to tell of new keys. */
  get isBlank(): boolean {
    return this.index.size === 0 && this.canAbsorb && !this.listener
  }

  /** Takes an index of live keys as its contents. It must be blank. */
  fill(index: KeyIndex): void {
    this.changes++
    this.index = index
  }

  /** Gives up the contents, for `absorb` in another thread. */
  get parts(): MemoryParts {
    return { index: partsOf(this.index), deadKeys: this.deadKeys }
  }

  /** Folds in what a store with the same `seed` has read, as if this one had read it. The listener is not told. */
  async absorb(other: MemoryParts): Promise<void> {
    const { index } = this
    const clashes: KeyEntry[] = []
    this.changes++
    this.deadKeys += other.deadKeys
    const setAside = (): void => {
      this.deadKeys -= index.flags & DEAD
      const identity = Buffer.from(index.key())
      clashes.push({ identity, copies: this.copiesHere(identity).map(detach) })
    }
    await paced(absorb(index, other.index, setAside), () => {
      // Without tidying, which would try to move entries that have no slot yet.
      for (const { identity, copies } of clashes.splice(0)) for (const copy of copies) this.#putUntidied(identity, copy)
    })
  }

  async commit(checkpoint: () => Checkpoint): Promise<void> {
    if (this.indexes && !this.indexes.set && checkpoint().isReady) {
      await this.indexes.build({ open: () => new MemorySortedSet(), keys: this.size, pages: this.entries() })
    }
    await this.#keeper?.commit(this, checkpoint)
  }

  dropWhere(matches: (partition: number, offset: number) => boolean): Promise<void> {
    const { index } = this
    return this.#sweep(() => {
      if (!(index.flags & LISTED) && !matches(index.partition, index.offset)) return
      const identity = Buffer.from(index.key())
      const held = this.copiesHere(identity)
      const kept = held.filter(({ partition, offset }) => !matches(partition, offset))
      if (kept.length < held.length) this.#replace(true, identity, held, kept)
    })
  }

  /** Removes whole keys by their identities, in one step. Neither the listener nor the indexes are told. */
  dropKeys(matches: (view: DataView, start: number, length: number) => boolean): void {
    const { index } = this
    index.forEach(() => {
      if (matches(index.view, index.keyStart, index.keyLength)) this.#remove()
    })
    index.tidy()
  }

  async forgetTombstones(): Promise<void> {
    const { index } = this
    if (this.deadKeys === 0) return
    await this.#sweep(() => {
      if (!(index.flags & DEAD) || index.timestamp > this.nowMs) return
      if (index.flags === DEAD || isSpent(this.copiesHere(index.key()), this.nowMs)) this.#remove()
    })
  }

  async clear(): Promise<void> {
    if (this.#keeper) await this.#keeper.clear()
    this.#empty()
  }

  get(identity: Buffer): Copy | undefined {
    return this.index.findKey(identity) ? this.#valueHere(identity) : undefined
  }

  copiesOf(identity: Buffer): Copy[] {
    return this.index.findKey(identity) ? this.copiesHere(identity) : []
  }

  *scan(): Generator<Copy[]> {
    const { index } = this
    const chunk: Copy[] = []
    const visit = (): void => {
      const copy = this.#valueHere(index.key())
      if (copy) chunk.push(detach(copy))
    }
    for (const _ of index.scan(visit)) {
      yield chunk.splice(0)
      if (index !== this.index) return
    }
  }

  /**
   * Shows `visit` where each live key and its value lie, with no object per key. It pauses after every few hundred,
   * and nothing may change meanwhile.
   */
  visitLive(visit: LiveVisitor): Generator<void> {
    const { index } = this
    const visitHere = (): void => {
      const { flags } = index
      if (flags === 0) visit(index.view, index.keyStart, index.keyLength, index.valueStart, index.valueLength)
      else if (!(flags & DEAD)) {
        const { key, value } = this.#valueHere(index.key()) as Copy & { value: Buffer }
        visit(viewOf(Buffer.concat([key, value])), 0, key.length, key.length, value.length)
      }
    }
    return index.walk(visitHere)
  }

  /** Every key with all its copies, in the order of memory. They are views: nothing may change meanwhile. */
  *entries(): Generator<KeyEntry[]> {
    const { index } = this
    const page: KeyEntry[] = []
    const visit = (): void => {
      const identity = index.key()
      page.push({ identity, copies: this.copiesHere(identity) })
    }
    for (const _ of index.walk(visit)) yield page.splice(0)
    yield page
  }

  /** The live keys with their values and nothing else: no entry has flags. The store is empty afterwards. */
  intoIndex(): KeyIndex {
    const { index } = this
    index.forEach(() => {
      if (index.flags & DEAD) index.remove()
      else if (index.flags !== 0) {
        const kept = Buffer.from(this.#valueHere(index.key())?.value as Buffer)
        index.resizeValue(kept.length)
        kept.copy(index.buffer, index.valueStart)
        index.flags = 0
      }
    })
    this.#empty()
    return index
  }

  async close(checkpoint?: Checkpoint): Promise<void> {
    try {
      if (this.#keeper) await this.#keeper.close(this, checkpoint)
    } finally {
      this.#empty()
    }
  }

  /** The copies of the entry that the index points at, as views. */
  copiesHere(identity: Buffer): Copy[] {
    return this.index.flags & LISTED ? decodeCopies(identity, this.index.value()) : [this.#onlyCopyHere(identity)]
  }

  /** Whether each change has to go through `#replace`. */
  get #isObserved(): boolean {
    return this.listener !== undefined || this.indexes?.set !== undefined
  }

  #empty(): void {
    void this.indexes?.drop()
    this.changes++
    this.index = new KeyIndex()
    this.deadKeys = 0
  }

  #applyPlain(partition: number, group: RecordGroup, hashes: Int32Array): void {
    for (let i = 0; i < group.count; i++) {
      if (!this.#isObserved) i = this.index.putAll(group, i, group.count, partition, this)
      if (i < group.count && group.keyLength[i] >= 0) this.#applyOne(partition, group, i, hashes[i])
    }
  }

  /** A key that keeps to one spelling and one partition, as nearly all do, has its list of one copy written in place. */
  #applyRespelled(partition: number, group: RecordGroup, identities: Identities, hashes: Int32Array): void {
    const { index } = this
    const { count, view, keyStart, keyLength, isRespelled } = identities
    const isObserved = this.#isObserved
    for (let i = 0; i < count; i++) {
      if (keyLength[i] < 0) continue
      if (!isRespelled[i]) {
        const isLeft = isObserved || index.putAll(group, i, i + 1, partition, this) === i
        if (isLeft) this.#applyOne(partition, group, i, hashes[i])
        continue
      }
      const isHeld = index.seek(hashes[i], view, keyStart[i], keyLength[i])
      if (isObserved || (isHeld && !hasOnlyCopyLike(index, partition, group, i))) {
        this.#putUntidied(identities.at(i), copyAt(group, i, partition))
      } else if (this.#isKept(group, i)) {
        const listLength = COPY_HEADER_BYTES + group.keyLength[i] + Math.max(group.valueLength[i], 0)
        if (isHeld) index.resizeValue(listLength)
        else index.insert(view, keyStart[i], keyLength[i], listLength)
        this.deadKeys += stampOnlyCopy(index, partition, group, i)
      } else if (isHeld) this.#remove()
    }
  }

  /** For what `putAll` leaves: tombstones that aren't kept, split keys, and every record while it is observed. */
  #applyOne(partition: number, group: RecordGroup, i: number, hash: number): void {
    const { index } = this
    const isHeld = index.seek(hash, group.view, group.keyStart[i], group.keyLength[i])
    const isSplit = isHeld && (index.flags & LISTED || index.partition !== partition)
    if (this.#isObserved || isSplit || this.#isKept(group, i)) {
      const copy = copyAt(group, i, partition)
      this.put(copy.key, copy)
    } else if (isHeld) this.#remove()
  }

  #isKept(group: RecordGroup, i: number): boolean {
    return group.valueLength[i] >= 0 || this.keepsTombstones || group.timestamp[i] > this.nowMs
  }

  #onlyCopyHere(key: Buffer): Copy {
    const { index } = this
    const value = index.flags & DEAD ? null : index.value()
    return { key, value, partition: index.partition, offset: index.offset, timestamp: index.timestamp }
  }

  #valueHere(identity: Buffer): Copy | undefined {
    const { flags } = this.index
    if (flags & DEAD) return undefined
    return flags & LISTED ? winnerOf(this.copiesHere(identity)) : this.#onlyCopyHere(identity)
  }

  /** Gives the key that was just sought another set of copies. Both sets may be views of its entry. */
  #replace(isHeld: boolean, identity: Buffer, held: Copy[], copies: Copy[]): void {
    const { index, listener } = this
    const winner = winnerOf(copies)
    if (this.indexes?.set) {
      this.indexes.change([{ identity, held, copies }])
      // An index function may have read the table, which moves the cursor.
      this.index.findKey(identity)
    }
    this.changes++
    const previous = listener && winnerOf(held)
    const change = listener && isChange(previous, winner) && [previous, winner].map((copy) => copy && detach(copy))
    if (!winner || (!this.keepsTombstones && isSpent(copies, this.nowMs))) {
      if (isHeld) this.#remove()
    } else {
      const isListed = copies.length > 1 || !winner.key.equals(identity)
      const value = isListed ? encodeCopies(identity, copies) : winner.value
      const flags = (isListed ? LISTED : 0) | (winner.value ? 0 : DEAD)
      // A value that lies in the entry's old block survives this: a free block is marked in its header only.
      index.allot(identity, value?.length ?? 0)
      this.deadKeys += (flags & DEAD) - (index.flags & DEAD)
      index.flags = flags
      value?.copy(index.buffer, index.valueStart)
      index.partition = winner.partition
      index.offset = winner.offset
      index.timestamp = winner.timestamp
    }
    if (change) listener(change[0], change[1])
  }

  #remove(): void {
    this.changes++
    this.deadKeys -= this.index.flags & DEAD
    this.index.remove()
  }

  #sweep(visit: () => void): Promise<void> {
    return paced(this.index.scan(visit), () => this.index.tidy())
  }
}
