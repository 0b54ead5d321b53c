// What batch headers show of a partition's log. Kafka answers a fetch from one segment, so one that stops short of both
// its byte limit and the log's end has met a segment's end.
import type { Fetched } from '../client/read/fetched.js'
import * as batch from '../protocol/batch.js'

export interface SeenSegment {
  baseOffset: number
  nextOffset: number
  sizeBytes: number
  /** The highest timestamp of its first batch, which Kafka takes for its age. */
  firstTimestamp: number
  maxTimestamp: number
  /** The earliest time at which a tombstone in it may go. */
  horizonMs: number
  /** Whether the cleaner has left a gap or a delete horizon in it. */
  wasCleaned: boolean
}

/** Takes one partition's fetches in order. */
export class LogShape {
  readonly segments: SeenSegment[] = []
  /** Offsets that were passed and hold nothing any more. */
  removedOffsets = 0
  #open: SeenSegment | undefined

  /** `readableEnd` is where the fetch would have had to stop in any case. */
  take(fetched: Fetched, readableEnd: number): void {
    let position = fetched.from
    fetched.forEachBatch((view, at) => {
      const next = batch.nextOffset(view, at)
      const timestamp = batch.maxTimestamp(view, at)
      const segment = this.#open ?? this.#begin(position, timestamp)
      const removed = Math.max(0, next - position - batch.recordCount(view, at))
      const attributes = batch.attributes(view, at)
      const hasHorizon = (attributes & batch.Attribute.deleteHorizon) !== 0
      if (hasHorizon && !(attributes & batch.Attribute.control)) {
        segment.horizonMs = Math.min(segment.horizonMs, batch.baseTimestamp(view, at))
      }
      segment.wasCleaned ||= hasHorizon || removed > 0
      segment.sizeBytes += batch.batchSize(view, at)
      segment.maxTimestamp = Math.max(segment.maxTimestamp, timestamp)
      segment.nextOffset = position = next
      this.removedOffsets += removed
    })
    if (fetched.bytes > 0 && !fetched.isAtLimit && fetched.to < readableEnd) this.#open = undefined
  }

  #begin(baseOffset: number, timestamp: number): SeenSegment {
    this.#open = {
      baseOffset,
      nextOffset: baseOffset,
      sizeBytes: 0,
      firstTimestamp: timestamp,
      maxTimestamp: timestamp,
      horizonMs: Number.POSITIVE_INFINITY,
      wasCleaned: false,
    }
    this.segments.push(this.#open)
    return this.#open
  }
}
