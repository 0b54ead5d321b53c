// Loops over words. For short runs they beat the built-in copy and compare, which cost a call and two views.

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

export function sameBytes(a: DataView, aAt: number, b: DataView, bAt: number, length: number): boolean {
  let done = 0
  for (; done + 4 <= length; done += 4) if (a.getInt32(aAt + done, true) !== b.getInt32(bAt + done, true)) return false
  for (; done < length; done++) if (a.getUint8(aAt + done) !== b.getUint8(bAt + done)) return false
  return true
}

function mix(hash: number, word: number): number {
  const spread = Math.imul(hash ^ word, 0x85ebca6b)
  return Math.imul(spread ^ (spread >>> 15), 0xc2b2ae35)
}

/** A seeded hash for keyfold's own tables. Partitioners have their own. */
export function hashBytes(view: DataView, start: number, length: number, seed: number): number {
  const end = start + length
  let hash = seed ^ length
  let at = start
  for (; at + 4 <= end; at += 4) hash = mix(hash, view.getInt32(at, true))
  let tail = 0
  for (; at < end; at++) tail = (tail << 8) | view.getUint8(at)
  return mix(hash ^ (hash >>> 16), tail)
}
