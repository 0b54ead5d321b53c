// An entry of a `KeyIndex`: this header, the key, the value. Offsets have 48 bits and partitions 16.
export const KEY_LENGTH = 0
export const VALUE_LENGTH = 4
const OFFSET_LOW = 8
const OFFSET_HIGH = 12
export const PARTITION = 14
export const TIMESTAMP = 16
export const HEADER_BYTES = 24

/** The key's length shares its word with the flags. The top bit stays clear: the arena marks free blocks with it. */
export const FLAG_SHIFT = 28
export const KEY_LENGTH_MASK = (1 << FLAG_SHIFT) - 1

/** The flag that `putAll` gives to the entry of a record without a value. */
export const TOMBSTONE = 1

const TWO_32 = 2 ** 32

export function readOffset(page: DataView, at: number): number {
  return page.getUint16(at + OFFSET_HIGH, true) * TWO_32 + page.getUint32(at + OFFSET_LOW, true)
}

export function writeOffset(page: DataView, at: number, offset: number): void {
  page.setUint32(at + OFFSET_LOW, offset >>> 0, true)
  page.setUint16(at + OFFSET_HIGH, (offset * (1 / TWO_32)) | 0, true)
}
