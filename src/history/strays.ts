// Keys that are not in the partition where their writers would put them now, as after the topic has grown. A newer
// record of such a key, in that partition, can be cleaned away while the old one stays.

import { lazy } from '../base/lazy.js'
import type { KeyIndex } from '../keys/key-index.js'
import { javaPartition, PARTITION_HASHES, type PartitionerName } from '../keys/partitioners.js'
import { explainPlacement, fitOf, type PlacedKey } from '../keys/placement.js'
import type { RecordGroup } from '../protocol/records.js'
import type { Copy } from '../table/copies.js'
import { LISTED } from '../table/stores/listed-entry.js'
import { PLACEMENT_KEYS } from './limits.js'

export class Strays {
  readonly #partitionCount: number
  /** By partition. */
  readonly #samples = new Map<number, PlacedKey[]>()

  constructor(partitionCount: number) {
    this.#partitionCount = partitionCount
  }

  see(partition: number, group: RecordGroup): void {
    const sample = this.#samples.get(partition) ?? []
    this.#samples.set(partition, sample)
    for (let i = 0; i < group.count && sample.length * this.#partitionCount < PLACEMENT_KEYS; i++) {
      const key = group.key(i)
      if (key) sample.push({ key: Buffer.from(key), partition })
    }
  }

  /** The known partitioners that have placed the topic's keys. Ask once all has been seen. */
  readonly partitioners = lazy((): PartitionerName[] => {
    const keys = [...this.#samples.values()].flat()
    const names = explainPlacement(keys, this.#partitionCount).map(({ partitioner }) => partitioner)
    // By chance, another one may explain a handful of keys better.
    if (fitOf('java', keys, this.#partitionCount) !== 'none') names.push('java')
    return [...new Set(names)]
  })

  /** The usual case, decided without an object: the entry is one record, where Java's partitioner puts it. */
  isPlainlyAtHome({ flags, buffer, keyStart, keyLength, partition }: KeyIndex): boolean {
    const partitioners = this.partitioners()
    if (flags & LISTED || partitioners.length > 1 || partitioners[0] !== 'java') return false
    return javaPartition(buffer, keyStart, keyLength, this.#partitionCount) === partition
  }

  /** The partitions that the key would be written to, and where it has no copy. */
  emptyHomesOf(copies: readonly Copy[]): number[] {
    return copies.flatMap(({ key }) =>
      this.partitioners()
        .map((name) => PARTITION_HASHES[name](key) % this.#partitionCount)
        .filter((home) => !copies.some((copy) => copy.partition === home && copy.key.equals(key))),
    )
  }
}
