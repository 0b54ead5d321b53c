import { firstIndex } from './sorted.js'

export interface AbortedTransaction {
  producerId: number
  firstOffset: number
  markerOffset: number
  /** The last stable offset once it had ended. No transaction that ended later starts below this. */
  stableOffset: number
}

/** Those of `aborted`, which is in the order of the markers, that reach into the offsets from `from` up to `to`. */
export function abortedBetween(aborted: readonly AbortedTransaction[], from: number, to: number): AbortedTransaction[] {
  const found: AbortedTransaction[] = []
  for (let i = firstIndex(aborted.length, (at) => aborted[at].markerOffset >= from); i < aborted.length; i++) {
    if (aborted[i].firstOffset < to) found.push(aborted[i])
    if (aborted[i].stableOffset >= to) break
  }
  return found
}

/** Returns a test for whether a producer's transactional batch at an offset was aborted. */
export function abortedTest(aborted: readonly AbortedTransaction[]): (producerId: number, offset: number) => boolean {
  const byProducer = new Map<number, AbortedTransaction[]>()
  for (const transaction of aborted) {
    const own = byProducer.get(transaction.producerId)
    if (own) own.push(transaction)
    else byProducer.set(transaction.producerId, [transaction])
  }
  return (producerId, offset) => {
    const own = byProducer.get(producerId)
    return (
      own !== undefined && own[firstIndex(own.length, (at) => own[at].markerOffset > offset)]?.firstOffset <= offset
    )
  }
}
