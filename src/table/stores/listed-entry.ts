// The entry of a key that is not its own identity, and has one copy. These functions work on the page of the entry that
// an index points at, since its accessors would cost too much for each record.
import { copyBytes } from '../../base/copy-bytes.js'
import { sameBytes } from '../../keys/bytes.js'
import {
  FLAG_SHIFT,
  HEADER_BYTES,
  KEY_LENGTH,
  KEY_LENGTH_MASK,
  PARTITION,
  TIMESTAMP,
  TOMBSTONE,
  VALUE_LENGTH,
  writeOffset,
} from '../../keys/entry.js'
import type { KeyIndex } from '../../keys/key-index.js'
import type { RecordGroup } from '../../protocol/records.js'
import * as encoded from '../encoded-copy.js'

/** The entry's value is a list of copies. Otherwise the entry is the key's only copy, spelled as its identity. */
export const LISTED = 2

/** Whether the list at `at` is one copy, whose key is not its identity. */
function isOnlyCopy(view: DataView, at: number, length: number): boolean {
  return encoded.keyLength(view, at) >= 0 && encoded.end(view, at) === at + length
}

/** Whether the entry has one copy, which is a value. */
export function hasOneValue({ flags, view, valueStart, valueLength }: KeyIndex): boolean {
  return flags === 0 || (flags === LISTED && isOnlyCopy(view, valueStart, valueLength))
}

/** Whether the entry is a list of one copy, which this record replaces. */
export function hasOnlyCopyLike(
  { view, keyStart }: KeyIndex,
  partition: number,
  group: RecordGroup,
  i: number,
): boolean {
  const at = keyStart - HEADER_BYTES
  const word = view.getInt32(at + KEY_LENGTH, true)
  const list = keyStart + (word & KEY_LENGTH_MASK)
  return (
    ((word >>> FLAG_SHIFT) & LISTED) !== 0 &&
    isOnlyCopy(view, list, view.getInt32(at + VALUE_LENGTH, true)) &&
    encoded.partition(view, list) === partition &&
    encoded.keyLength(view, list) === group.keyLength[i] &&
    sameBytes(view, list + encoded.KEY, group.view, group.keyStart[i], group.keyLength[i])
  )
}

/** Makes the entry a list of this record alone, for which it has room. Returns how the number of dead keys changes. */
export function stampOnlyCopy({ view, keyStart }: KeyIndex, partition: number, group: RecordGroup, i: number): number {
  const at = keyStart - HEADER_BYTES
  const word = view.getInt32(at + KEY_LENGTH, true)
  const keyLength = word & KEY_LENGTH_MASK
  const dead = (group.valueLength[i] >>> 31) * TOMBSTONE
  view.setInt32(at + KEY_LENGTH, ((LISTED | dead) << FLAG_SHIFT) | keyLength, true)
  view.setUint16(at + PARTITION, partition, true)
  writeOffset(view, at, group.offset[i])
  view.setFloat64(at + TIMESTAMP, group.timestamp[i], true)
  const list = keyStart + keyLength
  encoded.writePlace(view, list, partition, group.offset[i], group.timestamp[i])
  const valueStart = encoded.writeLengths(view, list, group.keyLength[i], group.valueLength[i])
  copyBytes(group.view, group.keyStart[i], view, list + encoded.KEY, group.keyLength[i])
  copyBytes(group.view, group.valueStart[i], view, valueStart, group.valueLength[i])
  return dead - ((word >>> FLAG_SHIFT) & TOMBSTONE)
}
