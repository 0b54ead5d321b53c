import type { StoreOption } from '../store.js'
import { type BufferOptions, bufferOption, pathOption } from './options.js'

export interface LmdbOptions extends BufferOptions {
  /** A folder for this table alone. It is created if it is missing. */
  dir: string
}

/** Keeps the state on disk, where it may be larger than memory. Reads are synchronous. */
export function lmdb(options: LmdbOptions): StoreOption<true> {
  const dir = pathOption('dir', options?.dir)
  const bufferBytes = bufferOption(options)
  return { isSync: true, open: async () => (await import('./lmdb-backend.js')).openLmdb(dir, bufferBytes) }
}
