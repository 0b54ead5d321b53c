import { createRequire } from 'node:module'

/** Computes a value on first use. */
export function lazy<T>(make: () => T): () => T {
  let value: T | undefined
  return () => (value ??= make())
}

/** A CommonJS module that synchronous code needs, but that most runs should not pay for at start-up. */
export function lazyModule<T>(name: string): () => T {
  return lazy(() => createRequire(import.meta.url)(name))
}
