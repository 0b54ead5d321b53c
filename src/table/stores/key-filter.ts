import { hashBytes } from '../../keys/bytes.js'
import { viewOf } from '../../protocol/wire.js'
import { KEY_FILTER_BITS } from './limits.js'

/** A bit per hash: it knows for certain that a key was never added. */
export class KeyFilter {
  readonly #bits = new Uint8Array(2 ** KEY_FILTER_BITS / 8)
  readonly #seed = (Math.random() * 2 ** 32) | 0

  /** False if the key may have been added before. */
  add(key: Buffer): boolean {
    const bit = hashBytes(viewOf(key), 0, key.length, this.#seed) >>> (32 - KEY_FILTER_BITS)
    const byte = this.#bits[bit >> 3]
    this.#bits[bit >> 3] |= 1 << (bit & 7)
    return this.#bits[bit >> 3] !== byte
  }
}
