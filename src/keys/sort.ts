import { ByteList } from './byte-list.js'
import { compareBytes, sharedLength } from './bytes.js'

/** Up to here, insertion beats dealing into buckets. */
const FEW = 12
/** Strings that are handled between two pauses, and that fit the processor's cache. */
const SLICE = 8192
/** A piece is a copy, so one of long strings has fewer. */
const PIECE_BYTES = 4 * 1024 * 1024
/** One for each byte, after one for the strings that have ended. */
const BUCKETS = 257

/** Strings in order: `order` has their numbers in `list`. It lasts until the next piece is asked for. */
interface SortedPiece {
  list: ByteList
  order: Uint32Array
}

/**
 * The list's strings in the order of their bytes, a piece at a time, with undefined wherever it may pause in between.
 * Equal strings may come only once. Each piece is copied together before it is sorted, which spares most cache misses.
 */
export function* sortedPieces(list: ByteList): Generator<SortedPiece | undefined> {
  const whole = new RadixSort(list, list.count)
  const piece = new ByteList()
  const small = new RadixSort(piece, Math.min(list.count, SLICE))
  yield* inSlices(0, list.count, (from, to) => whole.number(from, to))
  const pending = list.count > 0 ? [0, list.count, 0] : []
  while (pending.length > 0) {
    const [start, end, depth] = pending.splice(-3)
    if (!whole.isPiece(start, end)) yield* whole.dealSlowly(start, end, depth, pending)
    else {
      whole.gather(start, end, piece)
      small.sortAll(depth)
      yield { list: piece, order: small.order.subarray(0, piece.count) }
    }
  }
}

/** Goes from the first byte on. A span is three numbers: its start and end in `order`, and how many bytes its strings share. */
class RadixSort {
  readonly order: Uint32Array
  readonly #list: ByteList
  readonly #spare: Uint32Array
  readonly #bucketOf: Uint16Array
  readonly #tally = new Uint32Array(BUCKETS)
  #lowest = 0
  #highest = 0

  constructor(list: ByteList, capacity: number) {
    this.#list = list
    this.order = new Uint32Array(capacity)
    this.#spare = new Uint32Array(capacity)
    this.#bucketOf = new Uint16Array(capacity)
  }

  number(from: number, to: number): void {
    for (let i = from; i < to; i++) this.order[i] = i
  }

  isPiece(start: number, end: number): boolean {
    if (end - start > SLICE) return false
    const { order } = this
    const { edges } = this.#list
    let bytes = 0
    for (let i = start; i < end; i++) bytes += edges[order[i] + 1] - edges[order[i]]
    return bytes <= PIECE_BYTES || end - start === 1
  }

  gather(start: number, end: number, into: ByteList): void {
    const { order } = this
    const { view, edges } = this.#list
    into.rewind()
    for (let i = start; i < end; i++) {
      into.writeFrom(view, edges[order[i]], edges[order[i] + 1] - edges[order[i]])
      into.finish()
    }
  }

  /** Splits a span by its next byte, and adds the parts to `pending` with the lowest last. */
  *dealSlowly(start: number, end: number, known: number, pending: number[]): Generator<undefined> {
    let depth = Number.POSITIVE_INFINITY
    yield* inSlices(start, end, (from, to) => {
      if (depth > known) depth = Math.min(depth, this.#sharedDepth(start, from, to, known))
    })
    this.#clearTally()
    yield* inSlices(start, end, (from, to) => this.#count(from, to, depth))
    this.#plan(end, depth, pending, 1)
    yield* inSlices(start, end, (from, to) => this.#deal(from, to))
    yield* inSlices(start, end, (from, to) => this.#takeBack(from, to))
  }

  sortAll(shared: number): void {
    const pending = [0, this.#list.count, shared]
    this.number(0, this.#list.count)
    while (pending.length > 0) {
      const known = pending.pop() as number
      const end = pending.pop() as number
      const start = pending.pop() as number
      if (end - start <= FEW) this.#insert(start, end, known)
      else {
        const depth = this.#sharedDepth(start, start, end, known)
        this.#clearTally()
        this.#count(start, end, depth)
        this.#plan(end, depth, pending, 2)
        this.#deal(start, end)
        this.#takeBack(start, end)
      }
    }
  }

  /** How many bytes these strings share with the one at `model`. */
  #sharedDepth(model: number, from: number, to: number, known: number): number {
    const { order } = this
    const { view, edges } = this.#list
    const modelAt = edges[order[model]] + known
    let shared = edges[order[model] + 1] - modelAt
    for (let i = from; i < to && shared > 0; i++) {
      const at = edges[order[i]] + known
      shared = sharedLength(view, modelAt, view, at, Math.min(shared, edges[order[i] + 1] - at))
    }
    return known + shared
  }

  #clearTally(): void {
    for (let bucket = this.#lowest; bucket <= this.#highest; bucket++) this.#tally[bucket] = 0
    this.#lowest = BUCKETS
    this.#highest = 0
  }

  #count(from: number, to: number, depth: number): void {
    const { order } = this
    const { view, edges } = this.#list
    const bucketOf = this.#bucketOf
    const tally = this.#tally
    let lowest = this.#lowest
    let highest = this.#highest
    for (let i = from; i < to; i++) {
      const at = edges[order[i]] + depth
      bucketOf[i] = at < edges[order[i] + 1] ? view.getUint8(at) + 1 : 0
    }
    // Apart, since a store whose address hangs on a cache miss can hold up every load after it.
    for (let i = from; i < to; i++) {
      const bucket = bucketOf[i]
      tally[bucket]++
      if (bucket < lowest) lowest = bucket
      if (bucket > highest) highest = bucket
    }
    this.#lowest = lowest
    this.#highest = highest
  }

  /** Turns the tally into each bucket's start, and notes the buckets of `least` strings or more. */
  #plan(end: number, depth: number, pending: number[], least: number): void {
    const tally = this.#tally
    for (let bucket = this.#highest, at = end; bucket >= this.#lowest; bucket--) {
      // The strings that have ended are equal, so one stands for all.
      const size = bucket === 0 ? Math.min(tally[0], 1) : tally[bucket]
      at -= tally[bucket]
      tally[bucket] = at
      if (size >= least) pending.push(at, at + size, depth + 1)
    }
  }

  #deal(from: number, to: number): void {
    const { order } = this
    const spare = this.#spare
    const bucketOf = this.#bucketOf
    const tally = this.#tally
    for (let i = from; i < to; i++) spare[tally[bucketOf[i]]++] = order[i]
  }

  #takeBack(from: number, to: number): void {
    const { order } = this
    const spare = this.#spare
    for (let i = from; i < to; i++) order[i] = spare[i]
  }

  #insert(start: number, end: number, depth: number): void {
    const { order } = this
    const { view, edges } = this.#list
    for (let i = start + 1; i < end; i++) {
      const moved = order[i]
      let to = i
      for (; to > start; to--) {
        const other = order[to - 1]
        if (
          compareBytes(view, edges[other] + depth, edges[other + 1], view, edges[moved] + depth, edges[moved + 1]) <= 0
        )
          break
        order[to] = other
      }
      order[to] = moved
    }
  }
}

function* inSlices(start: number, end: number, work: (from: number, to: number) => void): Generator<undefined> {
  for (let from = start; from < end; from += SLICE) {
    work(from, Math.min(from + SLICE, end))
    yield
  }
}
