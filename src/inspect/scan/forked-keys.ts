import { type Copy, liveWinnerOf } from '../../table/copies.js'
import { EXAMPLES } from '../limits.js'
import type { Cases, ForkedKeys } from './types.js'

export const noCases = <T>(): Cases<T> => ({ count: 0, examples: [] })
export const noForks = (): ForkedKeys => ({ ...noCases(), stale: noCases(), hidden: noCases() })

/** Counts one case that stands for `weight`. `example` is called only if it is wanted. */
export function addCase<T>(cases: Cases<T>, weight: number, example: () => T): void {
  cases.count += weight
  if (cases.examples.length < EXAMPLES) cases.examples.push(example())
}

/** In memory of their own, by partition. */
export function keptCopies(copies: readonly Copy[]): Copy[] {
  return copies.map((copy) => ({ ...copy, key: Buffer.from(copy.key) })).sort((a, b) => a.partition - b.partition)
}

export const hidesValue = (copies: readonly Copy[]): boolean =>
  !liveWinnerOf(copies) && copies.some(({ value }) => value)

export function addFork(forks: ForkedKeys, weight: number, copies: readonly Copy[]): void {
  const example = (): Copy[] => keptCopies(copies)
  addCase(forks, weight, example)
  if (hidesValue(copies)) addCase(forks.hidden, weight, example)
  else if (copies.filter(({ value }) => value).length > 1) addCase(forks.stale, weight, example)
}
