import type { RecordGroup } from '../../protocol/records.js'
import type { Fetched } from '../read/fetched.js'
import { RecordQueue } from '../read/record-queue.js'
import type { FollowedPartition } from './partition.js'

/** The waiting records of one partition, and what decides whose turn it is. */
export class MergeLane extends RecordQueue {
  /** Up to where the partition's records are waited for, and when a fetch last told it, by `performance.now()`. */
  end = Number.POSITIVE_INFINITY
  heardAt = 0
  /** The other partitions' ends were learned after the records below this offset were written. */
  comparableTo = 0
  /** Work that doesn't follow is done when every lane has come this far. */
  goal = Number.POSITIVE_INFINITY
  /** Records from this offset on are held back. */
  limit = Number.POSITIVE_INFINITY
  /** The time of the newest record that was fetched. */
  newestMs = Number.NEGATIVE_INFINITY
  /** Since when the next record has been waiting for another partition, and whether to give up on that. */
  waitingSince: number | undefined
  isBlocked = false
  isOverdue = false
  /** The batches after the queued records. They wait for room, since one may grow a hundredfold when it is opened. */
  readonly unopened: Fetched[] = []
  readonly followed: Readonly<FollowedPartition>

  constructor(followed: Readonly<FollowedPartition>, spares: RecordGroup[]) {
    super(followed.partition, followed.offset, spares)
    this.followed = followed
  }

  get highWatermark(): number {
    return this.followed.highWatermark
  }

  override get position(): number {
    return this.head || this.unopened.length === 0 ? super.position : this.unopened[0].from
  }

  get hasRecord(): boolean {
    return this.head !== undefined && this.head.offset[this.index] < this.limit
  }

  /** Of the next record. */
  get timestamp(): number {
    return (this.head as RecordGroup).timestamp[this.index]
  }

  /** Whether no record is known to be on its way. */
  get isDrained(): boolean {
    return this.position >= Math.min(this.end, this.limit)
  }

  awaitsMoreThan(logEnd: number): boolean {
    return [this.end, this.goal, this.limit].some((offset) => offset > logEnd && Number.isFinite(offset))
  }

  /** Takes in where the log is sure to end now. False if the limit can then never be reached. */
  endAt(logEnd: number): boolean {
    this.end = Math.min(this.end, logEnd)
    if (Number.isFinite(this.goal)) this.goal = Math.min(this.goal, logEnd)
    return !this.awaitsMoreThan(logEnd)
  }

  override push(group: RecordGroup): void {
    super.push(group)
    if (group.count > 0) this.newestMs = group.timestamp[group.count - 1]
  }

  stopWaiting(): void {
    this.waitingSince = undefined
    this.isOverdue = false
  }
}
