// When a change happened, and what can be told from that about the order of two changes.
import { viewOf } from '../../../protocol/wire.js'
import { SNAPSHOT_START_MS } from '../limits.js'

export const UNKNOWN = -1
/** The number of the table of events that name none. */
export const UNNAMED = 0

export interface Stamp {
  /** In the database's log. Rounding a huge one can make two equal, but never swaps them. */
  position: number
  /** Orders changes at one position, as ASCII text does. What comes before a space belongs to the commit. */
  detail: string
  /** Tells apart the rows that one statement changes at one position. It gives no order. */
  row: number
  /** The table's number in the ledger. */
  table: number
  /** By the database's clock. */
  timeMs: number
  /** The record's timestamp, which the connector's producer sets as it sends. */
  sentMs: number
  partition: number
  offset: number
  /** Read by a snapshot, so that `position` is the snapshot's and not the change's. */
  isRead: boolean
  /** The last event was a repeated deletion, whose tombstone must be dropped with it. */
  dropsTombstone: boolean
  /** The row has values from a snapshot that may be newer than this change. */
  isAhead: boolean
  /** The row has values that were filled in from another partition, which may still bring a change of them. */
  isCarried: boolean
  /** A snapshot further on in the log has this row unless it is gone. Not so an insertion, which may commit too late. */
  isEstablished: boolean
}

/** Some connectors write a large number as text. */
export function numberOf(value: unknown): number {
  if (typeof value === 'string') return /^\d{1,20}$/.test(value) ? Number(value) : UNKNOWN
  return (typeof value === 'number' || typeof value === 'bigint') && value >= 0 ? Number(value) : UNKNOWN
}

/** Negative if `a` is earlier, and 0 if that can't be told. */
const orderOf = (a: number, b: number): number => (a === UNKNOWN || b === UNKNOWN ? 0 : Math.sign(a - b))

/** Each repartition of the source takes this off a stamp's partition, which so stays apart from those of later sources. */
const PARTITIONS_PER_SOURCE = 2 ** 16

export const inFormerSource = (stamp: Stamp): Stamp => ({
  ...stamp,
  partition: stamp.partition - PARTITIONS_PER_SOURCE,
  isCarried: false,
})

const sourceOf = ({ partition }: Stamp): number => Math.floor(partition / PARTITIONS_PER_SOURCE)

export function sentOrder(a: Stamp, b: Stamp): number {
  if (a.partition === b.partition) return Math.sign(a.offset - b.offset)
  return Math.sign(sourceOf(a) - sourceOf(b) || a.sentMs - b.sentMs)
}

export function logOrder(a: Stamp, b: Stamp): number {
  if (a.position !== b.position) return orderOf(a.position, b.position)
  return a.detail === b.detail ? 0 : a.detail < b.detail ? -1 : 1
}

export function isSamePosition(a: Stamp, b: Stamp): boolean {
  return a.position !== UNKNOWN && a.position === b.position && a.detail === b.detail && a.row === b.row
}

export function isSameCommit(a: Stamp, b: Stamp): boolean {
  const end = a.detail.indexOf(' ')
  return end >= 0 && a.position === b.position && b.detail.startsWith(a.detail.slice(0, end))
}

/** Whether `event` surely came after what the row holds. */
export function isLater(event: Stamp, held: Stamp): boolean {
  const byTime = orderOf(event.timeMs, held.timeMs)
  return byTime >= 0 && (logOrder(event, held) || byTime) > 0
}

/**
 * Whether `event` was delivered before, to judge by a later change of the same row. A lower position with a later time
 * is from another log, as after a fail-over. A transaction that was open during a snapshot can lie below its position.
 */
export function isRepeat(event: Stamp, held: Stamp): boolean {
  return !event.isRead && !held.isRead && logOrder(event, held) < 0 && orderOf(event.timeMs, held.timeMs) <= 0
}

/** Whether the database itself puts `a` before `b`, even if one is a snapshot's. Times guard against another log. */
export function precedes(a: Stamp, b: Stamp): boolean {
  return a.isEstablished && a.timeMs !== UNKNOWN && a.timeMs <= b.timeMs && logOrder(a, b) < 0
}

/**
 * For stamps of two partitions: whether a replay would let `held` stand over `event`. The database's log decides, and
 * where that is silent, a table's rule. `tie` is 1 for a row against a deletion, -1 for the reverse, and otherwise 0.
 */
export function isOutOfTurn(event: Stamp, held: Stamp, tie: number): boolean {
  if (isRepeat(held, event) || precedes(held, event)) return false
  return (sentOrder(event, held) || tie || event.partition - held.partition) < 0
}

/**
 * Whether a change may be in a snapshot. If it lies below the snapshot's position it is, unless its transaction was
 * still open, and only a much later commit proves that.
 */
export function mayPrecede(change: Stamp, read: Stamp): boolean {
  const isMuchLater = read.timeMs !== UNKNOWN && change.timeMs > read.timeMs + SNAPSHOT_START_MS
  return logOrder(change, read) < 0 && !isMuchLater
}

/** Against a truncate, which locks the whole table and so has a place in the log among all its changes. */
export function truncateOrder(change: Stamp, truncate: Stamp): number {
  const byLog = logOrder(change, truncate)
  const byTime = orderOf(change.timeMs, truncate.timeMs)
  if (byLog !== 0 && byLog !== -byTime) return byLog
  return sentOrder(change, truncate) || byLog || byTime
}

const IS_READ = 1
const DROPS_TOMBSTONE = 2
const IS_AHEAD = 4
/** The table's number follows the fixed part. Format 1 had only that part. */
const HAS_TABLE = 8
/** After the table's number: the row's, the detail's length, and the detail. */
const HAS_DETAIL = 16
const IS_CARRIED = 32
const IS_ESTABLISHED = 64
const FIXED_BYTES = 37
const ROW_AT = FIXED_BYTES + 2
const DETAIL_AT = ROW_AT + 5

const scratch = Buffer.alloc(DETAIL_AT + 255)
const scratchView = viewOf(scratch)
const usualPart = scratch.subarray(0, ROW_AT)

/** The result lasts until the next call. */
export function encodeStamp(stamp: Stamp): Buffer {
  const { detail, row } = stamp
  const hasDetail = detail !== '' || row !== 0
  const state =
    (stamp.isRead ? IS_READ : 0) |
    (stamp.dropsTombstone ? DROPS_TOMBSTONE : 0) |
    (stamp.isAhead ? IS_AHEAD : 0) |
    (stamp.isCarried ? IS_CARRIED : 0) |
    (stamp.isEstablished ? IS_ESTABLISHED : 0)
  scratchView.setUint8(0, state | HAS_TABLE | (hasDetail ? HAS_DETAIL : 0))
  scratchView.setFloat64(1, stamp.position)
  scratchView.setFloat64(9, stamp.timeMs)
  scratchView.setFloat64(17, stamp.sentMs)
  scratchView.setFloat64(25, stamp.offset)
  scratchView.setInt32(33, stamp.partition)
  scratchView.setUint16(FIXED_BYTES, stamp.table)
  if (!hasDetail) return usualPart
  scratchView.setUint32(ROW_AT, row)
  scratchView.setUint8(DETAIL_AT - 1, detail.length)
  return scratch.subarray(0, DETAIL_AT + scratch.write(detail, DETAIL_AT, 'latin1'))
}

export function decodeStamp(view: DataView, at: number): Stamp {
  const flags = view.getUint8(at)
  const detailLength = flags & HAS_DETAIL ? view.getUint8(at + DETAIL_AT - 1) : 0
  return {
    position: view.getFloat64(at + 1),
    detail: detailLength
      ? Buffer.from(view.buffer, view.byteOffset + at + DETAIL_AT, detailLength).toString('latin1')
      : '',
    row: flags & HAS_DETAIL ? view.getUint32(at + ROW_AT) : 0,
    table: flags & HAS_TABLE ? view.getUint16(at + FIXED_BYTES) : UNNAMED,
    timeMs: view.getFloat64(at + 9),
    sentMs: view.getFloat64(at + 17),
    partition: view.getInt32(at + 33),
    offset: view.getFloat64(at + 25),
    isRead: (flags & IS_READ) !== 0,
    dropsTombstone: (flags & DROPS_TOMBSTONE) !== 0,
    isAhead: (flags & IS_AHEAD) !== 0,
    isCarried: (flags & IS_CARRIED) !== 0,
    isEstablished: (flags & IS_ESTABLISHED) !== 0,
  }
}

/** What follows a stamp in the same value. */
export function afterStamp(bytes: Buffer): Buffer {
  if (bytes[0] & HAS_DETAIL) return bytes.subarray(DETAIL_AT + bytes[DETAIL_AT - 1])
  return bytes.subarray(bytes[0] & HAS_TABLE ? ROW_AT : FIXED_BYTES)
}
