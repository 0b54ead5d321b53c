// When a change happened, and what can be told from that about the order of two changes.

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

/** Against a truncate, which locks the whole table and so has a place in the log among all its changes. */
export function truncateOrder(change: Stamp, truncate: Stamp): number {
  const byLog = logOrder(change, truncate)
  const byTime = orderOf(change.timeMs, truncate.timeMs)
  if (byLog !== 0 && byLog !== -byTime) return byLog
  return sentOrder(change, truncate) || byLog || byTime
}

const STAMP_BYTES = 33
const scratch = Buffer.alloc(STAMP_BYTES)

/** The result lasts until the next call. */
export function encodeStamp(stamp: Stamp): Buffer {
  scratch[0] = Number(stamp.isRead) | (Number(stamp.dropsTombstone) << 1)
  scratch.writeDoubleLE(stamp.position, 1)
  scratch.writeDoubleLE(stamp.timeMs, 9)
  scratch.writeDoubleLE(stamp.sentMs, 17)
  scratch.writeUInt16LE(stamp.partition, 25)
  scratch.writeUIntLE(stamp.offset, 27, 6)
  return scratch
}

export function decodeStamp(bytes: Buffer): Stamp {
  return {
    position: bytes.readDoubleLE(1),
    timeMs: bytes.readDoubleLE(9),
    sentMs: bytes.readDoubleLE(17),
    partition: bytes.readUInt16LE(25),
    offset: bytes.readUIntLE(27, 6),
    isRead: (bytes[0] & 1) !== 0,
    dropsTombstone: (bytes[0] & 2) !== 0,
  }
}

/** What follows a stamp in the same value. */
export const afterStamp = (bytes: Buffer): Buffer => bytes.subarray(STAMP_BYTES)
