// A loop over words. For short runs it beats the built-in copy, which costs a call and two views.

/** From here on the built-in copy wins. */
const LONG_RUN_BYTES = 256

function copyLongRun(from: DataView, fromAt: number, to: DataView, toAt: number, length: number): void {
  const source = new Uint8Array(from.buffer, from.byteOffset + fromAt, length)
  new Uint8Array(to.buffer, to.byteOffset + toAt, length).set(source)
}

export function copyBytes(from: DataView, fromAt: number, to: DataView, toAt: number, length: number): void {
  if (length >= LONG_RUN_BYTES) {
    copyLongRun(from, fromAt, to, toAt, length)
    return
  }
  let done = 0
  // Doubles are the widest words that need no BigInt. They keep every bit unless they are NaN, so those go the slow way.
  for (; done + 32 <= length; done += 32) {
    const source = (fromAt + done) | 0
    const target = (toAt + done) | 0
    const a = from.getFloat64(source, true)
    const b = from.getFloat64((source + 8) | 0, true)
    const c = from.getFloat64((source + 16) | 0, true)
    const d = from.getFloat64((source + 24) | 0, true)
    if (Number.isNaN(a) || Number.isNaN(b) || Number.isNaN(c) || Number.isNaN(d)) break
    to.setFloat64(target, a, true)
    to.setFloat64((target + 8) | 0, b, true)
    to.setFloat64((target + 16) | 0, c, true)
    to.setFloat64((target + 24) | 0, d, true)
  }
  for (; done + 4 <= length; done += 4) to.setInt32(toAt + done, from.getInt32(fromAt + done, true), true)
  for (; done < length; done++) to.setUint8(toAt + done, from.getUint8(fromAt + done))
}
