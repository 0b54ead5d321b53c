import type { Fetched } from '../client/read/fetched.js'
import { GhostGuard, type Passage } from './ghost-guard.js'
import type { PartitionCheckpoint } from './store.js'

/** What a fetch says about a partition, without its records. */
export type Advance = Passage & Pick<Fetched, 'partition' | 'batchEpoch' | 'highWatermark' | 'logStartOffset'>

/** How far a table has come in one partition, and how far it has to. */
export class PartitionState {
  readonly partition: number
  readonly guard: GhostGuard
  /** Where this run began, for progress. */
  readonly origin: number
  position: number
  /** The position that reads reflect. A durable store shows changes when it commits them. */
  visible: number
  /** How far a second thread has read, for progress. */
  readAhead = 0
  batchEpoch: number
  target: number
  highWatermark: number
  lastStableOffset: number
  logStart: number
  expiredBelow: number
  /** When a fetch last answered, by `performance.now()`. Before that, a saved position is not known to be good. */
  heardAt: number | undefined
  /** It has equalled a fresh replay at least once. */
  isRestored = false

  constructor(saved: PartitionCheckpoint, log: { start: number; end: number; retentionMs: number }) {
    this.partition = saved.partition
    this.guard = new GhostGuard(saved.guard, log.retentionMs)
    this.origin = this.position = this.visible = saved.position
    this.batchEpoch = saved.batchEpoch
    this.expiredBelow = saved.expiredBelow
    this.logStart = log.start
    this.target = this.highWatermark = this.lastStableOffset = log.end
  }

  /** Call when the fetch's records have been folded in. */
  advance(fetched: Advance): void {
    this.guard.observe(fetched)
    this.position = fetched.to
    this.batchEpoch = fetched.batchEpoch
    this.highWatermark = fetched.highWatermark
    this.lastStableOffset = fetched.lastStableOffset
    this.logStart = Math.max(this.logStart, fetched.logStartOffset)
    this.heardAt = performance.now()
    // The cleaner may have dropped a key's old record in favour of one past the first target.
    if (fetched.hasGap) this.target = Math.max(this.target, fetched.highWatermark)
  }

  get hasArrived(): boolean {
    return this.heardAt !== undefined && this.position >= this.target
  }

  /** The offset of the open transaction that keeps the reader from the end, if there is one. */
  get blockedAt(): number | undefined {
    const isBlocked = this.position >= this.lastStableOffset && this.lastStableOffset < this.highWatermark
    return isBlocked ? this.lastStableOffset : undefined
  }

  get checkpoint(): PartitionCheckpoint {
    const { partition, position, batchEpoch, expiredBelow } = this
    return { partition, position, batchEpoch, expiredBelow, guard: this.guard.state }
  }
}
