import { copyBytes } from '../../base/copy-bytes.js'
import type { KeyIndex } from '../../keys/key-index.js'
import {
  At,
  Attribute,
  attributes,
  BATCH_HEADER_BYTES,
  BATCH_PREFIX_BYTES,
  baseOffset,
  baseSequence,
  baseTimestamp,
  batchSize,
  compressionOf,
  lastOffsetDelta,
  leaderEpoch,
  nextOffset,
  producerEpoch,
  producerId,
  recordCount,
  stampCrc,
} from '../../protocol/batch.js'
import { BatchBuilder } from '../../protocol/batch-builder.js'
import type { Compression } from '../../protocol/compression.js'
import { GROUP_SIZE, RecordCursor, RecordGroup } from '../../protocol/records.js'
import { setInt64 } from '../../protocol/wire.js'
import type { Producers } from '../append/producers.js'
import { repack } from '../segment/repack.js'
import type { CleanerOffsetMap } from './key-map.js'
import type { SegmentWriter } from './segment-writer.js'

export interface Removed {
  recordsRemoved: number
  tombstonesRemoved: number
}

export interface FilterRules {
  map: CleanerOffsetMap
  producers: Producers
  /** When the pass began. */
  nowMs: number
  /** For the tombstones and markers that this pass is the first to keep. */
  newHorizonMs: number
  /** For a pass that only erases: the records of these keys go, and nothing is given a horizon. */
  erased?: KeyIndex
}

const horizonOf = (view: DataView, at: number): number | undefined =>
  attributes(view, at) & Attribute.deleteHorizon ? baseTimestamp(view, at) : undefined

function noteHorizon({ segment: { record } }: SegmentWriter, horizonMs: number): void {
  if (record.horizonMs < 0 || horizonMs < record.horizonMs) record.horizonMs = horizonMs
}

/** Decides the fate of each batch of one pass, from the log's start on, by Kafka's rules. */
export class BatchFilter implements Removed {
  recordsRemoved = 0
  tombstonesRemoved = 0
  /** The newest timestamp of a tombstone that has gone although nothing replaced it. */
  expiredToMs = -1
  readonly #rules: FilterRules
  readonly #map: CleanerOffsetMap
  /** Producers of which a transactional batch has been met since their last marker. */
  readonly #inTransaction = new Set<number>()
  readonly #cursor = new RecordCursor()
  readonly #group = new RecordGroup()
  readonly #builder = new BatchBuilder()
  /** Which records of the group are the latest of their keys. */
  readonly #isLatest = new Uint8Array(GROUP_SIZE)

  constructor(rules: FilterRules) {
    this.#rules = rules
    this.#map = rules.map
  }

  /** Writes what is left of the batch, if anything. */
  filter(buffer: Buffer, view: DataView, at: number, out: SegmentWriter): void {
    const flags = attributes(view, at)
    const isSpared = baseOffset(view, at) >= this.#map.endOffset || (this.#rules.erased && flags & Attribute.control)
    if (isSpared) out.copy(buffer, at, batchSize(view, at))
    else if (flags & Attribute.control) this.#filterMarker(buffer, view, at, out)
    else {
      if (flags & Attribute.transactional) this.#inTransaction.add(producerId(view, at))
      this.#filterData(buffer, view, at, out)
    }
  }

  #filterMarker(buffer: Buffer, view: DataView, at: number, out: SegmentWriter): void {
    const horizonMs = horizonOf(view, at)
    if (recordCount(view, at) === 0) this.#emptied(view, at, out)
    else if (this.#inTransaction.delete(producerId(view, at))) out.copy(buffer, at, batchSize(view, at))
    else if (horizonMs === undefined) out.copy(this.#withHorizon(buffer, view, at, 'none'))
    else if (horizonMs > this.#rules.nowMs) out.copy(buffer, at, batchSize(view, at))
    else this.#emptied(view, at, out)
  }

  #filterData(buffer: Buffer, view: DataView, at: number, out: SegmentWriter): void {
    const map = this.#map
    const count = recordCount(view, at)
    const from = baseOffset(view, at)
    const to = nextOffset(view, at)
    const isDirty = from >= map.startOffset
    if (count === 0 || (isDirty && map.countLatest(from, to) === 0)) {
      // Aborted batches end here too: the map leaves them out.
      this.recordsRemoved += count
      if (isDirty) this.tombstonesRemoved += map.countTombstones(from, to)
      this.#emptied(view, at, out)
      return
    }
    // A clean batch without a horizon has no tombstone.
    const isUntouched = isDirty
      ? map.countLatest(from, to) === count && map.countTombstones(from, to) === 0
      : map.keys.size === 0 && !this.#rules.erased && horizonOf(view, at) === undefined
    if (isUntouched) out.copy(buffer, at, batchSize(view, at))
    else this.#filterRecords(buffer, view, at, out)
  }

  /** Puts the surviving records' bytes behind the batch's header in the output, and then makes that a batch. */
  #filterRecords(buffer: Buffer, view: DataView, at: number, out: SegmentWriter): void {
    const group = this.#group
    const isLatest = this.#isLatest
    const { recordStart, recordEnd, valueLength, timestamp } = group
    const isDirty = baseOffset(view, at) >= this.#map.startOffset
    const compression = compressionOf(view, at)
    const horizonMs = horizonOf(view, at)
    const dropsTombstones = horizonMs !== undefined && horizonMs <= this.#rules.nowMs
    this.#cursor.open(buffer, view, at)
    this.#cursor.next(group)
    out.reserve(compression === 'none' ? batchSize(view, at) : BATCH_HEADER_BYTES + group.buffer.length)
    const target = out.view
    let end = out.at + BATCH_HEADER_BYTES
    let kept = 0
    let newest = -1
    let keepsTombstone = false
    do {
      if (this.#rules.erased) this.#judgeErased(this.#rules.erased)
      else if (isDirty) this.#judgeDirty()
      else this.#judgeClean()
      for (let i = 0; i < group.count; i++) {
        const isTombstone = valueLength[i] < 0
        if (isLatest[i] === 0 || (isTombstone && dropsTombstones)) {
          if (isTombstone) this.tombstonesRemoved++
          if (isLatest[i] !== 0) this.expiredToMs = Math.max(this.expiredToMs, timestamp[i])
          continue
        }
        const length = recordEnd[i] - recordStart[i]
        copyBytes(group.view, recordStart[i], target, end, length)
        end += length
        kept++
        keepsTombstone ||= isTombstone
        if (timestamp[i] > newest) newest = timestamp[i]
      }
    } while (this.#cursor.next(group))

    const removed = recordCount(view, at) - kept
    const needsHorizon = keepsTombstone && horizonMs === undefined && !this.#rules.erased
    this.recordsRemoved += removed
    if (keepsTombstone && horizonMs !== undefined) noteHorizon(out, horizonMs)
    if (kept === 0) this.#emptied(view, at, out)
    else if (removed === 0 && !needsHorizon) out.copy(buffer, at, batchSize(view, at))
    else {
      this.#putHeader(view, at, out, kept, end)
      if (needsHorizon) {
        noteHorizon(out, this.#rules.newHorizonMs)
        out.copy(this.#withHorizon(out.buffer, out.view, out.at, compression))
      } else this.#seal(out, newest, compression)
    }
  }

  /** Makes the records that lie in the output up to `end` an uncompressed batch, as yet without a CRC. */
  #putHeader(view: DataView, at: number, out: SegmentWriter, count: number, end: number): void {
    copyBytes(view, at, out.view, out.at, BATCH_HEADER_BYTES)
    out.view.setInt32(out.at + At.length, end - out.at - BATCH_PREFIX_BYTES)
    out.view.setInt16(out.at + At.attributes, attributes(view, at) & ~Attribute.compression)
    out.view.setInt32(out.at + At.recordCount, count)
  }

  #seal(out: SegmentWriter, newest: number, compression: Compression): void {
    const { buffer, view, at } = out
    setInt64(view, at + At.maxTimestamp, newest)
    if (compression === 'none') {
      stampCrc(view, at)
      out.commit()
    } else {
      const records = buffer.subarray(at + BATCH_HEADER_BYTES, at + batchSize(view, at))
      out.copy(repack(buffer.subarray(at), records, compression))
    }
  }

  #judgeDirty(): void {
    const { latest, startOffset } = this.#map
    const { count, offset } = this.#group
    for (let i = 0; i < count; i++) {
      const bit = (offset[i] - startOffset) | 0
      this.#isLatest[i] = (latest[bit >> 5] >>> bit) & 1
    }
  }

  #judgeErased(erased: KeyIndex): void {
    const { count, view, keyStart, keyLength } = this.#group
    const hashes = erased.hashAll(this.#group)
    for (let i = 0; i < count; i++) {
      this.#isLatest[i] = keyLength[i] >= 0 && erased.seek(hashes[i], view, keyStart[i], keyLength[i]) ? 0 : 1
    }
  }

  #judgeClean(): void {
    const { keys } = this.#map
    if (keys.size === 0) this.#isLatest.fill(1)
    else {
      const later = keys.getAll(this.#group)
      for (let i = 0; i < this.#group.count; i++) this.#isLatest[i] = later[i] < 0 ? 1 : 0
    }
  }

  /** The horizon takes the base timestamp's place, so each record's delta is encoded anew. */
  #withHorizon(buffer: Buffer, view: DataView, at: number, compression: Compression): Buffer {
    const group = this.#group
    const builder = this.#builder.reset(this.#rules.newHorizonMs)
    const base = baseOffset(view, at)
    this.#cursor.open(buffer, view, at)
    while (this.#cursor.next(group)) {
      for (let i = 0; i < group.count; i++) builder.appendFrom(group, i, group.offset[i] - base)
    }
    return builder.finish({
      baseOffset: base,
      leaderEpoch: leaderEpoch(view, at),
      compression,
      attributes: attributes(view, at) | Attribute.deleteHorizon,
      lastOffsetDelta: lastOffsetDelta(view, at),
      producerId: producerId(view, at),
      producerEpoch: producerEpoch(view, at),
      baseSequence: baseSequence(view, at),
    })
  }

  /** A batch without records goes, unless its header holds the pass's last offset or a producer's last sequence. */
  #emptied(view: DataView, at: number, out: SegmentWriter): void {
    if (nextOffset(view, at) !== this.#map.endOffset && !this.#isLastOfProducer(view, at)) return
    out.reserve(BATCH_HEADER_BYTES)
    this.#putHeader(view, at, out, 0, out.at + BATCH_HEADER_BYTES)
    out.view.setInt16(out.at + At.attributes, attributes(out.view, out.at) & ~Attribute.deleteHorizon)
    setInt64(out.view, out.at + At.baseTimestamp, -1)
    stampCrc(out.view, out.at)
    out.commit()
  }

  #isLastOfProducer(view: DataView, at: number): boolean {
    const producer = this.#rules.producers.get(producerId(view, at))
    if (!producer) return false
    if (producer.lastDataOffset >= 0) return producer.lastDataOffset === baseOffset(view, at)
    return (attributes(view, at) & Attribute.control) !== 0 && producer.epoch === producerEpoch(view, at)
  }
}
