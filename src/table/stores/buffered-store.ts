import { Pacer, paced } from '../../base/async.js'
import { KeyIndex } from '../../keys/key-index.js'
import type { RecordGroup } from '../../protocol/records.js'
import {
  type Copy,
  copyAt,
  detach,
  isChange,
  type KeyEntry,
  liveWinnerOf,
  type Rewrite,
  winnerOf,
  withCopy,
} from '../copies.js'
import { COPY_HEADER_BYTES } from '../encoded-copy.js'
import type { Identities } from '../intake/identities.js'
import type { Indexes } from '../query/indexes.js'
import {
  type Answer,
  type ChangeListener,
  type Checkpoint,
  isSpent,
  type Persist,
  type Store,
  whenRead,
} from '../store.js'
import { type Backend, EMPTY, type Pages, type Summary, tryOnce } from './backend.js'
import { COMMIT_WITHIN_MS, JOURNAL_OVERHEAD_BYTES, PAGE_KEYS, STORE_BYTES_PER_SWEEP_KEY, SWEEP_KEYS } from './limits.js'
import { hasOneValue } from './listed-entry.js'
import { MemoryStore } from './memory-store.js'

interface Journaled {
  identity: Buffer
  copy: Copy
}

/** Passes a store's changes on to another system. */
export interface Outbox {
  /** The store is about to make these changes. While it is filled from empty, some are left out. */
  note(rewrites: readonly Rewrite[]): void
  /** Makes the notes durable, before the changes are. */
  save(): Promise<void>
  /** After each commit but the closing one. The store waits for it. */
  deliver(checkpoint: Checkpoint): Promise<void>
  /** Before the store is emptied. */
  reset(): Promise<void>
}

/** Folds records in memory, and merges them into a backend at each commit. Look-ups see a commit whole, from its start. */
export class BufferedStore<Sync extends boolean> implements Store<Sync> {
  keepsTombstones = true
  nowMs = Number.POSITIVE_INFINITY
  listener: ChangeListener | undefined
  indexes: Indexes | undefined
  outbox: Outbox | undefined
  persist: Persist = tryOnce
  readonly #backend: Backend<Sync>
  readonly #bufferBytes: number
  #summary: Summary
  #buffer: MemoryStore
  /** The backend may hold any part of the buffer. */
  #isCommitting = false
  /** The buffered records one by one, from when somebody listens. */
  #journal: Journaled[] | undefined
  #journalBytes = 0
  /** A restore has begun with an empty backend, and has written no key yet. */
  #isBlank: boolean
  #committedAt = performance.now()
  /** A write is under way or has failed, so the summary may not be the backend's. */
  #isInDoubt = false
  #writes = 0
  #isClosing = false
  #isClosed = false

  constructor(backend: Backend<Sync>, summary: Summary, bufferBytes: number) {
    this.#backend = backend
    this.#summary = summary
    this.#bufferBytes = bufferBytes
    this.#buffer = this.#emptyBuffer()
    this.#isBlank = !summary.checkpoint
  }

  get size(): number {
    return this.#summary.size
  }

  get bytes(): number {
    return this.#summary.bytes
  }

  get changes(): number {
    // Equal to nothing, since reads may see a write at any moment while it is under way.
    return this.#isInDoubt ? Number.NaN : this.#writes
  }

  get needsCommit(): boolean {
    if (this.#backend.hasFault) return true
    const isFull = this.#buffer.bytes + this.#journalBytes >= this.#bufferBytes
    return this.#buffer.changes > 0 && (isFull || performance.now() - this.#committedAt > COMMIT_WITHIN_MS)
  }

  apply(partition: number, group: RecordGroup, identities?: Identities): void {
    for (let i = 0; (this.listener || this.#journal) && i < group.count; i++) {
      if (group.keyLength[i] >= 0) this.#record(identities?.at(i), copyAt(group, i, partition))
    }
    this.#buffer.apply(partition, group, identities)
  }

  put(identity: Buffer, copy: Copy): void {
    if (this.listener || this.#journal) this.#record(identity, copy)
    this.#buffer.put(identity, copy)
  }

  async commit(checkpointOf: () => Checkpoint): Promise<void> {
    const checkpoint = checkpointOf()
    const summary = { ...this.#summary, checkpoint }
    // Kept even if nobody listens yet: somebody may by the time that this is written.
    const replaced = new MemoryStore()
    if (this.indexes?.set) await this.#reindex(this.#arrivals())
    this.#isCommitting = true
    const isNew = this.#isBlank
    this.#isBlank &&= !checkpoint.isReady && this.#buffer.index.size === 0
    await this.#write(this.#merge(replaced, summary, isNew), summary)
    if (this.indexes?.set) await this.#reindex(this.#departures(replaced))
    if (this.listener) await this.#replay(replaced)
    this.#buffer = this.#emptyBuffer()
    if (checkpoint.isReady && !this.#isClosing) await this.#buildIndexes()
    if (!this.#isClosing) await this.outbox?.deliver(checkpoint)
  }

  dropWhere(matches: (partition: number, offset: number) => boolean): Promise<void> {
    return this.#sweep(this.#backend.entries(this.persist), (held) => {
      const kept = held.filter(({ partition, offset }) => !matches(partition, offset))
      return kept.length < held.length ? this.#worthKeeping(kept) : held
    })
  }

  forgetTombstones(): Promise<void> {
    return this.#sweep(this.#backend.tombstones(this.persist), (held) => (isSpent(held, this.nowMs) ? [] : held))
  }

  async clear(): Promise<void> {
    this.#buffer = this.#emptyBuffer()
    this.#isInDoubt = true
    await this.outbox?.reset()
    await this.indexes?.drop()
    await this.#backend.clear(this.persist)
    // The backend may have a new seed.
    this.#buffer = this.#emptyBuffer()
    this.#writes++
    this.#isInDoubt = false
    this.#summary = EMPTY
    this.#isBlank = true
  }

  get(identity: Buffer): Answer<Copy | undefined, Sync> {
    return this.#read(identity, liveWinnerOf)
  }

  copiesOf(identity: Buffer): Answer<Copy[], Sync> {
    return this.#read(identity, (copies) => copies)
  }

  scan(): Sync extends true ? Iterable<Copy[]> : AsyncIterable<Copy[]> {
    const pages: Pages<boolean> = this.#backend.entries(tryOnce)
    return (Symbol.iterator in pages ? this.#winnersNow(pages) : this.#winnersLater(pages)) as never
  }

  entries(): Pages<Sync> {
    return this.#backend.entries(this.persist)
  }

  async close(checkpoint?: Checkpoint): Promise<void> {
    this.persist = tryOnce
    this.#isClosing = true
    try {
      await this.indexes?.drop()
      if (checkpoint && !this.#isInDoubt) await this.commit(() => checkpoint)
    } finally {
      this.#isClosed = true
      this.#buffer = this.#emptyBuffer()
      await this.#backend.close()
    }
  }

  #read<T>(identity: Buffer, use: (copies: Copy[]) => T): Answer<T, Sync> {
    const found: Answer<Copy[][], boolean> = this.#backend.read([identity])
    // A commit goes by hash, so a part of it would be a state that the log never had.
    const newer = this.#isCommitting ? this.#buffer.copiesOf(identity).map(detach) : []
    return whenRead(found, ([held]) => use(newer.reduce(withCopy, held))) as Answer<T, Sync>
  }

  *#winnersNow(pages: Iterable<KeyEntry[]>): Generator<Copy[]> {
    for (const page of pages) {
      yield liveWinnersOf(page)
      if (this.#isClosed) return
    }
  }

  async *#winnersLater(pages: AsyncIterable<KeyEntry[]>): AsyncGenerator<Copy[]> {
    for await (const page of pages) yield liveWinnersOf(page)
  }

  #emptyBuffer(): MemoryStore {
    this.#isCommitting = false
    this.#journal = undefined
    this.#journalBytes = 0
    this.#committedAt = performance.now()
    return new MemoryStore(new KeyIndex(this.#backend.seed))
  }

  /** Without `identity`, the key is its own. */
  #record(identity: Buffer | undefined, record: Copy): void {
    const copy = detach(record)
    this.#journal ??= this.#bufferedRecords()
    this.#journal.push({ identity: identity ? Buffer.from(identity) : copy.key, copy })
    this.#journalBytes += JOURNAL_OVERHEAD_BYTES + copy.key.length + (copy.value?.length ?? 0)
  }

  /** What was folded in before anybody listened, in each partition's order. */
  #bufferedRecords(): Journaled[] {
    const records: Journaled[] = []
    for (const page of this.#buffer.entries()) {
      for (const { identity, copies } of page) {
        for (const copy of copies) records.push({ identity: Buffer.from(identity), copy: detach(copy) })
      }
    }
    return records.sort((a, b) => a.copy.offset - b.copy.offset)
  }

  /** The buffered keys, about in the order of their hashes, with what the backend has of them, which also goes into `replaced`. */
  async *#merge(replaced: MemoryStore, summary: Summary, isNew: boolean): AsyncGenerator<Rewrite[]> {
    const pacer = new Pacer()
    const buffer = this.#buffer
    const { index } = buffer
    const rewrites: Rewrite[] = []
    /** Those of them whose keys the backend may have. */
    const known: Rewrite[] = []
    const visit = (): void => {
      const hash = index.hash(index.view, index.keyStart, index.keyLength)
      // As most keys are in a restore.
      if (isNew && hasOneValue(index) && this.#backend.insert?.(index, hash)) {
        summary.size++
        summary.bytes += index.flags === 0 ? index.keyLength + index.valueLength : index.valueLength - COPY_HEADER_BYTES
        return
      }
      const identity = index.key()
      const rewrite = { identity, copies: buffer.copiesHere(identity), held: [] }
      rewrites.push(rewrite)
      if (!isNew) known.push(rewrite)
    }
    for (const _ of index.scan(visit)) {
      const read = async (): Promise<Copy[][]> =>
        (this.#backend as Backend<boolean>).read(known.map(({ identity }) => identity))
      const found = known.length > 0 ? await this.persist(read) : []
      for (const [i, rewrite] of known.splice(0).entries()) {
        rewrite.held = found[i]
        rewrite.copies = rewrite.copies.reduce(withCopy, found[i])
        for (const copy of found[i]) replaced.put(rewrite.identity, copy)
      }
      for (const rewrite of rewrites) rewrite.copies = this.#worthKeeping(rewrite.copies)
      yield rewrites.splice(0).filter(({ held, copies }) => held.length + copies.length > 0)
      if (pacer.due) await pacer.rest()
    }
  }

  /** Tells the listener of each change, by folding the records once more into what they replaced. */
  async #replay(replaced: MemoryStore): Promise<void> {
    replaced.listener = (before, after) => this.listener?.(before, after)
    await paced(this.#journal ?? this.#bufferedRecords(), ({ identity, copy }) => replaced.put(identity, copy))
  }

  async #buildIndexes(): Promise<void> {
    const open = this.#backend.openSortedSet?.bind(this.#backend)
    if (!open || !this.indexes || this.indexes.set) return
    const pages = this.entries() as Iterable<KeyEntry[]>
    await this.indexes.build({ open, keys: this.size, pages, sortBytes: this.#bufferBytes })
  }

  /** The buffered copies, which the indexes must have before a read can see them. */
  *#arrivals(): Generator<Rewrite> {
    for (const page of this.#buffer.entries()) for (const entry of page) yield { ...entry, held: [] }
  }

  /** The keys that the backend had before this commit. The indexes have both their old and their new copies. */
  *#departures(replaced: MemoryStore): Generator<Rewrite> {
    for (const page of replaced.entries()) {
      for (const { identity, copies: old } of page) {
        const newer = this.#buffer.copiesOf(identity)
        yield { identity, held: [...old, ...newer], copies: newer.reduce(withCopy, old) }
      }
    }
  }

  async #reindex(rewrites: Iterable<Rewrite>): Promise<void> {
    const pacer = new Pacer()
    const page: Rewrite[] = []
    for (const rewrite of rewrites) {
      if (page.push(rewrite) < PAGE_KEYS) continue
      this.indexes?.change(page.splice(0))
      if (pacer.due) await pacer.rest()
    }
    this.indexes?.change(page)
  }

  #worthKeeping(copies: Copy[]): Copy[] {
    return !this.keepsTombstones && isSpent(copies, this.nowMs) ? [] : copies
  }

  /** `keep` returns a key's copies themselves to leave it alone. */
  async #sweep(pages: Pages<boolean>, keep: (held: Copy[]) => Copy[]): Promise<void> {
    const pacer = new Pacer()
    const stepKeys = Math.max(PAGE_KEYS, Math.min(SWEEP_KEYS, this.bytes / STORE_BYTES_PER_SWEEP_KEY))
    let rewrites: Rewrite[] = []
    let bytes = 0
    const flush = async (): Promise<void> => {
      if (rewrites.length > 0) await this.#write([rewrites], { ...this.#summary })
      if (this.indexes?.set) await this.#reindex(rewrites)
      for (const { held, copies } of rewrites) {
        const [before, after] = [winnerOf(held), winnerOf(copies)]
        if (isChange(before, after)) this.listener?.(before, after)
      }
      rewrites = []
      bytes = 0
    }
    for await (const page of pages) {
      for (const { identity, copies: held } of page) {
        const copies = keep(held)
        if (copies === held) continue
        rewrites.push({ identity, held, copies })
        bytes += bytesOf(held)
      }
      if (rewrites.length >= stepKeys || bytes >= this.#bufferBytes) await flush()
      if (pacer.due) await pacer.rest()
    }
    await flush()
  }

  /** Adds the rewrites to `summary`, and saves both. */
  async #write(pages: Iterable<Rewrite[]> | AsyncIterable<Rewrite[]>, summary: Summary): Promise<void> {
    const { outbox } = this
    async function* counted(): AsyncGenerator<Rewrite[]> {
      for await (const page of pages) {
        for (const { held, copies } of page) {
          summary.size += (liveWinnerOf(copies) ? 1 : 0) - (liveWinnerOf(held) ? 1 : 0)
          summary.bytes += bytesOf(copies) - bytesOf(held)
        }
        outbox?.note(page)
        yield page
      }
      await outbox?.save()
    }
    this.#isInDoubt = true
    await this.#backend.write(counted(), () => summary, this.persist)
    this.#writes++
    this.#isInDoubt = false
    this.#summary = summary
  }
}

function liveWinnersOf(page: KeyEntry[]): Copy[] {
  return page.flatMap(({ copies }) => liveWinnerOf(copies) ?? [])
}

function bytesOf(copies: Copy[]): number {
  let bytes = 0
  for (const { key, value } of copies) bytes += key.length + (value?.length ?? 0)
  return bytes
}
