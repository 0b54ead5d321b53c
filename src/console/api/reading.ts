// Work that reads a whole topic: it waits its turn, shows progress, can be cancelled, and repeats when that is cheap.
import { createHash } from 'node:crypto'
import { KeyfoldError } from '../../base/errors.js'
import type { Progress } from '../../client/read/read-topic.js'
import { failureOf } from '../http/failure.js'
import { MAX_WAITING_READS, RESCAN_REST, RESULT_MAX_AGE_MS } from '../limits.js'
import type { ReadStatus } from '../views.js'
import type { Look } from './look.js'

export type Read<T> = (options: { signal: AbortSignal; onProgress(progress: Progress): void }) => Promise<T>

/** Two reads run at most: one of a small topic, and one of a large one, which would otherwise hold the small ones up. */
export class Turns {
  readonly #last = new Map<boolean, Promise<void>>()
  #waiting = 0

  get isFull(): boolean {
    return this.#waiting >= MAX_WAITING_READS
  }

  take(isSmall: boolean, work: () => Promise<void>): void {
    if (this.isFull) {
      throw new KeyfoldError('CONSOLE_BUSY', {
        message: `${this.#waiting} reads are waiting for their turn.`,
        remedy: 'Cancel some, or wait.',
      })
    }
    this.#waiting++
    const previous = this.#last.get(isSmall) ?? Promise.resolve()
    this.#last.set(
      isSmall,
      previous.then(work).finally(() => this.#waiting--),
    )
  }
}

type Status = Omit<ReadStatus, 'isStale'>

const digestOf = ({ stamp }: Look): string => createHash('sha256').update(stamp).digest('base64')

export class Reading<T> {
  /** The last result, which stays on offer while a newer one is read. */
  result: T | undefined
  readonly #turns: Turns
  readonly #read: Read<T>
  #status: Status = { state: 'idle', progress: { done: 0, total: 0 } }
  #cancel: AbortController | undefined
  #last: { stamp: string; peakBytes: number; endedAt: number; tookMs: number } | undefined

  constructor(turns: Turns, read: Read<T>) {
    this.#turns = turns
    this.#read = read
  }

  status(look: Look): ReadStatus {
    return { ...this.#status, isStale: this.#last !== undefined && this.#last.stamp !== digestOf(look) }
  }

  /** A read that is under way gives way, since it may have passed what the caller has just written. */
  start(look: Look): void {
    this.#begin(look, { state: 'waiting', progress: { done: 0, total: 0 }, resultAtMs: this.#status.resultAtMs })
  }

  /** Reads a small topic again when it has changed, and a large one only when the cleaner has shrunk it. */
  refresh(look: Look): void {
    const last = this.#last
    if (this.#cancel || this.#status.state !== 'done' || !last || this.#turns.isFull) return
    last.peakBytes = Math.max(last.peakBytes, look.sizeBytes ?? 0)
    const restedMs = performance.now() - last.endedAt
    const hasShrunk = (look.sizeBytes ?? 0) < last.peakBytes
    const isOld = last.stamp !== digestOf(look) || restedMs > RESULT_MAX_AGE_MS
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
    this.#turns.take(look.isSmall, () => this.#run(look, cancel.signal))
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
      const result = await this.#read({ signal, onProgress: (progress) => Object.assign(status, { progress }) })
      signal.throwIfAborted()
      const endedAt = performance.now()
      this.result = result
      this.#last = { stamp: digestOf(look), peakBytes: look.sizeBytes ?? 0, endedAt, tookMs: endedAt - startedAt }
      Object.assign(status, { state: 'done', resultAtMs: Date.now() })
    } catch (error) {
      if (signal.aborted) return
      Object.assign(status, { state: 'failed', failure: failureOf(error) })
    }
    this.#cancel = undefined
  }
}
