import { RecordQueue } from '../client/read/record-queue.js'
import type { RecordGroup } from '../protocol/records.js'

/** The waiting records of one source partition, and what decides whose turn it is. */
export class Lane extends RecordQueue {
  /** The partition's last stable offset, and when it was learned, by `performance.now()`. */
  end = Number.POSITIVE_INFINITY
  heardAt = 0
  /** Records from this offset on are held back. */
  limit = Number.POSITIVE_INFINITY
  /** The time of the newest record that was fetched. */
  newestMs = Number.NEGATIVE_INFINITY
  /** Since when the next record has been waiting for another partition, and whether to give up on that. */
  waitingSince: number | undefined
  isBlocked = false
  isOverdue = false

  get hasRecord(): boolean {
    return this.head !== undefined && this.head.offset[this.index] < this.limit
  }

  /** Whether no record is known to be on its way. */
  get isDrained(): boolean {
    return this.position >= Math.min(this.end, this.limit)
  }

  override push(group: RecordGroup): void {
    super.push(group)
    this.newestMs = group.timestamp[group.count - 1]
  }

  override advance(): void {
    this.waitingSince = undefined
    this.isOverdue = false
    super.advance()
  }
}
