import { copyBytes } from '../base/copy-bytes.js'
import {
  At,
  Attribute,
  BATCH_HEADER_BYTES,
  BATCH_PREFIX_BYTES,
  batchSize,
  compressionOf,
  MAGIC,
  type Marker,
  recordCount,
  stampCrc,
} from './batch.js'
import { COMPRESSIONS, type Compression, compress } from './compression.js'
import { NARROW_TIMESTAMP, type RecordGroup, type RecordHeader } from './records.js'
import { setInt64, viewOf } from './wire.js'

export interface BatchHeader {
  baseOffset?: number
  leaderEpoch?: number
  /** See `prepareCompression`. */
  compression?: Compression
  /** The builder's `records` in that compression, if the caller has them. */
  compressed?: Buffer
  /** `Attribute` bits other than the codec. */
  attributes?: number
  /** Defaults to the last record's. The cleaner keeps the original's. */
  lastOffsetDelta?: number
  /** Defaults to the records' highest. */
  maxTimestamp?: number
  producerId?: number
  producerEpoch?: number
  baseSequence?: number
}

const NO_HEADERS: readonly RecordHeader[] = []

function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value
}

function varintSize(value: number): number {
  let size = 1
  for (let rest = zigzag(value); rest >= 128; rest /= 128) size++
  return size
}

/** Returns where it ends. */
function putVarint(buffer: Buffer, start: number, value: number): number {
  let at = start
  let rest = zigzag(value)
  for (; rest >= 128; rest = Math.floor(rest / 128)) buffer[at++] = (rest & 0x7f) | 0x80
  buffer[at] = rest
  return at + 1
}

/** A bigint where a number would round it. */
type Timestamp = number | bigint

function isNarrow(timestamp: Timestamp): timestamp is number {
  return typeof timestamp === 'number' && Math.abs(timestamp) < NARROW_TIMESTAMP
}

/** The varint of a difference that a number can't hold. Like Java's, it wraps at 64 bits. */
function wideDelta(timestamp: Timestamp, base: Timestamp): number[] {
  const delta = BigInt.asIntN(64, BigInt(timestamp) - BigInt(base))
  const bytes: number[] = []
  let rest = (delta << 1n) ^ (delta >> 63n)
  for (; rest >= 128n; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80)
  return [...bytes, Number(rest)]
}

function setTimestamp(view: DataView, at: number, timestamp: Timestamp): void {
  if (typeof timestamp === 'bigint') view.setBigInt64(at, timestamp)
  else setInt64(view, at, timestamp)
}

function fieldSize(bytes: Uint8Array | null): number {
  return bytes ? varintSize(bytes.length) + bytes.length : 1
}

/** Encodes records into one batch. Call `reset` to build another in the same memory. */
export class BatchBuilder {
  count = 0
  #buffer: Buffer
  /** Made when a record is first copied, since a small batch would not earn it back. */
  #view: DataView | undefined
  #at = BATCH_HEADER_BYTES
  #baseTimestamp: Timestamp | undefined
  #maxTimestamp: Timestamp = -1
  #lastOffsetDelta = -1
  /** The compression that the records of an adopted batch already have. */
  #adopted: Compression | undefined

  /** Takes a capacity, or memory that has room for a batch's header. */
  constructor(memory: number | Buffer = 1024) {
    this.#buffer = typeof memory === 'number' ? Buffer.allocUnsafe(Math.max(memory, BATCH_HEADER_BYTES)) : memory
  }

  /** All that it holds or may write to. */
  get memory(): Buffer {
    return this.#buffer
  }

  /** The part that is compressed. */
  get records(): Buffer {
    return this.#buffer.subarray(BATCH_HEADER_BYTES, this.#at)
  }

  /** The size so far, uncompressed. */
  get size(): number {
    return this.#at
  }

  /** Timestamps are stored relative to `baseTimestamp`: by default the first record's. */
  reset(baseTimestamp?: number): this {
    this.count = 0
    this.#at = BATCH_HEADER_BYTES
    this.#baseTimestamp = baseTimestamp
    this.#adopted = undefined
    this.#maxTimestamp = this.#lastOffsetDelta = -1
    return this
  }

  append(
    key: Uint8Array | null,
    value: Uint8Array | null,
    timestamp: number,
    headers: readonly RecordHeader[] = NO_HEADERS,
    offsetDelta: number = this.#lastOffsetDelta + 1,
  ): this {
    const headerFields =
      headers.length === 0 ? undefined : headers.flatMap(({ name, value }) => [Buffer.from(name), value])
    let size = fieldSize(key) + fieldSize(value) + varintSize(headers.length)
    if (headerFields) for (const field of headerFields) size += fieldSize(field)
    this.#beginRecord(size, this.#deltaOf(timestamp), offsetDelta)
    this.#field(key)
    this.#field(value)
    this.#varint(headers.length)
    if (headerFields) for (const field of headerFields) this.#field(field)
    return this
  }

  /** Appends a record that was read, with its key, value, headers and timestamp. */
  appendFrom(group: RecordGroup, index: number, offsetDelta: number = this.#lastOffsetDelta + 1): this {
    const keyLength = group.keyLength[index]
    const start = group.keyStart[index]
    const end = group.recordEnd[index]
    const delta = this.#deltaOf(group.exactTimestamp(index) ?? group.timestamp[index])
    this.#beginRecord(varintSize(keyLength) + end - start, delta, offsetDelta)
    this.#varint(keyLength)
    this.#view ??= viewOf(this.#buffer)
    copyBytes(group.view, start, this.#view, this.#at, end - start)
    this.#at += end - start
    return this
  }

  /** Takes the records of a batch that has no holes, as they are. The builder must have room, and takes no more. */
  adopt(view: DataView, at: number): void {
    this.#at = batchSize(view, at)
    this.#buffer.set(new Uint8Array(view.buffer, view.byteOffset + at, this.#at))
    this.count = recordCount(view, at)
    this.#lastOffsetDelta = this.count - 1
    this.#baseTimestamp = view.getBigInt64(at + At.baseTimestamp)
    this.#maxTimestamp = view.getBigInt64(at + At.maxTimestamp)
    this.#adopted = compressionOf(view, at)
  }

  /** The encoded batch. It may lie in the builder's memory, and then lasts until the next `reset`. */
  finish(header: BatchHeader = {}): Buffer {
    const compression = this.count === 0 ? 'none' : (this.#adopted ?? header.compression ?? 'none')
    let batch = this.#buffer.subarray(0, this.#at)
    if (compression !== 'none' && !this.#adopted) {
      batch = Buffer.concat([
        batch.subarray(0, BATCH_HEADER_BYTES),
        header.compressed ?? compress(compression, this.records),
      ])
    }
    const view = viewOf(batch)
    setInt64(view, At.baseOffset, header.baseOffset ?? 0)
    view.setInt32(At.length, batch.length - BATCH_PREFIX_BYTES)
    view.setInt32(At.leaderEpoch, header.leaderEpoch ?? -1)
    view.setInt8(At.magic, MAGIC)
    view.setInt16(
      At.attributes,
      ((header.attributes ?? 0) & ~Attribute.compression) | COMPRESSIONS.indexOf(compression),
    )
    view.setInt32(At.lastOffsetDelta, header.lastOffsetDelta ?? this.#lastOffsetDelta)
    setTimestamp(view, At.baseTimestamp, this.#baseTimestamp ?? -1)
    setTimestamp(view, At.maxTimestamp, header.maxTimestamp ?? this.#maxTimestamp)
    setInt64(view, At.producerId, header.producerId ?? -1)
    view.setInt16(At.producerEpoch, header.producerEpoch ?? -1)
    view.setInt32(At.baseSequence, header.baseSequence ?? -1)
    view.setInt32(At.recordCount, this.count)
    stampCrc(view, 0)
    return batch
  }

  /** Takes in the next record's timestamp. Returns its distance from the base, as bytes if no number can hold that. */
  #deltaOf(timestamp: Timestamp): number | number[] {
    this.#baseTimestamp ??= timestamp
    const base = this.#baseTimestamp
    if (timestamp > this.#maxTimestamp) this.#maxTimestamp = timestamp
    return isNarrow(timestamp) && isNarrow(base) ? timestamp - base : wideDelta(timestamp, base)
  }

  /** Writes what precedes the key, and makes room for `restBytes` after it. */
  #beginRecord(restBytes: number, delta: number | number[], offsetDelta: number): void {
    const size =
      1 + (typeof delta === 'number' ? varintSize(delta) : delta.length) + varintSize(offsetDelta) + restBytes
    const end = this.#at + varintSize(size) + size
    if (end > this.#buffer.length) this.#grow(end)
    const buffer = this.#buffer
    let at = putVarint(buffer, this.#at, size)
    buffer[at++] = 0
    if (typeof delta === 'number') at = putVarint(buffer, at, delta)
    else for (let i = 0; i < delta.length; i++) buffer[at++] = delta[i]
    this.#at = putVarint(buffer, at, offsetDelta)
    this.#lastOffsetDelta = offsetDelta
    this.count++
  }

  #grow(size: number): void {
    const grown = Buffer.allocUnsafe(Math.max(size, 2 * this.#buffer.length))
    this.#buffer.copy(grown, 0, 0, this.#at)
    this.#buffer = grown
    this.#view = undefined
  }

  #varint(value: number): void {
    this.#at = putVarint(this.#buffer, this.#at, value)
  }

  #field(bytes: Uint8Array | null): void {
    this.#varint(bytes ? bytes.length : -1)
    if (!bytes) return
    this.#buffer.set(bytes, this.#at)
    this.#at += bytes.length
  }
}

/** The control batch that ends a transaction in one partition. */
export function markerBatch(marker: Marker & { timestamp: number; baseOffset?: number }): Buffer {
  const key = Buffer.from([0, 0, 0, marker.type])
  const versionAndCoordinatorEpoch = Buffer.alloc(6)
  return new BatchBuilder(128)
    .append(key, versionAndCoordinatorEpoch, marker.timestamp)
    .finish({ ...marker, attributes: Attribute.control | Attribute.transactional })
}
