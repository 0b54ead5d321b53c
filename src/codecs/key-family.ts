import { canonicalJsonBytes } from './json.js'
import { HEADER_BYTES, schemaIdOf } from './registry/frame.js'

/** For a tool that knows no codec: the same for JSON in any spelling, and for one body under any schema id. */
export function familyOf(key: Buffer): Buffer {
  return canonicalJsonBytes(schemaIdOf(key, 0, key.length) < 0 ? key : key.subarray(HEADER_BYTES))
}

/** A subject seldom has more versions. Binary keys that only look framed have far more "ids". */
const MAX_SUBJECT_IDS = 64
const INT64_BYTES = 8

/** The schema ids that a topic's keys seem to have. */
export class KeySchemaIds {
  readonly ids = new Set<number>()
  #areAllInt64 = true

  add(id: number, keyLength: number): void {
    this.#areAllInt64 &&= keyLength === INT64_BYTES
    if (this.ids.size <= MAX_SUBJECT_IDS) this.ids.add(id)
  }

  /** Big-endian numbers start with a zero byte too. No registry gives the id 0. */
  get areReal(): boolean {
    return !this.#areAllInt64 && !this.ids.has(0) && this.ids.size <= MAX_SUBJECT_IDS
  }
}
