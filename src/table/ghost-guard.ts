// A tombstone can vanish `delete.retention.ms` after the cleaner first passes it. A reader that was slower than that
// may hold a key whose delete it will never see. This decides, for one partition, when that may have happened.

/** Up to `timeMs + retentionMs / 2`, no tombstone ahead of the reader can vanish. The half allows for clock skew. */
interface Anchor {
  timeMs: number
  /** The smallest value seen since `timeMs`. */
  retentionMs: number
  /** Set if this holds only on one leader, because the reader started empty on that replica's log. */
  leaderEpoch?: number
}

/** Where the first of some gaps was passed, and on which leader. Null means on none yet. */
export interface Gaps {
  from: number
  leaderEpoch: number | null
}

export interface GuardState {
  anchor?: Anchor
  /** Gaps that were passed without cover. */
  suspicion?: Gaps
  /** Gaps that were covered by the retention as last read. It may have been lowered since. */
  unconfirmed?: { gaps: Gaps | undefined; ageMs: number }
}

/** What the guard needs to know of a fetch. */
export interface Passage {
  from: number
  to: number
  hasGap: boolean
  lastStableOffset: number
  leaderEpoch: number
  askedAtMs: number
  answeredAtMs: number
}

/** Equal to no real epoch, nor to the -1 of a broker that has none. */
const SEVERAL_LEADERS = -2

export function joinGaps(a: Gaps | undefined, b: Gaps | undefined): Gaps | undefined {
  if (!a || !b) return a ?? b
  const epochs = new Set([a.leaderEpoch, b.leaderEpoch].filter((epoch) => epoch !== null))
  return { from: Math.min(a.from, b.from), leaderEpoch: epochs.size > 1 ? SEVERAL_LEADERS : ([...epochs][0] ?? null) }
}

/** A reader that holds nothing can only be misled by tombstones that the cleaner passes from now on. */
export function startingEmpty(timeMs: number, leaderEpoch: number, retentionMs: number): GuardState {
  return { anchor: { timeMs, retentionMs, leaderEpoch } }
}

export class GhostGuard {
  /** Suspicion that no repair has taken up yet. */
  suspicion: Gaps | undefined
  /** Suspicion that a repair is working on. */
  inRepair: Gaps | undefined
  #anchor: Anchor | undefined
  /** Becomes the anchor once the reader reaches `offset`. */
  #candidate: (Anchor & { offset: number }) | undefined
  #unconfirmed: GuardState['unconfirmed']
  #retentionMs: number

  constructor(state: GuardState, retentionMs: number) {
    this.#anchor = state.anchor && { ...state.anchor }
    this.suspicion = state.suspicion
    this.#unconfirmed = state.unconfirmed
    this.#retentionMs = retentionMs
    this.observeRetention(retentionMs)
  }

  get isSuspect(): boolean {
    return this.suspicion !== undefined || this.inRepair !== undefined
  }

  /** True while the verdict on some gap waits for a fresh reading of the retention. */
  get needsRetention(): boolean {
    return this.#unconfirmed !== undefined
  }

  /** For the checkpoint. A restart reads the retention before all else, and judges the saved anchor by it. */
  get state(): GuardState {
    return {
      anchor: this.#anchor && { ...this.#anchor },
      suspicion: joinGaps(this.suspicion, this.inRepair),
      unconfirmed: this.#unconfirmed,
    }
  }

  observe({ from, to, hasGap, lastStableOffset, leaderEpoch, askedAtMs, answeredAtMs }: Passage): void {
    const anchor = this.#anchor
    if (hasGap) {
      const ageMs = anchor && (anchor.leaderEpoch ?? leaderEpoch) === leaderEpoch ? answeredAtMs - anchor.timeMs : -1
      if (anchor && ageMs >= 0 && ageMs < anchor.retentionMs / 2) {
        const gaps = joinGaps(this.#unconfirmed?.gaps, { from, leaderEpoch })
        this.#unconfirmed = { gaps, ageMs: Math.max(ageMs, this.#unconfirmed?.ageMs ?? 0) }
      } else {
        this.suspicion = joinGaps(this.suspicion, { from, leaderEpoch })
      }
    }
    const fresh = { timeMs: askedAtMs, retentionMs: this.#retentionMs }
    if (to >= lastStableOffset) {
      this.#anchor = fresh
      this.#candidate = undefined
    } else if (!this.#candidate || to >= this.#candidate.offset) {
      if (this.#candidate) this.#anchor = { timeMs: this.#candidate.timeMs, retentionMs: this.#candidate.retentionMs }
      this.#candidate = { ...fresh, offset: lastStableOffset }
    }
  }

  /** `retentionMs` is 0 if it can't be read. */
  observeRetention(retentionMs: number): void {
    this.#retentionMs = retentionMs
    for (const anchor of [this.#anchor, this.#candidate])
      if (anchor) anchor.retentionMs = Math.min(anchor.retentionMs, retentionMs)
    if (this.#unconfirmed && this.#unconfirmed.ageMs >= retentionMs / 2)
      this.suspicion = joinGaps(this.suspicion, this.#unconfirmed.gaps)
    this.#unconfirmed = undefined
  }

  /** Hands the suspicion to a repair. Gaps that are passed from here on raise a new one. */
  beginRepair(): void {
    this.inRepair = joinGaps(this.inRepair, this.suspicion)
    this.suspicion = undefined
  }

  /**
   * Whether a pass over the log of that leader can settle the repair. Only on the replica that had lost the tombstone
   * is the value sure to be gone too; another may still have both.
   */
  canRepairOn(leaderEpoch: number | null): boolean {
    return leaderEpoch === null || (this.inRepair?.leaderEpoch ?? leaderEpoch) === leaderEpoch
  }

  /** Gives up the repair, and returns the offset from which to read the doubtful stretch again, on the new leader. */
  rewind(): number {
    const from = joinGaps(this.inRepair, this.suspicion)?.from ?? 0
    this.suspicion = { from, leaderEpoch: null }
    this.inRepair = this.#anchor = this.#candidate = undefined
    return from
  }
}
