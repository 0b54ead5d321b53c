import { type Arena, blockSize, pageOf, positionOf } from './arena.js'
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
} from './entry.js'

/** Points at one entry of an arena, and reads and writes its fields in place. */
export class EntryCursor {
  /** The page that holds the current entry. */
  view: DataView = new DataView(new ArrayBuffer(0))
  readonly arena: Arena
  protected ref = 0
  protected at = 0

  constructor(arena: Arena) {
    this.arena = arena
  }

  /** Points at every entry in the order of memory, which spares a scan's cache misses. Nothing may change meanwhile. */
  walk(visit: () => void, visitFree?: (ref: number, size: number) => void): Generator<void> {
    return this.arena.walk((ref) => {
      this.point(ref)
      visit()
      return this.blockSize()
    }, visitFree)
  }

  /** The page of `view`, as a buffer. */
  get buffer(): Buffer {
    return this.arena.buffers[pageOf(this.ref)]
  }

  get keyStart(): number {
    return this.at + HEADER_BYTES
  }

  get keyLength(): number {
    return this.view.getInt32(this.at + KEY_LENGTH, true) & KEY_LENGTH_MASK
  }

  get valueStart(): number {
    return this.keyStart + this.keyLength
  }

  get valueLength(): number {
    return this.view.getInt32(this.at + VALUE_LENGTH, true)
  }

  /** A view of the key, good until the index changes. */
  key(): Buffer {
    return this.buffer.subarray(this.keyStart, this.valueStart)
  }

  /** A view of the value, good until the index changes. */
  value(): Buffer {
    const start = this.valueStart
    return this.buffer.subarray(start, start + this.valueLength)
  }

  /** Three bits for the user of the index. */
  get flags(): number {
    return this.view.getInt32(this.at + KEY_LENGTH, true) >>> FLAG_SHIFT
  }

  set flags(flags: number) {
    this.view.setInt32(this.at + KEY_LENGTH, (flags << FLAG_SHIFT) | this.keyLength, true)
  }

  get partition(): number {
    return this.view.getUint16(this.at + PARTITION, true)
  }

  set partition(partition: number) {
    this.view.setUint16(this.at + PARTITION, partition, true)
  }

  get offset(): number {
    return readOffset(this.view, this.at)
  }

  set offset(offset: number) {
    writeOffset(this.view, this.at, offset)
  }

  get timestamp(): number {
    return this.view.getFloat64(this.at + TIMESTAMP, true)
  }

  set timestamp(timestamp: number) {
    this.view.setFloat64(this.at + TIMESTAMP, timestamp, true)
  }

  protected point(ref: number): void {
    this.ref = ref
    this.view = this.arena.views[pageOf(ref)]
    this.at = positionOf(ref)
  }

  blockSize(): number {
    return blockSize(HEADER_BYTES + this.keyLength + this.valueLength)
  }
}
