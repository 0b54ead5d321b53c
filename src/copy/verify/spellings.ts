import { familyOf } from '../../codecs/key-family.js'
import { schemaIdOf } from '../../codecs/registry/frame.js'
import { KeyIndex } from '../../keys/key-index.js'
import { ENTRY_OVERHEAD_BYTES, FAMILY_BYTES, MAX_SPELLINGS } from '../limits.js'

/** Sees each key once, and tells whether two may be spellings of one. A wrong yes costs one more reading. */
export class Spellings {
  /** Of the keys that are otherwise canonical. -1 stands for none. */
  readonly #schemaIds = new Set<number>()
  /** Of the other keys. A family that comes twice takes all the room. */
  readonly #families = new KeyIndex()
  #room = FAMILY_BYTES

  see(key: Buffer): void {
    if (this.#room < 0) return
    const family = familyOf(key)
    if (family.buffer === key.buffer) {
      if (this.#schemaIds.size <= MAX_SPELLINGS) this.#schemaIds.add(schemaIdOf(key, 0, key.length))
    } else this.#room = this.#families.add(family) ? this.#room - family.length - ENTRY_OVERHEAD_BYTES : -1
  }

  get mayBeSeveral(): boolean {
    const ids = this.#schemaIds
    if (this.#families.size > 0) return this.#room < 0 || ids.size > 0
    // Binary keys such as numbers only look framed. No registry gives the id 0, and a subject has few.
    return ids.size - Number(ids.has(-1)) > 1 && ids.size <= MAX_SPELLINGS && !ids.has(0)
  }
}
