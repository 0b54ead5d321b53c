// When a change happened, and what can be told from that about the order of two changes.
import { viewOf } from '../../protocol/wire.js'
import { SNAPSHOT_START_MS } from '../limits.js'

export const UNKNOWN = -1

export interface Stamp {
  /** In the database's log. Rounding a huge one can make two equal, but never swaps them. */
  position: number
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
}

const numberOf = (value: unknown): number =>
  (typeof value === 'number' || typeof value === 'bigint') && value >= 0 ? Number(value) : UNKNOWN

/**
 * PostgreSQL's `lsn`, or MySQL's file and position. A row is locked until its transaction ends, so these rise for any
 * one row, although not for a table.
 */
export function positionOf(lsn: unknown, file: unknown, pos: unknown): number {
  if (typeof file !== 'string' || numberOf(pos) === UNKNOWN) return numberOf(lsn)
  const suffix = Number(file.slice(file.lastIndexOf('.') + 1))
  return Number.isInteger(suffix) ? suffix * 2 ** 32 + Number(pos) : UNKNOWN
}

export const timeOf = numberOf

/** Negative if `a` is earlier, and 0 if that can't be told. */
const orderOf = (a: number, b: number): number => (a === UNKNOWN || b === UNKNOWN ? 0 : Math.sign(a - b))

export function sentOrder(a: Stamp, b: Stamp): number {
  return Math.sign(a.partition === b.partition ? a.offset - b.offset : a.sentMs - b.sentMs)
}

export const logOrder = (a: Stamp, b: Stamp): number => orderOf(a.position, b.position)

export const isSamePosition = (a: Stamp, b: Stamp): boolean => a.position !== UNKNOWN && a.position === b.position

/**
 * Whether `event` was delivered before, to judge by a later change of the same row. A lower position with a later time
 * is from another log, as after a fail-over. A transaction that was open during a snapshot can lie below its position.
 */
export function isRepeat(event: Stamp, held: Stamp): boolean {
  return !event.isRead && !held.isRead && logOrder(event, held) < 0 && orderOf(event.timeMs, held.timeMs) <= 0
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

const STAMP_BYTES = 37
const scratch = Buffer.alloc(STAMP_BYTES)
const scratchView = viewOf(scratch)

/** The result lasts until the next call. */
export function encodeStamp(stamp: Stamp): Buffer {
  scratchView.setUint8(0, Number(stamp.isRead) | (Number(stamp.dropsTombstone) << 1) | (Number(stamp.isAhead) << 2))
  scratchView.setFloat64(1, stamp.position)
  scratchView.setFloat64(9, stamp.timeMs)
  scratchView.setFloat64(17, stamp.sentMs)
  scratchView.setFloat64(25, stamp.offset)
  scratchView.setInt32(33, stamp.partition)
  return scratch
}

export function decodeStamp(view: DataView, at: number): Stamp {
  return {
    position: view.getFloat64(at + 1),
    timeMs: view.getFloat64(at + 9),
    sentMs: view.getFloat64(at + 17),
    partition: view.getInt32(at + 33),
    offset: view.getFloat64(at + 25),
    isRead: (view.getUint8(at) & 1) !== 0,
    dropsTombstone: (view.getUint8(at) & 2) !== 0,
    isAhead: (view.getUint8(at) & 4) !== 0,
  }
}

/** What follows a stamp in the same value. */
export const afterStamp = (bytes: Buffer): Buffer => bytes.subarray(STAMP_BYTES)
