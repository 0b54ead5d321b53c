// A snapshot's first and last rows are marked, and each marker reaches one partition.
import { isSamePosition, logOrder, precedes, type Stamp, sentOrder } from './stamp.js'

export interface ConnectorSnapshot {
  start: Stamp
  /** False if `start` is only the earliest row that was met, as in a table of one row. */
  isMarked: boolean
  end?: Stamp
}

/** 0 for rows that may be of one snapshot, which a repartition or a producer's clock can put in any order. */
function order(a: Stamp, b: Stamp): number {
  if (precedes(a, b) || precedes(b, a)) return logOrder(a, b)
  const bySending = sentOrder(a, b) || logOrder(a, b)
  if (!a.isRead || !b.isRead || logOrder(a, b) !== 0) return bySending
  // The snapshots of an idle database share a position, but not a time.
  const isApart = isSamePosition(a, b) ? Math.sign(a.timeMs - b.timeMs) === bySending : a.sentMs !== b.sentMs
  return isApart ? bySending : 0
}

export type SnapshotPart = 'first' | 'middle' | 'last'

/** The latest snapshot, given one more event. Returns `known` itself if that tells nothing new. */
export function trackSnapshot(
  known: ConnectorSnapshot | undefined,
  { stamp, snapshot: part }: { stamp: Stamp; snapshot: SnapshotPart | undefined },
): ConnectorSnapshot | undefined {
  if (!part) return known
  const end = part === 'last' ? stamp : undefined
  if (!known || precedes(known.start, stamp) || (known.end && order(stamp, known.end) > 0)) {
    return { start: stamp, isMarked: part === 'first', end }
  }
  const isEarlier = order(stamp, known.start) < 0
  if (isEarlier && (known.isMarked || precedes(stamp, known.start))) return known
  // A snapshot that is interrupted starts over.
  if (part === 'first') return { ...known, start: stamp, isMarked: true }
  if (!end && (known.isMarked || !isEarlier)) return known
  return { ...known, start: isEarlier && !known.isMarked ? stamp : known.start, end: end ?? known.end }
}

/** Whether the event is part of the snapshot with this start, or came after it. In doubt it is, since the others may be deleted. */
export function isCovered(stamp: Stamp, start: Stamp): boolean {
  return order(stamp, start) >= 0
}
