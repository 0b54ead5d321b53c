import { Pacer, paced } from '../../base/async.js'
import { describePlace, isKeyfoldError, KeyfoldError } from '../../base/errors.js'
import type { ResponseOf } from '../../protocol/api.js'
import * as batch from '../../protocol/batch.js'
import { BatchRoom, type Compression, corruptBatch, prepareCompression } from '../../protocol/compression.js'
import { crc32c } from '../../protocol/crc32c.js'
import type { Fetch } from '../../protocol/messages/data.js'
import { markerType, RecordCursor, RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'
import type { Mark } from './position.js'

export type PartitionAnswer = ResponseOf<typeof Fetch>['topics'][number]['partitions'][number]

/** What one reader reuses for all that it fetches. */
export class Workspace {
  readonly cursor = new RecordCursor()
  readonly group = new RecordGroup()
  readonly room = new BatchRoom()
  readonly pacer = new Pacer()
}

export interface FetchContext {
  topic: string
  from: number
  batchEpoch: number
  term: number
  /** The last record before `from`. */
  mark?: Mark
  /** Whether this partition's records used up what was left of the fetch's byte limit. */
  isFull?: boolean
}

/** Takes batches unopened. */
export interface WholeBatches {
  /** `isAsWritten`: the batch is wholly unread, and just as its producer wrote it. */
  wants(view: DataView, at: number, isAsWritten: boolean): boolean
  take(view: DataView, at: number): void
}

const NO_BYTES = Buffer.alloc(0)

/** Of what no cleaner changes in a record: its key, value, headers and timestamp. Saved marks hold it. */
export function checksumOf({ view, keyStart, recordEnd, timestamp }: RecordGroup, index: number): number {
  return crc32c(view, keyStart[index], recordEnd[index] - keyStart[index]) ^ timestamp[index]
}

/** Of the group's last record. */
export function markOf(group: RecordGroup): Mark {
  return { offset: group.offset[group.count - 1], checksum: checksumOf(group, group.count - 1) }
}

/** What one fetch brought for one partition, which may be nothing. It is good until the reader's next `next()`. */
export class Fetched {
  readonly topic: string
  readonly partition: number
  /** The position before and after. */
  readonly from: number
  to: number
  readonly highWatermark: number
  readonly lastStableOffset: number
  readonly logStartOffset: number
  /** Whether an offset was passed that has no record any more. */
  hasGap = false
  /** Names the log of the leader that answered. Each replica is cleaned on its own. */
  readonly term: number
  /** The epoch of the last batch read so far. Keep it with the position, to notice a truncated log. */
  batchEpoch: number
  /** The last record read so far. Where this fetch has any, it is known only after `forEachGroup`. */
  mark: Mark | undefined
  /** The size of the whole batches. */
  bytes = 0
  /** The records in them, also aborted ones and markers. */
  records = 0
  /** The part of `bytes` that aborted transactions wrote. Known after `forEachGroup`. */
  abortedBytes = 0
  /** Whether the byte limit may be why it ends where it does. */
  readonly isAtLimit: boolean
  readonly #buffer: Buffer
  readonly #view: DataView
  readonly #aborted: NonNullable<PartitionAnswer['abortedTransactions']>
  readonly #workspace: Workspace
  readonly #markBefore: Mark | undefined
  #compression: Compression = 'none'
  /** The batch being read, for errors. */
  #at = 0

  /** Reads only the batch headers, so that the next fetch can leave before these records are parsed. */
  constructor(answer: PartitionAnswer, context: FetchContext, workspace: Workspace) {
    this.topic = context.topic
    this.partition = answer.index
    this.from = this.to = context.from
    this.highWatermark = answer.highWatermark
    this.lastStableOffset = answer.lastStableOffset
    this.logStartOffset = answer.logStartOffset
    this.term = context.term
    this.batchEpoch = context.batchEpoch
    this.#markBefore = context.mark
    this.#buffer = answer.records ?? NO_BYTES
    this.isAtLimit = context.isFull ?? false
    this.#view = viewOf(this.#buffer)
    this.#aborted = answer.abortedTransactions?.sort((a, b) => a.firstOffset - b.firstOffset) ?? []
    this.#workspace = workspace
    try {
      this.bytes = this.#survey(this.#view)
    } catch (error) {
      throw this.#placed(error, this.to)
    }
    if (this.bytes === 0) this.mark = context.mark
  }

  /** Whether a piece of one more batch follows the whole ones. */
  get endsMidBatch(): boolean {
    return this.bytes < this.#buffer.length
  }

  /** Moves past a tail that an older broker's cleaner removed without leaving an empty batch. */
  skipTo(offset: number, leaderEpoch: number): void {
    this.to = offset
    this.hasGap = true
    this.batchEpoch = leaderEpoch
  }

  /**
   * Hands over the committed records in order, CRC checked, in a group that is reused. It lets the event loop turn
   * every few milliseconds, and waits if `visit` returns a promise. A batch goes either to `whole` or to `visit`.
   */
  forEachGroup(visit: (group: RecordGroup) => unknown, whole?: WholeBatches): Promise<void> {
    return this.#visit(visit, whole, undefined)
  }

  /** The same in less memory, for a `visit` that keeps no view of the records: their bytes last only until it ends. */
  foldGroups(visit: (group: RecordGroup) => unknown, whole?: WholeBatches): Promise<void> {
    return this.#visit(visit, whole, this.#workspace.room)
  }

  /** A copy of a batch that `WholeBatches` was given, which outlasts this fetch. */
  keepBatch(at: number): Fetched {
    const { topic, partition: index, term, batchEpoch, highWatermark, lastStableOffset, logStartOffset } = this
    const records = Buffer.from(this.#buffer.subarray(at, at + batch.batchSize(this.#view, at)))
    const from = Math.max(this.from, batch.baseOffset(this.#view, at))
    const answer = { index, records, highWatermark, lastStableOffset, logStartOffset } as PartitionAnswer
    return new Fetched(answer, { topic, from, term, batchEpoch }, this.#workspace)
  }

  async #visit(visit: (group: RecordGroup) => unknown, whole?: WholeBatches, room?: BatchRoom): Promise<void> {
    if (this.bytes === 0) return
    await prepareCompression(this.#compression)
    await paced(this.#groups(whole, room), visit, this.#workspace.pacer)
  }

  /** For reading batch headers, those of markers and aborted batches too. */
  forEachBatch(visit: (view: DataView, at: number) => void): void {
    for (let at = 0; at < this.bytes; at += batch.batchSize(this.#view, at)) visit(this.#view, at)
  }

  /** Returns the size of the whole batches. All its work is in the loop, which may be compiled during the first call. */
  #survey(view: DataView): number {
    for (let at = 0; ; ) {
      const size = batch.wholeBatchSize(view, at, view.byteLength)
      if (size === 0) return at
      const next = batch.nextOffset(view, at)
      if (next > this.to) {
        // The first batch may start before the position. Its holes may too, and counting them is merely cautious.
        if (batch.baseOffset(view, at) > this.to || batch.recordCount(view, at) <= batch.lastOffsetDelta(view, at))
          this.hasGap = true
        this.to = next
        this.batchEpoch = batch.leaderEpoch(view, at)
      }
      if (batch.compressionOf(view, at) === 'zstd') this.#compression = 'zstd'
      this.records += batch.recordCount(view, at)
      at += size
    }
  }

  *#groups(whole: WholeBatches | undefined, room: BatchRoom | undefined): Generator<RecordGroup> {
    const { cursor, group } = this.#workspace
    const view = this.#view
    const aborting = new Set<number>()
    let nextAborted = 0
    let lastWholeAt = -1
    this.mark = this.#markBefore
    group.count = 0
    try {
      for (let at = 0; at < this.bytes; at += batch.batchSize(view, at)) {
        this.#at = at
        if (!batch.hasValidCrc(view, at)) throw corruptBatch('its CRC is wrong')
        const attributes = batch.attributes(view, at)
        if (attributes & (batch.Attribute.transactional | batch.Attribute.control)) {
          const end = batch.nextOffset(view, at)
          while (nextAborted < this.#aborted.length && this.#aborted[nextAborted].firstOffset < end) {
            aborting.add(this.#aborted[nextAborted++].producerId)
          }
          const isAborted = aborting.size > 0 && aborting.has(batch.producerId(view, at))
          const isControl = (attributes & batch.Attribute.control) !== 0
          if (isAborted && isControl && markerType(this.#buffer, view, at) === batch.MarkerType.Abort) {
            aborting.delete(batch.producerId(view, at))
          }
          if (isAborted) this.abortedBytes += batch.batchSize(view, at)
          if (isAborted || isControl) continue
        }
        if (whole && batch.recordCount(view, at) > 0 && whole.wants(view, at, this.#isAsWritten(at))) {
          if (group.count > 0) yield group
          group.count = 0
          whole.take(view, at)
          lastWholeAt = at
          continue
        }
        cursor.open(this.#buffer, view, at, room)
        while (cursor.remaining > 0) {
          if (!cursor.fits(group)) {
            yield group
            group.count = 0
          }
          cursor.append(group, this.from)
        }
      }
      if (group.count === 0 && lastWholeAt >= 0) this.#markLastOf(lastWholeAt, room)
    } catch (error) {
      throw this.#placed(error, batch.baseOffset(view, this.#at))
    }
    if (group.count === 0) return
    this.mark = markOf(group)
    yield group
  }

  #isAsWritten(at: number): boolean {
    const view = this.#view
    return (
      batch.baseOffset(view, at) >= this.from &&
      batch.recordCount(view, at) === batch.lastOffsetDelta(view, at) + 1 &&
      !(batch.attributes(view, at) & (batch.Attribute.logAppendTime | batch.Attribute.deleteHorizon))
    )
  }

  /** So of a fetch's whole batches, only the last is opened. */
  #markLastOf(at: number, room: BatchRoom | undefined): void {
    const { cursor, group } = this.#workspace
    this.#at = at
    cursor.open(this.#buffer, this.#view, at, room)
    while (cursor.next(group)) if (group.offset[group.count - 1] >= this.from) this.mark = markOf(group)
  }

  #placed(error: unknown, offset: number): unknown {
    if (!isKeyfoldError(error)) return error
    const place = { topic: this.topic, partition: this.partition, offset }
    return new KeyfoldError(error.code, {
      message: `${error.problem} It is at ${describePlace(place)}.`,
      remedy: error.remedy,
      cause: error.cause,
      details: place,
    })
  }
}
