import { KeyfoldError } from '../base/errors.js'
import { checkOptions, signalOf, type WaitOptions } from '../base/options.js'
import { Participant } from './conditional/participant.js'
import type { Copy } from './copies.js'
import { LIST_RULES, type ListOptions, orSkip, SKIPPED } from './decoder.js'
import type { TableParts } from './parts.js'
import { Entries } from './query/entries.js'
import { Indexes } from './query/indexes.js'
import { type QueryOptions, wantsIndexes } from './query/options.js'
import type { IndexPlace, IndexRangeOptions, KeyRangeOptions, Range, RangeOptions } from './query/ranges.js'
import { Ranges } from './query/ranges.js'
import type { IndexValue } from './query/terms.js'
import { ValueCache } from './query/value-cache.js'
import type { Supervisor } from './replica/supervisor.js'
import type { SavedSnapshot, SaveSnapshotOptions } from './snapshots/publish.js'
import { statusOf, type TableStatus } from './status.js'
import type { Answer } from './store.js'
import { type Change, type MarkedWatchOptions, type ReadyMark, Watchers, type WatchOptions } from './watch/watch.js'

export interface Entry<K, V> {
  key: K
  value: V
  partition: number
  offset: number
  timestamp: number
}

/** Iterable with `for` on a synchronous store, and with `for await` on any. */
export type Listing<T, Sync extends boolean> = Sync extends true ? IterableIterator<T> : AsyncIterableIterator<T>

export interface OpenedParts<K, V> extends TableParts<K, V> {
  /** Not by `K` and `V`, which would keep a table of one type from standing in for one of a wider type. */
  queries: QueryOptions<never, never>
  visibleWithinMs?: number
  onClose(): void
}

/** The current state of a topic, kept up to date. When it is ready, it equals a fresh replay. */
export class ReadonlyTable<K = string, V = unknown, Sync extends boolean = true, I extends string = string>
  implements AsyncDisposable
{
  readonly topic: string
  readonly #parts: OpenedParts<K, V>
  readonly #participant: Participant
  readonly #watchers: Watchers<K, V>
  readonly #ranges: Ranges<K, V>
  readonly #cache: ValueCache<K, V> | undefined

  /** @internal */
  constructor(parts: OpenedParts<K, V>) {
    this.topic = parts.supervisor.topicName
    this.#parts = parts
    this.#participant = new Participant(parts, parts.visibleWithinMs)
    this.#watchers = new Watchers(parts.supervisor, parts.decoder)
    const { decoder, queries } = parts
    const { store, cluster, stopped } = parts.supervisor
    const entries = new Entries(decoder, queries)
    this.#ranges = new Ranges(store, entries, decoder)
    if (queries.cache) this.#cache = new ValueCache(queries.cache, decoder)
    // Before the store's first commit.
    if (wantsIndexes(queries))
      store.indexes = new Indexes(entries, { topic: this.topic, logger: cluster.logger, stopped })
  }

  /** Resolves when the table is ready, which it may be now. Rejects if it fails or is closed first. */
  get ready(): Promise<void> {
    const { supervisor } = this.#parts
    return supervisor.until(() => supervisor.isReady)
  }

  get status(): TableStatus {
    return statusOf(this.#parts)
  }

  /** Live keys. On a sharded table, this instance's. */
  get size(): number {
    this.#checkWhole()
    return this.#parts.supervisor.store.size
  }

  /** The value is decoded anew on each call, unless the table has a `cache`. */
  get(key: K): Answer<V | undefined, Sync> {
    const cache = this.#cache
    if (!cache) return this.#read(key, this.#valueOf)
    return (this.#parts.isSync ? this.#getCached(key, cache) : this.#getLater(key, cache)) as Answer<V, Sync>
  }

  has(key: K): Answer<boolean, Sync> {
    return this.#read(key, (copy) => copy !== undefined)
  }

  /** The value, with the place and time of its record. */
  entry(key: K): Answer<Entry<K, V> | undefined, Sync> {
    return this.#read(key, (copy) => {
      if (!copy) return undefined
      const { partition, offset, timestamp } = copy
      return { key, value: this.#parts.decoder.value(copy), partition, offset, timestamp }
    })
  }

  /** In no particular order. The table may change meanwhile: a key that stays throughout comes exactly once. */
  entries(options: ListOptions = {}): Listing<[K, V], Sync> {
    return this.#list('entries()', options, this.#parts.decoder.pair)
  }

  keys(options: ListOptions = {}): Listing<K, Sync> {
    return this.#list('keys()', options, (copy) => this.#parts.decoder.key(copy))
  }

  values(options: ListOptions = {}): Listing<V, Sync> {
    return this.#list('values()', options, (copy) => this.#parts.decoder.value(copy))
  }

  /** The entries that an index has under this value, in the order of their keys. */
  by(index: I, value: IndexValue): [K, V][] {
    return this.#ranges.by(this.#listingCheck(), index, value)
  }

  /**
   * Entries in the order of their keys, which needs `ordered`, or in that of an index. The table may change meanwhile,
   * and between pages: an entry that keeps its place comes exactly once.
   */
  range(options?: KeyRangeOptions<K>): Range<K, V, K>
  range(options: IndexRangeOptions<K, I>): Range<K, V, IndexPlace<K>>
  range(options: RangeOptions<K> = {}): Range<K, V, unknown> {
    return this.#ranges.range(this.#listingCheck(), options)
  }

  [Symbol.iterator](): Sync extends true ? IterableIterator<[K, V]> : never {
    if (this.#parts.isSync) return this.entries() as never
    throw new KeyfoldError('ASYNC_STORE', {
      message: `The store of "${this.topic}" answers asynchronously.`,
      remedy: 'Iterate with "for await".',
    })
  }

  async *[Symbol.asyncIterator](): AsyncIterableIterator<[K, V]> {
    yield* this.entries() as Iterable<[K, V]> | AsyncIterable<[K, V]>
  }

  /** Changes from now on, in order. It ends when the table is closed. */
  watch(options: MarkedWatchOptions<K>): AsyncIterableIterator<Change<K, V> | ReadyMark>
  watch(options?: WatchOptions<K>): AsyncIterableIterator<Change<K, V>>
  watch(options: WatchOptions<K> = {}): AsyncIterableIterator<Change<K, V> | ReadyMark> {
    return this.#watchers.add(options)
  }

  /** Resolves once the table has everything that was written before the call. An open transaction delays that. */
  async sync(options?: WaitOptions): Promise<void> {
    return this.#parts.supervisor.sync(signalOf('sync()', options))
  }

  /** Publishes the state to a folder or `s3://bucket/prefix`, for `startFrom`. It has all that was written before the call. */
  async saveSnapshot(location: string, options: SaveSnapshotOptions = {}): Promise<SavedSnapshot> {
    return (await import('./snapshots/publish.js')).publish(this.#parts.supervisor, location, options)
  }

  /** On a sharded table, the name of the instance that holds the key. Undefined while its partition changes hands. */
  ownerOf(key: K): string | undefined {
    const { shard, decoder } = this.#parts
    return shard?.ownerOf(shard.partitionOf(decoder.keyCodec.encode(key)))
  }

  async close(): Promise<void> {
    const { supervisor, shard, onClose } = this.#parts
    await Promise.all([shard?.close(), supervisor.close()])
    this.#cache?.clear()
    onClose()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  /** @internal The live keys' records as bytes, in chunks. */
  async *copies(): AsyncGenerator<Copy[]> {
    const check = this.#listingCheck()
    for await (const chunk of this.#parts.supervisor.store.scan()) {
      check()
      yield chunk
    }
    check()
  }

  /** @internal */
  get participant(): Participant {
    return this.#participant
  }

  /** @internal */
  get supervisor(): Supervisor {
    return this.#parts.supervisor
  }

  readonly #valueOf = (copy: Copy | undefined): V | undefined => copy && this.#parts.decoder.value(copy)

  async #getLater(key: K, cache: ValueCache<K, V>): Promise<V | undefined> {
    return this.#getCached(key, cache)
  }

  #getCached(key: K, cache: ValueCache<K, V>): Answer<V | undefined, boolean> {
    const { supervisor, shard } = this.#parts
    const cached = cache.find(key)
    if (cached && cached.changes === supervisor.store.changes && supervisor.isReadable) {
      if (!shard || (shard.owns(cached.partition) && shard.isRestored(cached.partition))) return cached.value
    }
    return this.#readInto(cache, key)
  }

  /** Apart, so that a hit makes no closure. */
  #readInto(cache: ValueCache<K, V>, key: K): Answer<V | undefined, Sync> {
    const { store, rebuilds } = this.#parts.supervisor
    const { changes } = store
    return this.#read(key, (copy) => copy && cache.valueOf(key, copy, changes, rebuilds))
  }

  #read<T>(key: K, use: (copy: Copy | undefined) => T): Answer<T, Sync> {
    if (this.#parts.isSync) return use(this.#find(key) as Copy | undefined) as Answer<T, Sync>
    const read = async (): Promise<T> => {
      const check = this.#rebuildCheck()
      const copy = await this.#find(key)
      check()
      return use(copy)
    }
    return read() as Answer<T, Sync>
  }

  #find(key: K): Answer<Copy | undefined, boolean> {
    const { supervisor, decoder, shard } = this.#parts
    const bytes = decoder.keyCodec.encode(key)
    if (!supervisor.isReadable) throw this.#notReady()
    if (shard && !shard.isRestored(shard.ownPartitionOf(bytes))) throw this.#notReady()
    return supervisor.store.get(decoder.identity(bytes))
  }

  #list<T>(owner: string, options: ListOptions, convert: (copy: Copy) => T): Listing<T, Sync> {
    checkOptions(owner, options, LIST_RULES)
    const { onError } = options
    const check = this.#listingCheck()
    const { supervisor, isSync } = this.#parts
    function* now(chunks: Iterable<Copy[]>): Generator<T> {
      for (const chunk of chunks) {
        check()
        for (const copy of chunk) {
          const item = orSkip(convert, copy, onError)
          if (item !== SKIPPED) yield item
        }
      }
      check()
    }
    async function* later(chunks: AsyncIterable<Copy[]>): AsyncGenerator<T> {
      for await (const chunk of chunks) for (const item of now([chunk])) yield item
    }
    return (isSync ? now(supervisor.store.scan() as Iterable<Copy[]>) : later(this.copies())) as unknown as Listing<
      T,
      Sync
    >
  }

  #listingCheck(): () => void {
    this.#checkWhole()
    return this.#rebuildCheck()
  }

  /** The returned function throws if a rebuild has begun since, which would leave a read with part of the state. */
  #rebuildCheck(): () => void {
    const { supervisor } = this.#parts
    const { replica } = supervisor
    return () => {
      if (supervisor.replica !== replica || supervisor.stopped.aborted) throw this.#notReady()
    }
  }

  #checkWhole(): void {
    const { supervisor, shard } = this.#parts
    if (!supervisor.isReadable || shard?.isWhole === false) throw this.#notReady()
  }

  #notReady(): unknown {
    const { stopped } = this.#parts.supervisor
    if (stopped.aborted) return stopped.reason
    return new KeyfoldError('NOT_READY', {
      message: `The table of "${this.topic}" can't answer: it is ${this.status.state}.`,
      remedy: 'Await table.ready first.',
    })
  }
}
