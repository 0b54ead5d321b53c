// The rule for a key that has records in several partitions, or under several spellings. All stores share it.
import type { RecordGroup } from '../protocol/records.js'
import { viewOf } from '../protocol/wire.js'
import * as encoded from './encoded-copy.js'

/** The last record of one spelling of a key in one partition. Kafka compacts each of those on its own. */
export interface Copy {
  /** As it is in the log. */
  key: Buffer
  /** Null is a tombstone. */
  value: Buffer | null
  partition: number
  offset: number
  timestamp: number
}

export interface KeyEntry {
  identity: Buffer
  copies: Copy[]
}

/** A key's new copies, none if it goes, and those that it had. */
export interface Rewrite extends KeyEntry {
  held: Copy[]
}

/** A keyed record as a copy. Its bytes are still the group's. */
export function copyAt(group: RecordGroup, index: number, partition: number): Copy {
  const key = group.key(index) as Buffer
  return { key, value: group.value(index), partition, offset: group.offset[index], timestamp: group.timestamp[index] }
}

/** The same copy in memory of its own. */
export function detach(copy: Copy): Copy {
  return { ...copy, key: Buffer.from(copy.key), value: copy.value && Buffer.from(copy.value) }
}

export function withCopy(copies: readonly Copy[], copy: Copy): Copy[] {
  return [...copies.filter((held) => held.partition !== copy.partition || !held.key.equals(copy.key)), copy]
}

/** Offsets of two partitions can't be compared. The order of reading must not matter, so every tie has a rule. */
function beats(a: Copy, b: Copy): boolean {
  if (a.timestamp !== b.timestamp) return a.timestamp > b.timestamp
  if ((a.value === null) !== (b.value === null)) return a.value !== null
  return a.partition > b.partition
}

/** The copy that decides the key's state. It may be a tombstone. */
export function winnerOf(copies: readonly Copy[]): Copy | undefined {
  let winner: Copy | undefined
  for (const copy of copies) {
    const isLastInPartition = !copies.some((other) => other.partition === copy.partition && other.offset > copy.offset)
    if (isLastInPartition && (!winner || beats(copy, winner))) winner = copy
  }
  return winner
}

/** The winner, if it is a value. */
export function liveWinnerOf(copies: readonly Copy[]): Copy | undefined {
  const winner = winnerOf(copies)
  return winner?.value ? winner : undefined
}

/**
 * Whether the key has only tombstones, and in one partition. Those matter only while an older value may still be read
 * from another. A split key's are kept: a later write has to be stamped after them, or a replay would hide it.
 */
export function isForgettable(copies: readonly Copy[]): boolean {
  return copies.every(({ value, partition }) => value === null && partition === copies[0].partition)
}

/** Whether going from one winner to the other is something that a reader could see. */
export function isChange(before: Copy | undefined, after: Copy | undefined): boolean {
  if (!before?.value && !after?.value) return false
  return before?.partition !== after?.partition || before?.offset !== after?.offset
}

/** `identity` is the spelling that the key is stored under. */
export function encodeCopies(identity: Buffer, copies: readonly Copy[]): Buffer {
  const keys = copies.map(({ key }) => (key.equals(identity) ? null : key))
  const size = copies.reduce(
    (sum, { value }, i) => sum + encoded.COPY_HEADER_BYTES + (keys[i]?.length ?? 0) + (value?.length ?? 0),
    0,
  )
  const list = Buffer.allocUnsafe(size)
  const view = viewOf(list)
  for (let i = 0, at = 0; i < copies.length; i++, at = encoded.end(view, at)) {
    const { value, partition, offset, timestamp } = copies[i]
    encoded.writePlace(view, at, partition, offset, timestamp)
    const valueStart = encoded.writeLengths(view, at, keys[i]?.length ?? -1, value?.length ?? -1)
    keys[i]?.copy(list, at + encoded.KEY)
    value?.copy(list, valueStart)
  }
  return list
}

/** The copies are views of `list` and `identity`. */
export function decodeCopies(identity: Buffer, list: Buffer): Copy[] {
  const copies: Copy[] = []
  const view = viewOf(list)
  const bytesAt = (start: number, length: number) => (length < 0 ? null : list.subarray(start, start + length))
  for (let at = 0; at < list.length; at = encoded.end(view, at)) {
    copies.push({
      key: bytesAt(at + encoded.KEY, encoded.keyLength(view, at)) ?? identity,
      value: bytesAt(encoded.valueStart(view, at), encoded.valueLength(view, at)),
      partition: encoded.partition(view, at),
      offset: encoded.offset(view, at),
      timestamp: encoded.timestamp(view, at),
    })
  }
  return copies
}
