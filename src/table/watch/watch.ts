import { abortable, deferred, Pacer, Pulse } from '../../base/async.js'
import { isKeyfoldError, KeyfoldError } from '../../base/errors.js'
import { checkOptions, invalidOption, type Rules, rule } from '../../base/options.js'
import { KeyIndex } from '../../keys/key-index.js'
import { type Copy, detach } from '../copies.js'
import { type Decoder, decodeInto } from '../decoder.js'
import { CHANGE_OVERHEAD_BYTES, MAX_WATCH_QUEUE_BYTES } from '../limits.js'
import type { RebuildReason } from '../replica/checkpoint.js'
import type { Removal } from '../replica/replica.js'
import type { Supervisor, SupervisorEvents } from '../replica/supervisor.js'
import { whenRead } from '../store.js'
import { type Interest, textOf, WatchRoutes } from './routes.js'

export interface KeyChange<K> {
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

/** With `markReady`: the initial state has ended, and live changes follow. */
export interface ReadyMark {
  type: 'ready'
}

/** The start of a key that is text or bytes. */
export type KeyPrefix<K> = K extends string
  ? string
  : K extends Uint8Array
    ? Uint8Array
    : unknown extends K
      ? string
      : never

export interface WatchOptions<K> {
  /** Only this key. */
  key?: K
  /** Only the keys that start with this. */
  prefix?: KeyPrefix<K>
  /** Start with the present state. No change is missed or repeated between that and the live ones. */
  initial?: boolean
  /** Ends the iteration, without an error. */
  signal?: AbortSignal
}

export interface MarkedWatchOptions<K> extends WatchOptions<K> {
  /** Gives `{ type: 'ready' }` before the first live change, and again after the state that follows a `reset`. */
  markReady: boolean
}

const RULES: Rules<MarkedWatchOptions<unknown>> = {
  key: rule.any,
  prefix: rule.any,
  initial: rule.flag,
  markReady: rule.flag,
  signal: rule.signal,
}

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
export class Watchers<K, V> implements SupervisorEvents {
  readonly #supervisor: Supervisor
  readonly #decoder: Decoder<K, V>
  readonly #watchers = new Set<Watcher<K, V>>()
  readonly #routes = new WatchRoutes<Watcher<K, V>>()

  constructor(supervisor: Supervisor, decoder: Decoder<K, V>) {
    this.#supervisor = supervisor
    this.#decoder = decoder
    supervisor.events = this
  }

  add(options: Partial<MarkedWatchOptions<K>>): Watcher<K, V> {
    checkOptions('watch()', options, RULES)
    const interest = this.#interestOf(options)
    const watcher = new Watcher(this.#supervisor, this.#decoder, interest, options)
    const unroute = this.#routes.add(interest, watcher)
    this.#watchers.add(watcher)
    this.#listen()
    void watcher.released.then(() => {
      unroute()
      this.#watchers.delete(watcher)
      this.#listen()
    })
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
    this.#supervisor.store.listener = this.#watchers.size > 0 && this.#supervisor.isReadable ? this.#tell : undefined
  }

  #interestOf({ key, prefix }: WatchOptions<K>): Interest {
    const decoder = this.#decoder
    if (key !== undefined && prefix !== undefined) {
      throw invalidOption('watch() has both a key and a prefix.', 'Give one of them.')
    }
    if (key !== undefined) return { identity: decoder.identity(decoder.keyCodec.encode(key)) }
    return prefix === undefined ? {} : { prefix: textOf(decoder.checkPrefix(prefix)) }
  }

  readonly #tell = (before: Copy | undefined, after: Copy | undefined): void => {
    const { key } = (after ?? before) as Copy
    const identity = this.#decoder.identity(key)
    const watchers = this.#routes.find(identity, () => textOf(this.#decoder.keyIfSound(key)))
    if (watchers.length === 0) return
    const transition = {
      before: before?.value ? detach(before) : undefined,
      after: after && detach(after),
      removal: this.#supervisor.removal,
    }
    for (const watcher of watchers) watcher.push(identity, transition)
  }
}

/** Collects changes from the moment it is made, and hands them out at its reader's pace. */
class Watcher<K, V> implements AsyncIterableIterator<Change<K, V> | ReadyMark> {
  readonly #supervisor: Supervisor
  readonly #decoder: Decoder<K, V>
  readonly #interest: Interest
  readonly #marksReady: boolean
  readonly #signal: AbortSignal | undefined
  readonly #changes = this.#generate()
  readonly #pushed = new Pulse()
  readonly #ending = new AbortController()
  readonly #released = deferred()
  #queue: Transition[] = []
  #queuedBytes = 0
  /** The reader has had everything, and has asked for more. */
  #isWaiting = false
  /** What came in one go while the reader waited. It had no turn meanwhile, so that is no sign of its being slow. */
  #burstBytes = 0
  #resetReason: RebuildReason | undefined
  /** While the initial state is owed: the keys that are dealt with, and the old values of those that changed first. */
  #initial: { seen: KeyIndex; overtaken: Copy[] } | undefined
  #owesMark: boolean

  constructor(
    supervisor: Supervisor,
    decoder: Decoder<K, V>,
    interest: Interest,
    { initial, markReady = false, signal }: Partial<MarkedWatchOptions<K>>,
  ) {
    this.#supervisor = supervisor
    this.#decoder = decoder
    this.#interest = interest
    this.#marksReady = this.#owesMark = markReady
    this.#signal = signal
    if (initial) this.#initial = { seen: new KeyIndex(), overtaken: [] }
    abortable(this.released, signal).catch(() => this.#end(null))
    abortable(this.released, supervisor.stopped).catch(() => this.#release())
  }

  /** @internal Resolves when no more changes will be collected. The caller's signal then no longer refers to it. */
  get released(): Promise<void> {
    return this.#released.promise
  }

  next(): Promise<IteratorResult<Change<K, V> | ReadyMark, undefined>> {
    return this.#changes.next()
  }

  return(): Promise<IteratorResult<Change<K, V> | ReadyMark, undefined>> {
    this.#end(null)
    return this.#changes.return(undefined)
  }

  [Symbol.asyncIterator](): this {
    return this
  }

  /** @internal */
  push(identity: Buffer, transition: Transition): void {
    if (this.#hasEnded) return
    // Not counting this change: however large it is, the reader has not had the chance to take it.
    const behindBytes = this.#queuedBytes - this.#burstBytes
    if (this.#initial?.seen.add(identity) && transition.before) this.#initial.overtaken.push(transition.before)
    this.#queue.push(transition)
    this.#queuedBytes += weightOf(transition)
    if (this.#isWaiting) this.#burstBytes = this.#queuedBytes
    this.#pushed.fire()
    if (behindBytes <= MAX_WATCH_QUEUE_BYTES) return
    this.#end(
      new KeyfoldError('WATCHER_TOO_SLOW', {
        message: `A watcher of "${this.#supervisor.topicName}" has fallen more than ${MAX_WATCH_QUEUE_BYTES} bytes of changes behind.`,
        remedy: 'Watch again with { initial: true }, and do slow work outside the loop.',
      }),
    )
  }

  /** @internal */
  reset(reason: RebuildReason): void {
    this.#queue = []
    this.#queuedBytes = this.#burstBytes = 0
    this.#owesMark = this.#marksReady
    this.#resetReason = reason
    this.#initial = { seen: new KeyIndex(), overtaken: [] }
    this.#pushed.fire()
  }

  get #hasEnded(): boolean {
    if (this.#signal?.aborted) this.#end(null)
    return this.#ending.signal.aborted
  }

  /** Null ends the iteration without an error. */
  #end(reason: KeyfoldError | null): void {
    this.#ending.abort(reason)
    this.#queue = []
    this.#initial = undefined
    this.#release()
  }

  /** What it has collected can still be read. */
  #release(): void {
    this.#released.resolve()
    this.#pushed.fire()
  }

  async *#generate(): AsyncGenerator<Change<K, V> | ReadyMark, undefined> {
    try {
      while (true) {
        if (this.#hasEnded) throw this.#ending.signal.reason
        const reason = this.#resetReason
        this.#resetReason = undefined
        if (reason) yield { type: 'reset', reason }
        else if (this.#initial) yield* this.#initialState()
        else if (this.#owesMark) yield* this.#mark()
        else if (this.#queue.length > 0) yield* this.#queued()
        else if (this.#supervisor.stopped.aborted) throw this.#supervisor.stopped.reason
        else await this.#waitForPush()
      }
    } catch (error) {
      if (error !== null && !isKeyfoldError(error, 'CLOSED')) throw error
    } finally {
      this.#end(null)
    }
  }

  async #waitForPush(): Promise<void> {
    this.#isWaiting = true
    await this.#pushed.wait()
    this.#isWaiting = false
  }

  async *#mark(): AsyncGenerator<ReadyMark> {
    const supervisor = this.#supervisor
    await supervisor.until(() => supervisor.isReadable || this.#initial !== undefined, this.#ending.signal)
    if (this.#initial) return
    this.#owesMark = false
    yield { type: 'ready' }
  }

  *#queued(): Generator<Change<K, V>> {
    const taken = this.#queue
    this.#queue = []
    for (const transition of taken) {
      if (this.#resetReason || this.#hasEnded) return
      const weight = weightOf(transition)
      this.#queuedBytes -= weight
      this.#burstBytes = Math.max(0, this.#burstBytes - weight)
      yield this.#describe(transition, false)
    }
  }

  async *#initialState(): AsyncGenerator<Change<K, V>> {
    const supervisor = this.#supervisor
    const initial = this.#initial
    await supervisor.until(() => supervisor.isReadable || this.#initial !== initial, this.#ending.signal)
    if (!initial || this.#initial !== initial) return
    const { identity, prefix } = this.#interest
    const pacer = new Pacer()
    const { store } = supervisor
    const chunks = identity ? [whenRead(store.get(identity), (copy) => (copy ? [detach(copy)] : []))] : store.scan()
    for await (const chunk of chunks) {
      if (pacer.due) await pacer.rest()
      // A commit that this chunk has seen must first be heard of, which marks its keys.
      await abortable(supervisor.writing, this.#ending.signal)
      for (const copy of chunk) {
        supervisor.stopped.throwIfAborted()
        if (this.#hasEnded || this.#initial !== initial) return
        if (prefix && !textOf(this.#decoder.keyIfSound(copy.key))?.startsWith(prefix)) continue
        if (initial.seen.add(this.#decoder.identity(copy.key))) yield this.#describe({ after: copy }, true)
      }
    }
    for (const copy of initial.overtaken)
      if (!this.#hasEnded && this.#initial === initial) yield this.#describe({ after: copy }, true)
    if (this.#initial === initial) this.#initial = undefined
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
    decodeInto(change, 'key', () => decoder.key(source))
    if (after?.value) decodeInto(change, 'value', () => decoder.value(after))
    decodeInto(change, 'previous', () => before && decoder.value(before))
    return change as Change<K, V>
  }
}
