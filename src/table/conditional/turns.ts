import { abortable, Pulse } from '../../base/async.js'
import { Backlog } from '../../client/write/backlog.js'
import { hashBytes } from '../../keys/bytes.js'
import { viewOf } from '../../protocol/wire.js'

/** Calls of one kind that follow each other. They keep their order among themselves. */
interface Series {
  readonly isConditional: boolean
  /** The end of the series before. */
  readonly start: Promise<void> | undefined
  open: number
  readonly ended: Pulse
}

const NEVER = new AbortController().signal

/** Keeps one key's writes in the order of their calls, although plain and conditional ones go different ways. */
export class Turns {
  /** By hash, so that a long key takes no more of the heap. Two keys that share one merely wait for each other. */
  readonly #byKey = new Map<number, Series>()
  readonly #backlog = new Backlog()

  /** Resolves when the conditional calls have ended, and those that wait for one. */
  async allEnded(): Promise<void> {
    await Promise.all([...this.#byKey.values()].map((own) => (own.isConditional || own.start) && own.ended.wait()))
  }

  /** Refuses a write that would overfill the backlog. */
  async run<T>(
    identity: Buffer,
    isConditional: boolean,
    bytes: number,
    signal: AbortSignal | undefined,
    write: () => Promise<T>,
  ): Promise<T> {
    this.#backlog.admit(bytes)
    const id = hashBytes(viewOf(identity), 0, identity.length, 0)
    let own = this.#byKey.get(id)
    if (own?.isConditional !== isConditional) {
      own = { isConditional, start: own?.ended.wait(), open: 0, ended: new Pulse() }
      this.#byKey.set(id, own)
    }
    const series = own
    series.open++
    try {
      // Every call takes the same steps, with or without a signal, or it could overtake another.
      if (series.start) await abortable(series.start, signal ?? NEVER)
      return await write()
    } finally {
      this.#backlog.release(bytes)
      // A call that was cancelled while it waited must not let the next overtake those before it.
      if (series.start) void series.start.then(() => this.#leave(id, series))
      else this.#leave(id, series)
    }
  }

  #leave(id: number, series: Series): void {
    if (--series.open > 0) return
    series.ended.fire()
    if (this.#byKey.get(id) === series) this.#byKey.delete(id)
  }
}
