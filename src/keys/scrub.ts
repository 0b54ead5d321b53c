import { pageOf, positionOf } from './arena.js'
import { HEADER_BYTES } from './entry.js'
import type { KeyIndex } from './key-index.js'

/** The built-in fill wins from here on. */
const LONG_RUN_BYTES = 64

function zero(bytes: Buffer, from: number, to: number): void {
  if (to - from >= LONG_RUN_BYTES) bytes.fill(0, from, to)
  else for (let at = from; at < to; at++) bytes[at] = 0
}

/**
 * Zeroes what is left of deleted and replaced entries: free blocks, and the padding after a value that was overwritten
 * by a shorter one. It pauses often. Until it ends the index may be read, but not changed.
 */
export function scrub(index: KeyIndex): Generator<void> {
  return index.walk(
    () => zero(index.buffer, index.valueStart + index.valueLength, index.keyStart - HEADER_BYTES + index.blockSize()),
    (ref, size) => zero(index.arena.buffers[pageOf(ref)], positionOf(ref) + HEADER_BYTES, positionOf(ref) + size),
  )
}
