import { HOT_KEYS, KEY_LIST_BYTES, SAMPLE_KEYS } from '../limits.js'
import type { CountedKey } from './heavy-hitters.js'
import type { KeyTally } from './key-tally.js'
import { kindIn, ValueKind } from './value-kind.js'

export interface SampledKey extends CountedKey {
  /** Of its last record. In a split key, of the one that wins. */
  offset: number
  timestamp: number
  isLive: boolean
}

/** How records are spread over keys. */
export interface KeySpread {
  /** Distinct keys, deleted ones too. */
  keys: number
  /** Those with the most records, the hottest first. */
  hotKeys: CountedKey[]
  /** Keys picked by chance. All of them, if there are few. */
  keySample: SampledKey[]
}

/** Collects a `KeySpread` during one pass over a tally. */
export class KeyCensus {
  readonly #tally: KeyTally
  readonly #sample: SampledKey[] = []
  #sampleBytes = 0
  #hot: CountedKey[] = []
  #hotFloor = 0

  constructor(tally: KeyTally) {
    this.#tally = tally
  }

  /** Takes the tally's current key, for which the record in front speaks. */
  visit(): void {
    const { records, index, note } = this.#tally
    if (records > this.#hotFloor) {
      this.#hot.push({ key: index.key(), partition: index.partition, records })
      if (this.#hot.length === 2 * HOT_KEYS) {
        this.#hot = this.#hot.sort((a, b) => b.records - a.records).slice(0, HOT_KEYS)
        this.#hotFloor = this.#hot[HOT_KEYS - 1].records
      }
    }
    if (this.#sample.length === SAMPLE_KEYS || this.#sampleBytes > KEY_LIST_BYTES) return
    this.#sampleBytes += index.keyLength
    const { partition, offset, timestamp } = index
    const isLive = kindIn(note) !== ValueKind.Tombstone
    this.#sample.push({ key: Buffer.from(index.key()), partition, records, offset, timestamp, isLive })
  }

  result(): KeySpread {
    const { index, scale } = this.#tally
    const hotKeys = this.#tally.hottest(this.#hot)
    return { keys: Math.max(hotKeys.length, index.size * scale), hotKeys, keySample: this.#sample }
  }
}
