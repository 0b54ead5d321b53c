import type { StoreOption } from '../store.js'
import { MemoryStore } from './memory-store.js'

/** Keeps the state in this process, off the JavaScript heap. The default. */
export function memory(): StoreOption<true> {
  return { isSync: true, open: async () => ({ store: new MemoryStore(), checkpoint: undefined }) }
}
