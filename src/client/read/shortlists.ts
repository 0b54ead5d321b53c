import { FETCH_WAIT_MS } from '../limits.js'

/** Asking for this many partitions costs little, whatever they bring. */
const MIN_LENGTH = 16

interface Shortlist {
  /** Undefined unless the last answer was full. */
  length: number | undefined
  allAskedAt: number
  isShort: boolean
}

/**
 * Both sides pay for each partition in a fetch, although a backlog fills it from the first few. After a full answer
 * only the front of the line is asked for. The rest still hear from the broker as often as those of an idle reader.
 */
export class Shortlists {
  readonly #byNode = new Map<number, Shortlist>()

  /** Those of `line` to ask this broker for now. */
  take<T>(nodeId: number, line: T[]): T[] {
    const now = performance.now()
    const { length = line.length, allAskedAt = now } = this.#byNode.get(nodeId) ?? {}
    const isShort = length < line.length && now - allAskedAt < FETCH_WAIT_MS
    this.#byNode.set(nodeId, { length: undefined, allAskedAt: isShort ? allAskedAt : now, isShort })
    return isShort ? line.slice(0, length) : line
  }

  /** Whether the last `take` left some out. The broker must not hold such a fetch. */
  isShort(nodeId: number): boolean {
    return this.#byNode.get(nodeId)?.isShort ?? false
  }

  /** `filledBy` is how far down the line a full answer reached. */
  note(nodeId: number, filledBy: number | undefined): void {
    const shortlist = this.#byNode.get(nodeId)
    if (shortlist && filledBy !== undefined) shortlist.length = Math.max(MIN_LENGTH, 2 * filledBy)
  }
}
