// Work that reads a whole topic. It waits its turn, shows progress, can be cancelled, and knows how fresh its result is.
import { setTimeout as sleep } from 'node:timers/promises'
import { type Context, Hono } from 'hono'
import { LRUCache } from 'lru-cache'
import { type Deferred, deferred } from '../../base/async.js'
import { KeyfoldError } from '../../base/errors.js'
import type { Cluster } from '../../client/cluster.js'
import type { Progress } from '../../client/read/read-topic.js'
import { failureOf } from '../http/failure.js'
import { MAX_RETRY_DOUBLINGS, MAX_WAITING_READS, RESCAN_REST, RESULT_MAX_AGE_MS, RETRY_READ_MS } from '../limits.js'
import type { ReadStatus } from '../views.js'
import { type Look, lookAt, openTransactionIn } from './look.js'

/** `mayGoOn`: the log has changed since the last read, and is not known to have been cleaned. */
export type ReadWork<T> = (
  options: { signal: AbortSignal; onProgress(progress: Progress): void },
  about: { look: Look; mayGoOn: boolean },
) => Promise<T>

/** Two reads run at most: one of a small topic, and one of a large one, which would otherwise hold the small ones up. */
export class ReadQueue {
  /** In each, the first runs. */
  readonly #small = new Set<Deferred<void>>()
  readonly #large = new Set<Deferred<void>>()

  /** Reads that run or wait. */
  get waiting(): number {
    return this.#small.size + this.#large.size
  }

  get isFull(): boolean {
    return this.waiting >= MAX_WAITING_READS
  }

  /** A read that is cancelled while it waits makes room at once. Its `work` is then called out of turn, and must do nothing. */
  take(isSmall: boolean, cancelled: AbortSignal, work: () => Promise<void>): Promise<void> {
    if (this.isFull) {
      throw new KeyfoldError('CONSOLE_BUSY', {
        message: `${this.waiting} reads are waiting for their turn.`,
        remedy: 'Cancel some, or wait.',
      })
    }
    const line = isSmall ? this.#small : this.#large
    const first = (): Deferred<void> | undefined => line.values().next().value
    const turn = deferred()
    line.add(turn)
    first()?.resolve()
    cancelled.addEventListener('abort', () => turn.resolve())
    return turn.promise.then(work).finally(() => {
      line.delete(turn)
      first()?.resolve()
    })
  }
}

type Status = Omit<ReadStatus, 'isStale' | 'isHeld'>

export class TopicRead<T> {
  /** The last result, which stays on offer while a newer one is read. */
  result: T | undefined
  readonly #turns: ReadQueue
  readonly #read: ReadWork<T>
  #status: Status = { state: 'idle', progress: { done: 0, total: 0 } }
  #cancel: AbortController | undefined
  #last: { stamp: string; cleanedAt: string; peakBytes: number; endedAt: number; tookMs: number } | undefined
  #failures = 0
  #retryAt = 0
  #ended = Promise.resolve()

  constructor(turns: ReadQueue, read: ReadWork<T>) {
    this.#turns = turns
    this.#read = read
  }

  status(look: Look): ReadStatus {
    const isStale = this.#last !== undefined && this.#last.stamp !== look.stamp
    return { ...this.#status, isStale, isHeld: openTransactionIn(look) !== undefined }
  }

  /** A read that is under way gives way, since it may have passed what the caller has just written. */
  start(look: Look): void {
    this.#begin(look, { state: 'waiting', progress: { done: 0, total: 0 }, resultAtMs: this.#status.resultAtMs })
  }

  /** Reads up to the log's present end whatever its size, and waits a while for that. */
  async keepUp(look: Look, waitMs: number): Promise<void> {
    const { state, isStale } = this.status(look)
    if (state === 'done' && isStale && !this.#cancel && !this.#turns.isFull) this.#begin(look, this.#status)
    else this.refresh(look)
    if (this.#cancel && this.#status.state === 'done')
      await Promise.race([this.#ended, sleep(waitMs, 0, { ref: false })])
  }

  /** Tries again after a failure. Reads a small topic again when it has changed, and a large one when it has shrunk. */
  refresh(look: Look): void {
    const last = this.#last
    if (this.#cancel || this.#turns.isFull) return
    if (this.#status.state === 'failed' && performance.now() >= this.#retryAt) this.start(look)
    if (this.#status.state !== 'done' || !last) return
    last.peakBytes = Math.max(last.peakBytes, look.sizeBytes ?? 0)
    const restedMs = performance.now() - last.endedAt
    const hasShrunk = (look.sizeBytes ?? 0) < last.peakBytes
    const isOld = last.stamp !== look.stamp || restedMs > RESULT_MAX_AGE_MS
    const isDue = hasShrunk ? restedMs > last.tookMs : look.isSmall && isOld && restedMs > RESCAN_REST * last.tookMs
    // A small topic's stays `done` meanwhile, or its progress bar would keep flashing up.
    if (isDue && look.isSmall) this.#begin(look, this.#status)
    else if (isDue) this.start(look)
  }

  cancel(): void {
    if (!this.#cancel) return
    this.#cancel.abort()
    this.#cancel = undefined
    this.#status.state = 'cancelled'
  }

  #begin(look: Look, status: Status): void {
    const cancel = new AbortController()
    this.#ended = this.#turns.take(look.isSmall, cancel.signal, () => this.#run(look, cancel.signal))
    this.#cancel?.abort()
    this.#cancel = cancel
    this.#status = status
  }

  async #run(look: Look, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return
    const status = this.#status
    const startedAt = performance.now()
    if (status.state === 'waiting') status.state = 'running'
    try {
      const mayGoOn = this.status(look).isStale && this.#last?.cleanedAt === look.cleanedAt
      const onProgress = (progress: Progress): void => void Object.assign(status, { progress })
      const result = await this.#read({ signal, onProgress }, { look, mayGoOn })
      signal.throwIfAborted()
      const endedAt = performance.now()
      this.result = result
      this.#failures = 0
      const { stamp, cleanedAt, sizeBytes: peakBytes = 0 } = look
      this.#last = { stamp, cleanedAt, peakBytes, endedAt, tookMs: endedAt - startedAt }
      Object.assign(status, { state: 'done', resultAtMs: Date.now() })
    } catch (error) {
      if (signal.aborted) return
      const doublings = look.isSmall ? Math.min(this.#failures, MAX_RETRY_DOUBLINGS) : this.#failures
      this.#failures++
      this.#retryAt = performance.now() + RETRY_READ_MS * 2 ** doublings
      Object.assign(status, { state: 'failed', failure: failureOf(error) })
    }
    this.#cancel = undefined
  }
}

/** The latest few readings of one kind. */
export class TopicReads<T> {
  readonly #turns: ReadQueue
  readonly #kept: LRUCache<string, TopicRead<T>>

  constructor(turns: ReadQueue, max: number) {
    this.#turns = turns
    this.#kept = new LRUCache({ max, dispose: (reading) => reading.cancel() })
  }

  /** `starts`: whether one that has never been asked for starts now. `read` is used only the first time. */
  of(look: Look, name: string, starts: boolean, read: ReadWork<T>): TopicRead<T> {
    const id = `${look.identity} ${name}`
    const reading = this.#kept.get(id) ?? new TopicRead(this.#turns, read)
    if (starts && !this.#turns.isFull && reading.status(look).state === 'idle') reading.start(look)
    this.#kept.set(id, reading)
    return reading
  }
}

/** What the button beside a read posts to. `path` has a `:topic`. */
export function startAndCancel(
  cluster: Cluster,
  path: string,
  readingIn: (look: Look, c: Context) => TopicRead<unknown>,
): Hono {
  return new Hono().post(`${path}/:action{start|cancel}`, async (c) => {
    const look = await lookAt(cluster, c.req.param('topic') as string)
    if (c.req.param('action') === 'start') readingIn(look, c).start(look)
    else readingIn(look, c).cancel()
    return c.json({})
  })
}
