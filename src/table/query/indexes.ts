import { Pacer } from '../../base/async.js'
import { problemOf } from '../../base/errors.js'
import type { Logger } from '../../base/logger.js'
import { ByteList } from '../../keys/byte-list.js'
import { compareBytes } from '../../keys/bytes.js'
import { sortedPieces } from '../../keys/sort.js'
import type { SortedSet } from '../../keys/sorted-set.js'
import type { Copy, KeyEntry, Rewrite } from '../copies.js'
import type { Entries, FailureListener } from './entries.js'
import { CHANGED_BYTES, ENTRIES_PER_STEP, GUESSED_ENTRY_BYTES, SORT_BYTES } from './limits.js'

/** What a store gives to have its indexes built. */
interface IndexSource {
  /** Empty. */
  open(): SortedSet
  keys: number
  /** Nothing changes until the last has been read. */
  pages: Iterable<KeyEntry[]>
  /** A lower limit than `SORT_BYTES`. */
  sortBytes?: number
}

export interface IndexContext {
  topic: string
  logger: Logger
  stopped: AbortSignal
}

/**
 * A table's indexes and the order of its keys, which its store keeps up. They are built when the store is first ready,
 * and never saved: no look at a function can tell that it still gives what it gave.
 *
 * They have the entries of every copy that has a value, winner or not, and a query checks each against the winner.
 * So a store may add entries before a change shows and remove others after it, and every query is exact meanwhile.
 */
export class Indexes {
  /** Undefined until they are built. */
  set: SortedSet | undefined
  /** How often a record was left out of an index. */
  failures = 0
  readonly #entries: Entries
  readonly #context: IndexContext
  readonly #reported = new Set<string>()
  readonly #removed = new ByteList()
  readonly #added = new ByteList()

  constructor(entries: Entries, context: IndexContext) {
    this.#entries = entries
    this.#context = context
  }

  /** Gives up if the table stops. */
  async build(source: IndexSource): Promise<void> {
    const set = source.open()
    try {
      const pacer = new Pacer()
      for (const _ of this.#fill(set, source)) {
        if (pacer.due) await pacer.rest()
        if (this.#context.stopped.aborted) return
      }
      this.set = set
    } finally {
      if (this.set !== set) await set.close()
    }
  }

  /** In one step. A copy that stays must be the same object in both lists. */
  change(rewrites: readonly Rewrite[]): void {
    const { set } = this
    const removed = this.#removed
    const added = this.#added
    if (!set) return
    removed.rewind()
    added.rewind()
    for (const rewrite of rewrites) {
      this.#note(rewrite)
      if (removed.length + added.length >= CHANGED_BYTES) this.#applyNoted(set)
    }
    this.#applyNoted(set)
  }

  #applyNoted(set: SortedSet): void {
    const removed = this.#removed
    const added = this.#added
    if (removed.count + added.count === 0) return
    set.batch(() => {
      for (let i = 0; i < removed.count; i++) set.remove(removed.view, removed.edges[i], removed.edges[i + 1])
      for (let i = 0; i < added.count; i++) set.add(added.view, added.edges[i], added.edges[i + 1])
    })
    removed.rewind()
    added.rewind()
  }

  async drop(): Promise<void> {
    const { set } = this
    this.set = undefined
    await set?.close()
  }

  #note({ identity, held, copies }: Rewrite): void {
    const removed = this.#removed
    const added = this.#added
    const removedBefore = removed.count
    const addedBefore = added.count
    for (const copy of held) if (copy.value && !copies.includes(copy)) this.#entries.write(removed, identity, copy)
    for (const copy of copies) {
      if (!copy.value) continue
      if (!held.includes(copy)) this.#entries.write(added, identity, copy, this.#onFailure)
      // It may share entries with a copy that goes.
      else if (removed.count > removedBefore) this.#entries.write(added, identity, copy)
    }
    if (!endAlike(removed, removedBefore, added, addedBefore)) return
    removed.rewind(removedBefore)
    added.rewind(addedBefore)
  }

  *#fill(set: SortedSet, { keys, pages, sortBytes = SORT_BYTES }: IndexSource): Generator<void> {
    const { names, isOrdered } = this.#entries
    const limit = Math.min(sortBytes, SORT_BYTES)
    const guess = Math.min(keys * (names.length + Number(isOrdered)) * GUESSED_ENTRY_BYTES, limit)
    const list = new ByteList(Math.ceil(1.1 * guess), Math.ceil(guess / 8), Math.ceil(1.1 * limit))
    for (const page of pages) {
      for (let next = 0; next < page.length; ) {
        next = this.#writeUpTo(limit, list, page, next)
        if (list.length >= limit) yield* moveInOrder(list, set)
      }
      yield
    }
    yield* moveInOrder(list, set)
  }

  /** Writes at least one key, and returns the place of the next. A page's entries may be far larger than its records. */
  #writeUpTo(limit: number, list: ByteList, page: KeyEntry[], from: number): number {
    let next = from
    do {
      const { identity, copies } = page[next++]
      for (const copy of copies) if (copy.value) this.#entries.write(list, identity, copy, this.#onFailure)
    } while (next < page.length && list.length < limit)
    return next
  }

  readonly #onFailure: FailureListener = (index: string, { partition, offset }: Copy, error: unknown) => {
    const { topic, logger } = this.#context
    this.failures++
    if (this.#reported.has(index)) return
    this.#reported.add(index)
    logger.warn({ topic, index, partition, offset, problem: problemOf(error) }, 'a record is left out of an index')
  }
}

function* moveInOrder(list: ByteList, set: SortedSet): Generator<void> {
  for (const piece of sortedPieces(list)) {
    for (let from = 0; piece && from < piece.order.length; from += ENTRIES_PER_STEP) {
      const { view, edges } = piece.list
      const step = piece.order.subarray(from, from + ENTRIES_PER_STEP)
      set.batch(() => {
        for (let i = 0; i < step.length; i++) set.add(view, edges[step[i]], edges[step[i] + 1])
      })
      yield
    }
    yield
  }
  list.rewind()
}

/** Whether the two lists have the same strings from these on. */
function endAlike(a: ByteList, aFrom: number, b: ByteList, bFrom: number): boolean {
  if (a.count - aFrom !== b.count - bFrom) return false
  for (let i = aFrom, j = bFrom; i < a.count; i++, j++) {
    if (compareBytes(a.view, a.edges[i], a.edges[i + 1], b.view, b.edges[j], b.edges[j + 1]) !== 0) return false
  }
  return true
}
