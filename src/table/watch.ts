import { abortable, Pulse } from '../base/async.js'
import { isKeyfoldError, KeyfoldError } from '../base/errors.js'
import { checkOptions, type Rules, rule } from '../base/options.js'
import { KeyIndex } from '../keys/key-index.js'
import { type Copy, detach } from './copies.js'
import type { Decoder } from './decoder.js'
import type { Follower, FollowerEvents, RebuildReason } from './follower.js'
import { CHANGE_OVERHEAD_BYTES, MAX_WATCH_QUEUE_BYTES } from './limits.js'
import type { Removal } from './replica.js'

interface KeyChange<K> {
  key: K
  /** Of the record that caused the change, or else of the one that left. */
  partition: number
  offset: number
  timestamp: number
}

/** A key or value that can't be decoded throws when that property is read. */
export type Change<K, V> =
  /** `initial` marks the state as it was when watching began. */
  | (KeyChange<K> & { type: 'set'; value: V; previous: V | undefined; initial: boolean })
  /** `repaired` marks a delete whose tombstone was missed, and that the ghost repair found. */
  | (KeyChange<K> & { type: 'delete'; previous: V; repaired: boolean })
  /** Retention removed the key's record, or its partition went to another instance. */
  | (KeyChange<K> & { type: 'expire' | 'release'; previous: V })
  /** The table is being rebuilt. Forget all keys: the new state follows as initial changes. */
  | { type: 'reset'; reason: RebuildReason }

export interface WatchOptions<K> {
  /** Only this key. */
  key?: K
  /** Start with the present state. No change is missed or repeated between that and the live ones. */
  initial?: boolean
  /** Ends the iteration, without an error. */
  signal?: AbortSignal
}

const RULES: Rules<WatchOptions<unknown>> = { key: rule.any, initial: rule.flag, signal: rule.signal }

interface Transition {
  before?: Copy
  after?: Copy
  removal?: Removal
}

function weightOf({ before, after }: Transition): number {
  return [before, after].reduce(
    (sum, copy) => sum + (copy?.key.length ?? 0) + (copy?.value?.length ?? 0),
    CHANGE_OVERHEAD_BYTES,
  )
}

/** Hands a store's changes to its watchers. Without any, the store stays on its fast path. */
export class Watchers<K, V> implements FollowerEvents {
  readonly #follower: Follower
  readonly #decoder: Decoder<K, V>
  readonly #watchers = new Set<Watcher<K, V>>()

  constructor(follower: Follower, decoder: Decoder<K, V>) {
    this.#follower = follower
    this.#decoder = decoder
    follower.events = this
  }

  add(options: WatchOptions<K>): Watcher<K, V> {
    checkOptions('watch()', options, RULES)
    const watcher = new Watcher(this.#follower, this.#decoder, options, () => {
      this.#watchers.delete(watcher)
      this.#listen()
    })
    this.#watchers.add(watcher)
    this.#listen()
    return watcher
  }

  onReadable(): void {
    this.#listen()
  }

  onRebuild(reason: RebuildReason): void {
    this.#listen()
    for (const watcher of this.#watchers) watcher.reset(reason)
  }

  #listen(): void {
    this.#follower.store.listener = this.#watchers.size > 0 && this.#follower.isReadable ? this.#tell : undefined
  }

  readonly #tell = (before: Copy | undefined, after: Copy | undefined): void => {
    const transition = {
      before: before?.value ? detach(before) : undefined,
      after: after && detach(after),
      removal: this.#follower.removal,
    }
    const identity = this.#decoder.identity(((transition.after ?? transition.before) as Copy).key)
    for (const watcher of this.#watchers) watcher.push(identity, transition)
  }
}

/** Collects changes from the moment it is made, and hands them out at its reader's pace. */
class Watcher<K, V> implements AsyncIterableIterator<Change<K, V>> {
  readonly #follower: Follower
  readonly #decoder: Decoder<K, V>
  readonly #only: Buffer | undefined
  readonly #changes = this.#generate()
  readonly #pushed = new Pulse()
  readonly #ending = new AbortController()
  #queue: Transition[] = []
  #queuedBytes = 0
  #resetReason: RebuildReason | undefined
  /** While the initial state is owed: the keys that are dealt with, and the old values of those that changed first. */
  #initial: { seen: KeyIndex; overtaken: Copy[] } | undefined

  constructor(
    follower: Follower,
    decoder: Decoder<K, V>,
    { key, initial, signal }: WatchOptions<K>,
    onEnd: () => void,
  ) {
    this.#follower = follower
    this.#decoder = decoder
    this.#only = key === undefined ? undefined : decoder.identity(decoder.keyCodec.encode(key))
    if (initial) this.#initial = { seen: new KeyIndex(), overtaken: [] }
    const ended = this.#ending.signal
    ended.addEventListener('abort', () => {
      this.#queue = []
      this.#initial = undefined
      queueMicrotask(onEnd)
    })
    const end = (): void => this.#ending.abort(null)
    if (signal?.aborted) end()
    signal?.addEventListener('abort', end, { signal: ended })
    follower.stopped.addEventListener('abort', () => this.#pushed.fire(), { signal: ended })
  }

  next(): Promise<IteratorResult<Change<K, V>, undefined>> {
    return this.#changes.next()
  }

  return(): Promise<IteratorResult<Change<K, V>, undefined>> {
    this.#ending.abort(null)
    return this.#changes.return(undefined)
  }

  [Symbol.asyncIterator](): this {
    return this
  }

  /** @internal */
  push(identity: Buffer, transition: Transition): void {
    if (this.#ending.signal.aborted || (this.#only && !this.#only.equals(identity))) return
    if (this.#initial?.seen.add(identity) && transition.before) this.#initial.overtaken.push(transition.before)
    this.#queue.push(transition)
    this.#queuedBytes += weightOf(transition)
    this.#pushed.fire()
    if (this.#queuedBytes <= MAX_WATCH_QUEUE_BYTES) return
    this.#ending.abort(
      new KeyfoldError('WATCHER_TOO_SLOW', {
        message: `A watcher of "${this.#follower.topicName}" has fallen more than ${MAX_WATCH_QUEUE_BYTES} bytes of changes behind.`,
        remedy: 'Watch again with { initial: true }, and do slow work outside the loop.',
      }),
    )
  }

  /** @internal */
  reset(reason: RebuildReason): void {
    this.#queue = []
    this.#queuedBytes = 0
    this.#resetReason = reason
    this.#initial = { seen: new KeyIndex(), overtaken: [] }
    this.#pushed.fire()
  }

  async *#generate(): AsyncGenerator<Change<K, V>, undefined> {
    const { signal } = this.#ending
    try {
      while (true) {
        signal.throwIfAborted()
        const reason = this.#resetReason
        this.#resetReason = undefined
        if (reason) yield { type: 'reset', reason }
        else if (this.#initial) yield* this.#initialState()
        else if (this.#queue.length > 0) yield* this.#queued()
        else if (this.#follower.stopped.aborted) throw this.#follower.stopped.reason
        else await this.#pushed.wait(signal)
      }
    } catch (error) {
      if (error !== null && !isKeyfoldError(error, 'CLOSED')) throw error
    } finally {
      this.#ending.abort(null)
    }
  }

  *#queued(): Generator<Change<K, V>> {
    const taken = this.#queue
    this.#queue = []
    for (const transition of taken) {
      if (this.#resetReason || this.#ending.signal.aborted) return
      this.#queuedBytes -= weightOf(transition)
      yield this.#describe(transition, false)
    }
  }

  async *#initialState(): AsyncGenerator<Change<K, V>> {
    const follower = this.#follower
    const initial = this.#initial
    await follower.until(() => follower.isReadable || this.#initial !== initial, this.#ending.signal)
    if (!initial || this.#initial !== initial) return
    for await (const chunk of this.#only ? this.#onlyKey(this.#only) : follower.store.scan()) {
      // A commit that this chunk has seen must first be heard of, which marks its keys.
      await abortable(follower.writing, this.#ending.signal)
      for (const copy of chunk) {
        follower.stopped.throwIfAborted()
        if (this.#initial !== initial) return
        if (initial.seen.add(this.#decoder.identity(copy.key))) yield this.#describe({ after: copy }, true)
      }
    }
    for (const copy of initial.overtaken) if (this.#initial === initial) yield this.#describe({ after: copy }, true)
    if (this.#initial === initial) this.#initial = undefined
  }

  async *#onlyKey(identity: Buffer): AsyncGenerator<Copy[]> {
    const answer = this.#follower.store.get(identity)
    const copy = answer instanceof Promise ? await answer : answer
    if (copy) yield [detach(copy)]
  }

  #describe({ before, after, removal }: Transition, initial: boolean): Change<K, V> {
    const source = (after ?? before) as Copy
    const { partition, offset, timestamp } = source
    const decoder = this.#decoder
    // Literals, since adding to an object that a spread made is slow, and this runs for every key of a table.
    const change = after?.value
      ? { type: 'set', initial, partition, offset, timestamp }
      : removal === 'expire' || removal === 'release'
        ? { type: removal, partition, offset, timestamp }
        : { type: 'delete', repaired: removal === 'repair', partition, offset, timestamp }
    define(change, 'key', () => decoder.key(source))
    if (after?.value) define(change, 'value', () => decoder.value(after))
    define(change, 'previous', () => before && decoder.value(before))
    return change as Change<K, V>
  }
}

/** One bad value must fail the read of that value, not the whole watch. */
function define(target: Record<string, unknown>, name: string, decode: () => unknown): void {
  try {
    target[name] = decode()
  } catch (error) {
    const get = (): never => {
      throw error
    }
    Object.defineProperty(target, name, { get })
  }
}
