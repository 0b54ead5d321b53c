// Several states side by side in bounded memory, a share of the keys at a time.
import { Pacer } from '../base/async.js'
import { atLeast, type Rules, rule } from '../base/options.js'
import type { Cluster } from '../client/cluster.js'
import type { Progress } from '../client/read/read-topic.js'
import type { KeyIndex } from '../keys/key-index.js'
import { KeyShare } from '../keys/key-share.js'
import { COMPARED_BYTES, LISTED_KEYS } from './limits.js'
import type { PastOptions, PastState } from './past-state.js'
import { readState } from './read-state.js'
import type { ListingOptions, ReadOptions } from './types.js'

export interface StateSource extends Omit<PastOptions, 'share'> {
  cluster: Cluster
  topic: string
}

export const LISTING_RULES: Rules<ListingOptions<unknown>> = {
  limit: atLeast(0),
  onKey: rule.callback,
  stateBytes: rule.internal,
}

/** Gives the states of `sources`, in their order, for one share after another. */
export async function* statesInShares(
  sources: StateSource[],
  { signal, onProgress, stateBytes = COMPARED_BYTES }: ReadOptions & { stateBytes?: number },
): AsyncGenerator<{ states: PastState[]; share: KeyShare }> {
  for (const share of KeyShare.all()) {
    const states: PastState[] = []
    const onGrowth = (growing: PastState): void => {
      const held = [...states, growing]
      // Halving a few large values would only add passes.
      const keys = held.reduce((sum, { keyCount }) => sum + keyCount, 0)
      if (held.reduce((sum, { bytes }) => sum + bytes, 0) <= stateBytes || keys < 64 || !share.halve()) return
      for (const state of held) state.narrow(share)
    }
    for (const { cluster, topic, ...source } of sources) {
      const report = ({ done, total }: Progress): void => {
        const part = (states.length + done / Math.max(total, 1)) / sources.length
        onProgress?.({ done: Math.round(share.passed(part) * total), total })
      }
      states.push(await readState(cluster, topic, { ...source, share, signal, onProgress: report, onGrowth }))
    }
    yield { states, share }
    for (const { store } of states) await store.close()
  }
}

/** Collects a report's first keys, and hands all of them to the caller's `onKey`. */
export class KeyCollector<Item> {
  readonly keys: Item[] = []
  readonly #options: ListingOptions<Item> & Pick<ReadOptions, 'signal'>

  constructor(options: ListingOptions<Item> & Pick<ReadOptions, 'signal'>) {
    this.#options = options
  }

  /** Whether an item would go anywhere. */
  get isOpen(): boolean {
    return this.#options.onKey !== undefined || this.keys.length < (this.#options.limit ?? LISTED_KEYS)
  }

  async add(items: Item[]): Promise<void> {
    const { limit = LISTED_KEYS, onKey, signal } = this.#options
    for (const item of items) {
      if (this.keys.length < limit) this.keys.push(item)
      const pending = onKey?.(item)
      if (pending) await pending
    }
    signal?.throwIfAborted()
  }
}

/** Points an index at each key that any of them has, once, and gives what `judge` makes of it, a few hundred at a time. */
export async function* judgeUnion<Item>(
  indexes: KeyIndex[],
  judge: (index: KeyIndex) => Item | undefined,
): AsyncGenerator<Item[]> {
  const pacer = new Pacer()
  const items: Item[] = []
  for (const [at, index] of indexes.entries()) {
    const earlier = indexes.slice(0, at)
    const isJudged = (other: KeyIndex): boolean => other.findSame(index)
    const visit = (): void => {
      const item = earlier.some(isJudged) ? undefined : judge(index)
      if (item) items.push(item)
    }
    for (const _ of index.walk(visit)) {
      if (items.length > 0) yield items.splice(0)
      if (pacer.due) await pacer.rest()
    }
    yield items.splice(0)
  }
}
