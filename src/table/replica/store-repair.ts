import { paced } from '../../base/async.js'
import type { Stretch } from '../../client/follow/repair.js'
import type { Fetched } from '../../client/read/fetched.js'
import type { UnverifiedGaps } from '../../client/read/position.js'
import type { Codec } from '../../codecs/codec.js'
import { OffsetSet } from '../../keys/offset-set.js'
import type { RecordGroup } from '../../protocol/records.js'
import { type Copy, copyAt, type KeyEntry } from '../copies.js'
import { identityOf } from '../key-rules.js'
import { type Store, whenRead } from '../store.js'
import { MemoryStore } from '../stores/memory-store.js'

/**
 * What a table learns from a repair's pass. It notes offsets rather than keys: a held record that is gone was replaced
 * or deleted, and an offset takes one bit, however long the keys are.
 */
export class StoreRepair {
  /** Whether it gathers all tombstones, and not only those that may have been missed. */
  readonly #takesAllTombstones: boolean
  readonly #keyCodec: Codec<unknown>
  readonly #doubts: ReadonlyMap<number, UnverifiedGaps>
  readonly #survivors = new Map<number, OffsetSet>()
  readonly #tombstones = new MemoryStore()

  constructor(keyCodec: Codec<unknown>, doubts: ReadonlyMap<number, UnverifiedGaps>, takesAllTombstones: boolean) {
    this.#takesAllTombstones = takesAllTombstones
    this.#keyCodec = keyCodec
    this.#doubts = doubts
    for (const partition of doubts.keys()) this.#survivors.set(partition, new OffsetSet())
  }

  see(group: RecordGroup, { partition, term }: Fetched): void {
    const survivors = this.#survivors.get(partition) as OffsetSet
    const doubt = this.#doubts.get(partition) as UnverifiedGaps
    // Another replica may still have a tombstone that the first had lost, and then it has the value too.
    const tombstonesFrom = this.#takesAllTombstones ? 0 : term === doubt.term ? Number.POSITIVE_INFINITY : doubt.from
    for (let i = 0; i < group.count; i++) {
      survivors.add(group.offset[i])
      if (group.valueLength[i] >= 0 || group.keyLength[i] < 0 || group.offset[i] < tombstonesFrom) continue
      const copy = copyAt(group, i, partition)
      this.#tombstones.put(identityOf(this.#keyCodec, copy.key), copy)
    }
  }

  /** The test for the records that the log no longer has. */
  ghostsIn(stretches: ReadonlyMap<number, Stretch>): (partition: number, offset: number) => boolean {
    return (partition, offset) => {
      const stretch = stretches.get(partition)
      if (!stretch || offset < stretch.start || offset >= stretch.end) return false
      return !this.#survivors.get(partition)?.has(offset)
    }
  }

  /** Gives the store the gathered tombstones that it has nothing newer for, and counts all. Nothing is uncommitted. */
  async putTombstones(store: Store, partitions: ReadonlyMap<number, unknown>, commit: () => Promise<void>) {
    const isNews = (copy: Copy, held: Copy[]): boolean =>
      partitions.has(copy.partition) &&
      !held.some(
        ({ partition, key, offset }) => partition === copy.partition && offset >= copy.offset && key.equals(copy.key),
      )
    const newsOf = async ({ identity, copies }: KeyEntry): Promise<Copy[]> =>
      whenRead(store.copiesOf(identity), (held) => copies.filter((copy) => isNews(copy, held)))
    let count = 0
    await paced(this.#tombstones.entries(), async (page) => {
      const read = () => Promise.all(page.map(newsOf))
      const news = await (store.persist?.(read) ?? read())
      for (const [i, { identity, copies }] of page.entries()) {
        for (const copy of news[i]) store.put(identity, copy)
        count += copies.length
      }
      if (store.needsCommit) await commit()
    })
    return count
  }
}
