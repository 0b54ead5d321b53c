import { lazy, lazyModule } from '../base/lazy.js'

const native = lazyModule<typeof import('@node-rs/crc32')>('@node-rs/crc32')

/** Below this, as with a batch of one record, the call into the library costs more than looking the bytes up. */
const NATIVE_FROM_BYTES = 768

/** Castagnoli's, with its bits reversed. */
const POLYNOMIAL = 0x82f63b78

/** Eight tables of 256: table `n` has what a byte adds to the checksum when `n` more follow it. */
const tables = lazy(() => {
  const table = new Int32Array(8 * 256)
  for (let byte = 0; byte < 256; byte++) {
    let crc = byte
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (POLYNOMIAL & -(crc & 1))
    table[byte] = crc
  }
  for (let i = 256; i < table.length; i++) table[i] = (table[i - 256] >>> 8) ^ table[table[i - 256] & 0xff]
  return table
})

function ofShortRun(view: DataView, start: number, end: number): number {
  const table = tables()
  let crc = -1
  let at = start
  for (; at + 8 <= end; at += 8) {
    const low = crc ^ view.getInt32(at, true)
    const high = view.getInt32(at + 4, true)
    crc =
      table[768 + (high & 0xff)] ^
      table[512 + ((high >>> 8) & 0xff)] ^
      table[256 + ((high >>> 16) & 0xff)] ^
      table[high >>> 24] ^
      (table[1792 + (low & 0xff)] ^ table[1536 + ((low >>> 8) & 0xff)]) ^
      (table[1280 + ((low >>> 16) & 0xff)] ^ table[1024 + (low >>> 24)])
  }
  for (; at < end; at++) crc = (crc >>> 8) ^ table[(crc ^ view.getUint8(at)) & 0xff]
  return ~crc
}

/** As a signed 32-bit integer. */
export function crc32c(view: DataView, start: number, length: number): number {
  if (length < NATIVE_FROM_BYTES) return ofShortRun(view, start, start + length)
  return native().crc32c(new Uint8Array(view.buffer, view.byteOffset + start, length)) | 0
}
