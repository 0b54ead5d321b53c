import { setMaxListeners } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'

export interface Deferred<T> {
  promise: Promise<T>
  resolve(value: T): void
  reject(error: unknown): void
}

/** A promise to settle from outside. Its rejection is not "unhandled" if nobody turns out to wait for it. */
export function deferred<T = void>(): Deferred<T> {
  const handle = {} as Deferred<T>
  handle.promise = new Promise<T>((resolve, reject) => Object.assign(handle, { resolve, reject }))
  handle.promise.catch(() => {})
  return handle
}

type Rejecter = (reason: unknown) => void

/** One listener per signal, however many wait on it: Node warns from the eleventh on, and walks them all for each. */
const waitingOn = new WeakMap<AbortSignal, Set<Rejecter>>()

function rejectWaiting(this: AbortSignal): void {
  for (const reject of waitingOn.get(this) ?? []) reject(this.reason)
  waitingOn.delete(this)
}

/** Stops waiting, with the signal's reason, when it aborts. The work itself goes on. */
export function abortable<T>(promise: Promise<T>, signal?: AbortSignal): Promise<T> {
  if (!signal) return promise
  return new Promise<T>((resolve, reject) => {
    const settled = promise.then(resolve, reject)
    if (signal.aborted) return reject(signal.reason)
    const waiting = waitingOn.get(signal) ?? new Set<Rejecter>()
    if (waiting.size === 0) signal.addEventListener('abort', rejectWaiting, { once: true })
    waitingOn.set(signal, waiting.add(reject))
    void settled.then(() => {
      waiting.delete(reject)
      if (waiting.size === 0) signal.removeEventListener('abort', rejectWaiting)
    })
  })
}

/** Unlike Node's own, it rejects with the signal's reason. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  const elapsed = deferred()
  const timer = setTimeout(elapsed.resolve, ms)
  await abortable(elapsed.promise, signal).finally(() => clearTimeout(timer))
}

/** Lets any number of callers wait for the next time that something changes. */
export class Pulse {
  #next: Deferred<void> | undefined

  wait(signal?: AbortSignal): Promise<void> {
    this.#next ??= deferred()
    return abortable(this.#next.promise, signal)
  }

  fire(): void {
    this.#next?.resolve()
    this.#next = undefined
  }
}

/** Short enough to go unnoticed by the host program, and to keep a socket's buffer from filling. */
export const SLICE_MS = 2

/** Cuts long synchronous work into slices: `if (pacer.due) await pacer.rest()`. */
export class Pacer {
  #sliceEnd = performance.now() + SLICE_MS

  get due(): boolean {
    return performance.now() >= this.#sliceEnd
  }

  async rest(): Promise<void> {
    await nextTurn()
    this.#sliceEnd = performance.now() + SLICE_MS
  }
}

/** Says when long work is to rest, and how. */
export type Pace = Pick<Pacer, 'due' | 'rest'>

/** Goes through the steps of long work, and rests between them when that is due. It waits for what `take` returns. */
export async function paced<T>(
  steps: Iterable<T>,
  take?: (step: T) => unknown,
  pace: Pace = new Pacer(),
): Promise<void> {
  for (const step of steps) {
    const taking = take?.(step)
    if (taking instanceof Promise) await taking
    if (pace.due) await pace.rest()
  }
}

/** For a signal that many wait on at once, which Node would warn of. */
export function sharedController(): AbortController {
  const controller = new AbortController()
  setMaxListeners(0, controller.signal)
  return controller
}
