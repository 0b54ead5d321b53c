// Loops over 32-bit words. For short runs they beat the built-in copy and compare, which cost a call and two views.

/** From here on the built-in copy wins. */
const LONG_RUN_BYTES = 256

export function copyBytes(from: DataView, fromAt: number, to: DataView, toAt: number, length: number): void {
  if (length >= LONG_RUN_BYTES) {
    new Uint8Array(to.buffer, to.byteOffset + toAt, length).set(
      new Uint8Array(from.buffer, from.byteOffset + fromAt, length),
    )
    return
  }
  let done = 0
  for (; done + 16 <= length; done += 16) {
    const source = fromAt + done
    const target = toAt + done
    to.setInt32(target, from.getInt32(source, true), true)
    to.setInt32(target + 4, from.getInt32(source + 4, true), true)
    to.setInt32(target + 8, from.getInt32(source + 8, true), true)
    to.setInt32(target + 12, from.getInt32(source + 12, true), true)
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
