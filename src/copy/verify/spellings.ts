import { familyOf, KeySchemaIds } from '../../codecs/key-family.js'
import { schemaIdOf } from '../../codecs/registry/frame.js'
import { KeyIndex } from '../../keys/key-index.js'
import { ENTRY_OVERHEAD_BYTES, FAMILY_BYTES } from '../limits.js'

/** Sees each key once, and tells whether two may be spellings of one. A wrong yes costs one more reading. */
export class Spellings {
  /** Of the keys that are canonical but for a schema id. */
  readonly #schemaIds = new KeySchemaIds()
  #hasCanonical = false
  /** Of the other keys. A family that comes twice takes all the room. */
  readonly #families = new KeyIndex()
  #room = FAMILY_BYTES

  see(key: Buffer): void {
    if (this.#room < 0) return
    const family = familyOf(key)
    if (family.buffer === key.buffer) {
      this.#hasCanonical = true
      if (family !== key) this.#schemaIds.add(schemaIdOf(key, 0, key.length), key.length)
    } else this.#room = this.#families.add(family) ? this.#room - family.length - ENTRY_OVERHEAD_BYTES : -1
  }

  get mayBeSeveral(): boolean {
    if (this.#families.size > 0) return this.#room < 0 || this.#hasCanonical
    return this.#schemaIds.ids.size > 1 && this.#schemaIds.areReal
  }
}
