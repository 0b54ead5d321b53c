// Loops over words. For short runs they beat the built-ins, which cost a call and two views.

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
