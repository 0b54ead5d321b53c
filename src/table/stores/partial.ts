// Memory stores for one-off jobs that need only part of a topic's state.
import type { RecordGroup } from '../../protocol/records.js'
import type { Copy } from '../copies.js'
import type { StoreOption } from '../store.js'
import { MemoryStore } from './memory-store.js'

const EMPTY = Buffer.alloc(0)

class KeysOnlyStore extends MemoryStore {
  override apply(partition: number, group: RecordGroup): void {
    const { valueLength } = group
    for (let i = 0; i < group.count; i++) if (valueLength[i] > 0) valueLength[i] = 0
    super.apply(partition, group)
  }

  override put(identity: Buffer, copy: Copy): void {
    super.put(identity, { ...copy, value: copy.value && EMPTY })
  }
}

class OneKeyStore extends MemoryStore {
  readonly #identity: Buffer

  constructor(identity: Buffer) {
    super()
    this.#identity = identity
  }

  override apply(partition: number, group: RecordGroup): void {
    let isAmong = false
    for (let i = 0; i < group.count; i++) {
      if (this.#isAt(group, i)) isAmong = true
      else group.keyLength[i] = -1
    }
    if (isAmong) super.apply(partition, group)
  }

  override put(identity: Buffer, copy: Copy): void {
    if (identity.equals(this.#identity)) super.put(identity, copy)
  }

  #isAt({ buffer, keyStart, keyLength }: RecordGroup, index: number): boolean {
    const identity = this.#identity
    if (keyLength[index] !== identity.length) return false
    // From the end, where keys with a common prefix differ.
    for (let i = identity.length - 1; i >= 0; i--) if (buffer[keyStart[index] + i] !== identity[i]) return false
    return true
  }
}

/** Every value reads as empty. That is enough to count keys, and to write. */
export function keysOnly(): StoreOption<true> {
  return { isSync: true, open: async () => ({ store: new KeysOnlyStore(), checkpoint: undefined }) }
}

/** Every other key reads as missing. */
export function oneKey(identity: Buffer): StoreOption<true> {
  return { isSync: true, open: async () => ({ store: new OneKeyStore(identity), checkpoint: undefined }) }
}
