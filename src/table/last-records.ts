import { copyBytes } from '../base/copy-bytes.js'
import { ByteList } from '../keys/byte-list.js'
import { TOMBSTONE } from '../keys/entry.js'
import { KeyIndex } from '../keys/key-index.js'
import type { RecordGroup } from '../protocol/records.js'
import { type Copy, decodeCopies, winnerOf } from './copies.js'
import * as encoded from './encoded-copy.js'
import { MAX_PARTITIONS } from './limits.js'

const SPLIT = 2
const MARKED = 4
const LENGTH_BYTES = 4

/** The partition of a key that has no record yet. */
const NOWHERE = MAX_PARTITIONS - 1
const NO_BYTES: Buffer = Buffer.alloc(0)

/**
 * Each key's last record in each partition, as some bytes that the caller chooses: its payload. Like `index`, this is a
 * cursor: all but `seekOrAdd` speak of the current key.
 *
 * One record is in front: the entry's fields are its own, and the entry's value starts with its payload. In a split key
 * the others follow, and last the length of that payload. They are copies whose `key` carries the payload, since the
 * table's rule never reads a copy's bytes.
 */
export class LastRecords {
  readonly index: KeyIndex
  readonly #list = new ByteList()

  /** Under one seed, two of these keep their keys in the same order, which makes comparing them quicker. */
  constructor(seed?: number) {
    this.index = new KeyIndex(seed)
  }

  seekOrAdd(view: DataView, start: number, length: number): void {
    if (!this.index.find(view, start, length)) this.add(view, start, length)
  }

  /** Adds the key that the index has just missed, without a record. */
  add(view: DataView, start: number, length: number, payloadLength = 0): void {
    this.index.insert(view, start, length, payloadLength)
    this.index.partition = NOWHERE
  }

  /** Folds in a record of the current key, and leaves the winner in front. Says whether that is this record. */
  put(partition: number, group: RecordGroup, i: number, payload: DataView, start: number, length: number): boolean {
    const { index } = this
    const staysInFront = index.partition === partition && group.timestamp[i] > index.timestamp
    if (this.isSplit || (index.partition !== NOWHERE && index.partition !== partition)) this.turnTo(partition, length)
    else index.resizeValue(length)
    this.#stamp(partition, group.offset[i], group.timestamp[i], group.valueLength[i] < 0)
    copyBytes(payload, start, index.view, index.valueStart, length)
    if (this.isSplit && !staysInFront) {
      const winner = winnerOf(this.copies()) as Copy
      if (winner.partition !== partition) this.turnTo(winner.partition, winner.key.length)
    }
    return index.partition === partition
  }

  /**
   * Brings a partition's record to the front, with room for a payload of this length. False if the key has none there:
   * the caller then writes all of it. The key must be split already, or have its record in another partition.
   */
  turnTo(partition: number, payloadLength: number): boolean {
    const { index } = this
    const { view, length } = this.listAll()
    let at = 0
    while (at < length && encoded.partition(view, at) !== partition) at = encoded.end(view, at)
    const end = at < length ? encoded.end(view, at) : length
    const othersLength = length - (end - at)
    index.resizeValue(payloadLength + othersLength + LENGTH_BYTES)
    index.flags |= SPLIT
    index.partition = partition
    const others = index.valueStart + payloadLength
    copyBytes(view, 0, index.view, others, at)
    copyBytes(view, end, index.view, others + at, length - end)
    index.view.setUint32(others + othersLength, payloadLength, true)
    if (at === length) return false
    this.#stamp(partition, encoded.offset(view, at), encoded.timestamp(view, at), encoded.valueLength(view, at) < 0)
    copyBytes(
      view,
      at + encoded.KEY,
      index.view,
      index.valueStart,
      Math.min(payloadLength, encoded.keyLength(view, at)),
    )
    return true
  }

  /** The one in front first. Their payloads are views, good until the next change. */
  copies(): Copy[] {
    const { bytes, length } = this.listAll()
    return decodeCopies(NO_BYTES, bytes.subarray(0, length))
  }

  get payloadLength(): number {
    const { view, valueStart, valueLength } = this.index
    return this.isSplit ? view.getUint32(valueStart + valueLength - LENGTH_BYTES, true) : valueLength
  }

  get isLive(): boolean {
    return this.index.partition !== NOWHERE && (this.index.flags & TOMBSTONE) === 0
  }

  get isSplit(): boolean {
    return (this.index.flags & SPLIT) !== 0
  }

  /** A bit for the caller. */
  get isMarked(): boolean {
    return (this.index.flags & MARKED) !== 0
  }

  set isMarked(isMarked: boolean) {
    this.index.flags = (this.index.flags & ~MARKED) | (isMarked ? MARKED : 0)
  }

  /** All the key's records as encoded copies, in memory apart from the entry's. Good until the next change. */
  listAll(): ByteList {
    const { view, valueStart, valueLength, partition, offset, timestamp, flags } = this.index
    const { payloadLength } = this
    const list = this.#list
    list.rewind()
    list.reserve(encoded.COPY_HEADER_BYTES + payloadLength)
    encoded.writePlace(list.view, 0, partition, offset, timestamp)
    list.length = encoded.writeLengths(list.view, 0, payloadLength, flags & TOMBSTONE ? -1 : 0)
    copyBytes(view, valueStart, list.view, encoded.KEY, payloadLength)
    if (this.isSplit) list.writeFrom(view, valueStart + payloadLength, valueLength - payloadLength - LENGTH_BYTES)
    return list
  }

  #stamp(partition: number, offset: number, timestamp: number, isTombstone: boolean): void {
    const { index } = this
    index.flags = (index.flags & ~TOMBSTONE) | (isTombstone ? TOMBSTONE : 0)
    index.partition = partition
    index.offset = offset
    index.timestamp = timestamp
  }
}
