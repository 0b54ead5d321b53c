// The bytes of a copy, as every store, snapshot and tool holds it: partition, offset, timestamp, key length (-1: the
// key is its own identity), key, value length (-1: a tombstone), value. These functions make no object.

export const COPY_HEADER_BYTES = 2 + 6 + 8 + 4 + 4
const OFFSET = 2
const TIMESTAMP = 8
const KEY_LENGTH = 16
export const KEY = 20

export const partition = (view: DataView, at: number): number => view.getUint16(at, true)
export const offset = (view: DataView, at: number): number =>
  view.getUint32(at + OFFSET, true) + view.getUint16(at + OFFSET + 4, true) * 2 ** 32
export const timestamp = (view: DataView, at: number): number => view.getFloat64(at + TIMESTAMP, true)
export const keyLength = (view: DataView, at: number): number => view.getInt32(at + KEY_LENGTH, true)
export const valueStart = (view: DataView, at: number): number =>
  at + COPY_HEADER_BYTES + Math.max(keyLength(view, at), 0)
export const valueLength = (view: DataView, at: number): number => view.getInt32(valueStart(view, at) - 4, true)
export const end = (view: DataView, at: number): number => valueStart(view, at) + Math.max(valueLength(view, at), 0)

export function writePlace(view: DataView, at: number, partition: number, offset: number, timestamp: number): void {
  view.setUint16(at, partition, true)
  view.setUint32(at + OFFSET, offset >>> 0, true)
  view.setUint16(at + OFFSET + 4, (offset * 2 ** -32) | 0, true)
  view.setFloat64(at + TIMESTAMP, timestamp, true)
}

/** Returns where the value's bytes go. The key's go to `at + KEY`. */
export function writeLengths(view: DataView, at: number, keyLength: number, valueLength: number): number {
  view.setInt32(at + KEY_LENGTH, keyLength, true)
  const start = valueStart(view, at)
  view.setInt32(start - 4, valueLength, true)
  return start
}
