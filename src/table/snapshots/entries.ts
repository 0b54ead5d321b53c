// A piece of entries is a run of a memory store's own blocks, so that it can be used where it was read to. Each is a
// live key with its winning record and no other. Padding is zero.
import { blockSize } from '../../keys/arena.js'
import {
  FLAG_SHIFT,
  HEADER_BYTES,
  KEY_LENGTH,
  KEY_LENGTH_MASK,
  PARTITION,
  readOffset,
  TIMESTAMP,
  VALUE_LENGTH,
  writeOffset,
} from '../../keys/entry.js'
import { GROUP_SIZE, RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'
import { type Copy, encodeCopies } from '../copies.js'
import * as encoded from '../encoded-copy.js'
import { LISTED } from '../stores/listed-entry.js'
import { damaged } from './errors.js'
import type { PieceAt } from './read.js'

/** Without padding. A key that the log spells otherwise than its identity has its record as a list of one copy. */
export function encodeEntry(identity: Buffer, winner: Copy): Buffer {
  const isRespelled = !winner.key.equals(identity)
  const value = isRespelled ? encodeCopies(identity, [winner]) : (winner.value as Buffer)
  const entry = Buffer.allocUnsafe(HEADER_BYTES + identity.length + value.length)
  const view = viewOf(entry)
  view.setInt32(KEY_LENGTH, (isRespelled ? LISTED << FLAG_SHIFT : 0) | identity.length, true)
  view.setInt32(VALUE_LENGTH, value.length, true)
  writeOffset(view, 0, winner.offset)
  view.setUint16(PARTITION, winner.partition, true)
  view.setFloat64(TIMESTAMP, winner.timestamp, true)
  entry.set(identity, HEADER_BYTES)
  entry.set(value, HEADER_BYTES + identity.length)
  return entry
}

/** Checks a piece's entries, and shows them as the records that they were. `recordStart` is where each entry lies. */
export class EntryGroup extends RecordGroup {
  override hasHeaders(): boolean {
    return false
  }

  /** Pauses each time that it is full. `position` is the snapshot's in the piece's partition. */
  *fillFrom({ piece, buffer, start }: PieceAt, position: number): Generator<void> {
    const end = start + piece.bytes
    this.buffer = buffer
    this.view = viewOf(buffer)
    for (let at = start, left = piece.count; left > 0; yield) {
      this.count = Math.min(left, GROUP_SIZE)
      left -= this.count
      at = this.#parse(at, end, piece.partition, position)
      if (at < 0 || at > end || (left === 0 && at !== end)) throw damaged('an entry makes no sense')
    }
  }

  /** Returns where the entries end, or -1. */
  #parse(from: number, end: number, partition: number, position: number): number {
    const { count, view, recordStart, keyStart, keyLength, valueStart, valueLength, offset, timestamp } = this
    let at = from
    for (let i = 0; i < count; i++) {
      if (end - at < HEADER_BYTES) return -1
      const word = view.getInt32(at + KEY_LENGTH, true)
      const keyBytes = word & KEY_LENGTH_MASK
      const valueBytes = view.getInt32(at + VALUE_LENGTH, true)
      if (valueBytes < 0 || valueBytes > end - at - HEADER_BYTES - keyBytes) return -1
      recordStart[i] = at
      keyStart[i] = at + HEADER_BYTES
      keyLength[i] = keyBytes
      valueStart[i] = at + HEADER_BYTES + keyBytes
      valueLength[i] = valueBytes
      offset[i] = readOffset(view, at)
      timestamp[i] = view.getFloat64(at + TIMESTAMP, true)
      if (view.getUint16(at + PARTITION, true) !== partition) return -1
      if (offset[i] >= position || !Number.isFinite(timestamp[i])) return -1
      if (word !== keyBytes && (word >>> FLAG_SHIFT !== LISTED || !this.#parseListed(i, partition))) return -1
      at += blockSize(HEADER_BYTES + keyBytes + valueBytes)
    }
    return at
  }

  /** Points the record at the key and the value inside its list. */
  #parseListed(i: number, partition: number): boolean {
    const { view, keyStart, keyLength, valueStart, valueLength, offset, timestamp } = this
    const list = valueStart[i]
    const room = valueLength[i] - encoded.COPY_HEADER_BYTES
    if (room < 0) return false
    const keyBytes = encoded.keyLength(view, list)
    if (keyBytes < 0 || keyBytes > room) return false
    keyStart[i] = list + encoded.KEY
    keyLength[i] = keyBytes
    valueStart[i] = encoded.valueStart(view, list)
    valueLength[i] = room - keyBytes
    return (
      encoded.valueLength(view, list) === valueLength[i] &&
      encoded.partition(view, list) === partition &&
      encoded.offset(view, list) === offset[i] &&
      encoded.timestamp(view, list) === timestamp[i]
    )
  }
}
