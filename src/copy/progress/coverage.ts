// For which times a copy holds all that its source ever had. It is data in and data out: no clock, and no request.
import type { Offsets } from '../../client/offsets.js'
import type { Fetched } from '../../client/read/fetched.js'
import type { Position } from '../../client/read/position.js'
import * as batch from '../../protocol/batch.js'
import { DELIVERY_MS, MAX_BLIND_SPANS } from '../limits.js'
import type { BlindSpan } from '../types.js'

export interface Completeness {
  /** Oldest first. */
  blindSpans: BlindSpan[]
  /**
   * All that the source had at this time has been copied. What it got later may be stamped up to `DELIVERY_MS` earlier.
   * Null until the copy first catches up.
   */
  completeToMs: number | null
  /** A version may be missing between two of a key that were copied, and not only before the first. */
  mayHaveSkipped: boolean
  /** Keys that were outside their partitions have been placed anew, so nothing shows which may have been split. */
  hasMovedStrays?: boolean
}

/** The source's ends, asked for at `atMs` or later. */
export interface Sighting {
  atMs: number
  ends: Offsets
}

export class Coverage {
  #state: Completeness = { blindSpans: [], completeToMs: null, mayHaveSkipped: false }
  /** The oldest that the copy has yet to reach, and the latest. */
  #sightings: Sighting[] = []
  #newestMs = Number.NEGATIVE_INFINITY
  /** When a loss was last noted, unless the copy has caught up since. */
  #lostAtMs = Number.POSITIVE_INFINITY
  /** Since the last `advance`: whether records were missing, and the oldest timestamp around them. */
  #loss: { oldestMs: number } | undefined

  resume({ blindSpans, completeToMs, mayHaveSkipped, hasMovedStrays }: Completeness): void {
    this.#state = { blindSpans, completeToMs, mayHaveSkipped, hasMovedStrays }
  }

  /** A copy of a copy has that one's blind spans too. */
  inherit(source: Completeness | undefined): void {
    if (!source) return
    this.#state.blindSpans = joined([...this.#state.blindSpans, ...source.blindSpans])
    this.#state.mayHaveSkipped ||= source.mayHaveSkipped
    this.#state.hasMovedStrays ||= source.hasMovedStrays
  }

  /** The source may have lost records after some that are already copied. */
  seeSkip(): void {
    this.#state.mayHaveSkipped = true
  }

  seeStrays(): void {
    this.#state.hasMovedStrays = true
  }

  sight(sighting: Sighting): void {
    this.#sightings = [...this.#sightings.slice(0, 1), sighting]
  }

  seeLoss(oldestMs = Number.POSITIVE_INFINITY): void {
    this.#loss = { oldestMs: Math.min(oldestMs, this.#loss?.oldestMs ?? oldestMs) }
  }

  see(fetched: Fetched): void {
    if (fetched.hasGap) this.seeLoss()
    fetched.forEachBatch((view, at) => {
      const attributes = batch.attributes(view, at)
      const newestMs = batch.maxTimestamp(view, at)
      if (attributes & batch.Attribute.control || newestMs < 0) return
      this.#newestMs = Math.max(this.#newestMs, newestMs)
      if (!fetched.hasGap) return
      // A producer may stamp its records with old times, and then the missing ones may be as old as their neighbours.
      const hasOwnBase = batch.recordCount(view, at) > 0 && !(attributes & batch.Attribute.deleteHorizon)
      this.seeLoss(hasOwnBase ? Math.min(newestMs, batch.baseTimestamp(view, at)) : newestMs)
    })
  }

  /** What to save with these positions. */
  advance(positions: Position[], nowMs: number): Completeness {
    const state = this.#state
    // Until its repair has ended, the copy may show keys that were deleted.
    const isInDoubt = positions.some(({ doubt }) => doubt)
    if (this.#loss || isInDoubt) {
      const oldestMs = this.#loss?.oldestMs ?? Number.POSITIVE_INFINITY
      const afterMs = state.completeToMs === null ? null : Math.min(state.completeToMs - DELIVERY_MS, oldestMs) - 1
      state.blindSpans = joined([...state.blindSpans, { afterMs, toMs: nowMs }])
      state.mayHaveSkipped ||= afterMs !== null
      this.#loss = undefined
      this.#lostAtMs = nowMs
    }
    // A lost version counts until the time of the one that replaced it, whose producer's clock may be ahead.
    const toMs = Math.min(this.#newestMs, this.#lostAtMs + DELIVERY_MS)
    if (toMs > this.#lostAtMs) state.blindSpans = joined([...state.blindSpans, { afterMs: this.#lostAtMs, toMs }])
    const isReached = ({ ends }: Sighting): boolean =>
      [...ends].every(([partition, end]) => (positions[partition]?.offset ?? 0) >= end)
    const reached = isInDoubt ? undefined : this.#sightings.findLast(isReached)
    if (reached) {
      state.completeToMs = reached.atMs
      this.#lostAtMs = Number.POSITIVE_INFINITY
      this.#sightings = this.#sightings.slice(this.#sightings.indexOf(reached) + 1)
    }
    return { ...state, mayHaveSkipped: state.mayHaveSkipped || isInDoubt }
  }
}

function joined(spans: BlindSpan[]): BlindSpan[] {
  const startOf = ({ afterMs }: BlindSpan): number => afterMs ?? Number.MIN_SAFE_INTEGER
  const sorted = spans.toSorted((a, b) => startOf(a) - startOf(b))
  const result: BlindSpan[] = []
  for (const span of sorted) {
    const last = result.at(-1)
    if (last && startOf(span) <= last.toMs) last.toMs = Math.max(last.toMs, span.toMs)
    else result.push({ ...span })
  }
  const surplus = result.splice(1, Math.max(0, result.length - MAX_BLIND_SPANS))
  for (const { toMs } of surplus) result[0].toMs = toMs
  return result
}
