import { KEY_FILTER_BITS } from './limits.js'

/** A bit per hash: it knows for certain that a key was never added. */
export class KeyFilter {
  readonly #bits = new Uint8Array(2 ** KEY_FILTER_BITS / 8)

  /** False if the key may have been added before. It goes by the top bits, so hashes in order miss no cache. */
  add(hash: number): boolean {
    const bit = hash >>> (32 - KEY_FILTER_BITS)
    const byte = this.#bits[bit >> 3]
    this.#bits[bit >> 3] |= 1 << (bit & 7)
    return this.#bits[bit >> 3] !== byte
  }
}
