// Finds keys that are one key to their writers and several to the log.

import { groupBy } from '../../base/group-by.js'
import { isSpace, OPEN_BRACE, OPEN_BRACKET, QUOTE } from '../../codecs/json-text.js'
import { familyOf, KeySchemaIds } from '../../codecs/key-family.js'
import { HEADER_BYTES, schemaIdOf } from '../../codecs/registry/frame.js'
import type { FormatName } from '../../files/formats/format.js'
import { hashBytes } from '../../keys/bytes.js'
import { type Copy, liveWinnerOf } from '../../table/copies.js'
import { VARIANT_GROUPS } from '../limits.js'
import { addFork, hidesValue, noForks } from './forked-keys.js'
import type { KeyTally } from './key-tally.js'
import type { ForkedKeys, ScanEvidence } from './types.js'

const IS_DELIMITER = new Uint8Array(256)
for (const byte of Buffer.from('{},')) IS_DELIMITER[byte] = 1

/** An escape, or a number that is not a plain integer. */
const RESPELLABLE = /\\|[:,[]\s*(?:-0|-?\d+[.eE])/

/** The same for any spelling. Fields are summed, so that most keys need not be parsed to sort them. */
function jsonFingerprint(key: Buffer): number {
  const bytes = RESPELLABLE.test(key.toString('latin1')) ? familyOf(key) : key
  let total = 0
  let part = 0
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at]
    if (IS_DELIMITER[byte]) {
      total = (total + Math.imul(part ^ (part >>> 15), 0x85ebca6b)) | 0
      part = 0
    } else if (!isSpace(byte)) part = Math.imul(part ^ byte, 0x01000193)
  }
  return (total + part) | 0
}

/** A first pass notes a cheap fingerprint of each key. Only keys that share one are then compared in full. */
export class VariantFinder {
  readonly #tally: KeyTally
  readonly #format: FormatName | undefined
  readonly #schemaIds = new KeySchemaIds()
  #fingerprints: Int32Array | undefined
  #count = 0
  #framedKeys = 0

  constructor(tally: KeyTally, keyFormat: FormatName | undefined) {
    this.#tally = tally
    this.#format = keyFormat
  }

  /** Takes the tally's current key. */
  visit(): void {
    const { index } = this.#tally
    const id = this.#schemaId()
    if (id >= 0) {
      this.#framedKeys++
      this.#schemaIds.add(id, index.keyLength)
    } else if (!this.#isJson()) return
    this.#fingerprints ??= new Int32Array(index.size)
    this.#fingerprints[this.#count++] = this.#fingerprint()
  }

  /** Takes a JSON key out of `splitKeys.hidden` if it lives on in another spelling. */
  async result(
    { hidden }: ForkedKeys,
    signal?: AbortSignal,
  ): Promise<Pick<ScanEvidence, 'schemaIdVariants' | 'jsonVariants'>> {
    const tally = this.#tally
    const { shared, scale } = this.#sharedFingerprints()
    const isScaled = scale > 1
    const found = { schemaIdVariants: { ...noForks(), isScaled }, jsonVariants: { ...noForks(), isScaled } }
    if (shared.size === 0) return found
    const hasFramedKeys = this.#hasFramedKeys()
    const groups = new Map<string, Copy[]>()
    await tally.forEach(() => {
      const isFramed = this.#schemaId() >= 0
      if (!(isFramed ? hasFramedKeys : this.#isJson()) || !shared.has(this.#fingerprint())) return
      if (groups.size > 4 * VARIANT_GROUPS) return
      const identity = `${isFramed}:${familyOf(tally.index.key()).toString('latin1')}`
      if (!groups.get(identity)?.push(...tally.copies())) groups.set(identity, tally.copies())
    }, signal)
    for (const copies of groups.values()) {
      const [{ key }] = copies
      const isFramed = key[0] === 0
      // Keys that start with a small number and go on alike differ before the last byte of a would-be schema id.
      const differs = (other: Copy): boolean =>
        isFramed ? other.key[HEADER_BYTES - 1] !== key[HEADER_BYTES - 1] : !other.key.equals(key)
      // Both spellings have to be in the tally's sample.
      const weight = scale * tally.scale ** 2
      if (copies.some(differs)) addFork(isFramed ? found.schemaIdVariants : found.jsonVariants, weight, copies)
      if (isFramed || !liveWinnerOf(copies)) continue
      const spellings = [...groupBy(copies, (copy) => copy.key.toString('latin1')).values()]
      hidden.count = Math.max(0, hidden.count - weight * spellings.filter(hidesValue).length)
    }
    return found
  }

  /** A few thousand of them at most, each standing for `scale`. */
  #sharedFingerprints(): { shared: Set<number>; scale: number } {
    const sorted = this.#fingerprints?.subarray(0, this.#count).sort() ?? new Int32Array(0)
    const all = sorted.filter((print, i) => print === sorted[i - 1] && print !== sorted[i - 2])
    const scale = Math.max(1, Math.ceil(all.length / VARIANT_GROUPS))
    return { shared: new Set(all.filter((_, i) => i % scale === 0)), scale }
  }

  #hasFramedKeys(): boolean {
    if (this.#format === 'avro' || this.#format === 'protobuf' || this.#format === 'json-schema') return true
    return this.#schemaIds.areReal && 2 * this.#framedKeys >= this.#tally.index.size
  }

  #schemaId(): number {
    const { buffer, keyStart, keyLength } = this.#tally.index
    return keyLength > HEADER_BYTES ? schemaIdOf(buffer, keyStart, keyStart + keyLength) : -1
  }

  #isJson(): boolean {
    const { buffer, keyStart, valueStart } = this.#tally.index
    let at = keyStart
    while (at < valueStart && isSpace(buffer[at])) at++
    return at < valueStart && (buffer[at] === OPEN_BRACE || buffer[at] === OPEN_BRACKET || buffer[at] === QUOTE)
  }

  #fingerprint(): number {
    const { buffer, view, keyStart, keyLength } = this.#tally.index
    if (buffer[keyStart] !== 0) return jsonFingerprint(this.#tally.index.key())
    return hashBytes(view, keyStart + HEADER_BYTES, keyLength - HEADER_BYTES, 0)
  }
}
