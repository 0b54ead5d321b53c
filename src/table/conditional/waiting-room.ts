import { abortable, Pulse } from '../../base/async.js'
import { isKeyfoldError } from '../../base/errors.js'
import type { Cluster } from '../../client/cluster.js'
import { CONDITIONAL_TIMEOUT_MS } from '../../client/limits.js'
import { type Call, callsOf, type Result } from './call.js'
import { conflict } from './faults.js'
import { MIN_PATIENCE_MS } from './limits.js'
import type { Participant } from './participant.js'
import { Retractions } from './retractions.js'
import { type Draft, laneName } from './round.js'

/** The calls of one connection that have no outcome yet, and what they wait for. */
export class WaitingRoom {
  /** In the order of their start. */
  readonly calls = new Set<Call>()
  readonly retractions: Retractions
  readonly #cluster: Cluster
  /** Called when a call may have become able to run. */
  readonly #wake: () => void
  /** By the name of a lane or the id of a key: what its calls wait for. */
  readonly #holdUps = new Map<string, Promise<void>>()
  readonly #ended = new Pulse()

  constructor(cluster: Cluster, wake: () => void) {
    this.retractions = new Retractions(cluster)
    this.#cluster = cluster
    this.#wake = wake
  }

  /** Waits for the calls that may use the table, or for all, and for their retractions. */
  async drain(signal: AbortSignal, table?: Participant): Promise<void> {
    const concerns = ({ tables }: Call): boolean => !table || tables.length === 0 || tables.includes(table)
    while ([...this.calls].some(concerns)) await this.#ended.wait(signal)
    await abortable(this.retractions.done(table), signal)
  }

  holdUpOf({ touched }: Draft): Promise<void> | undefined {
    if (this.#holdUps.size === 0) return undefined
    for (const [{ id, table }, partitions] of touched) {
      for (const name of [id, ...partitions.map((partition) => laneName(table, partition))]) {
        if (this.#holdUps.has(name)) return this.#holdUps.get(name)
      }
    }
    return undefined
  }

  giveUpIfLate(call: Call): boolean {
    if (call.state === 'parked' || (call.losses === 0 && call.setback === undefined)) return false
    const patienceMs = Math.max(this.#cluster.retryForMs, MIN_PATIENCE_MS)
    if (performance.now() - call.startedAt < patienceMs) return false
    this.finish([call], { error: call.setback ?? conflict(`other writers came first ${call.losses} times`) })
    return true
  }

  holdUp(name: string, until: Promise<void>): void {
    const over = until.finally(() => this.#holdUps.get(name) === over && this.#holdUps.delete(name))
    over.catch(() => {})
    this.#holdUps.set(name, over)
  }

  /** A wait that others began earlier may run out before a call's own patience has. */
  park(calls: Call[], until: Promise<void>, isOwn = false): void {
    for (const call of calls) if (call.state === 'waiting') call.state = 'parked'
    const isOutOfPatience = ({ startedAt, tables }: Call): boolean =>
      tables.some(({ patienceMs }) => performance.now() - startedAt >= patienceMs)
    void until
      .catch((error) =>
        this.finish(isOwn || !isKeyfoldError(error, 'NOT_READY') ? calls : calls.filter(isOutOfPatience), { error }),
      )
      .then(() => {
        for (const call of calls) if (call.state === 'parked') call.state = 'waiting'
        this.#wake()
      })
  }

  finish(calls: Call[], result: Result): void {
    this.answer(calls.map((call) => ({ call, result })))
  }

  /** A caller who may exit on its answer gets that only after its retractions, if those are quick. */
  answer(runs: { call: Call; result: Result; draft?: Draft }[]): void {
    const retracted = this.retractions.retract(callsOf(runs).filter(({ stained }) => stained))
    const pause = retracted && abortable(retracted, AbortSignal.timeout(CONDITIONAL_TIMEOUT_MS)).catch(() => {})
    for (const { call, result, draft } of runs) this.end(call, result, draft, call.stained && pause)
  }

  end(call: Call, result: Result, draft?: Draft, after?: Promise<unknown>): void {
    if (call.state === 'ended') return
    call.state = 'ended'
    this.calls.delete(call)
    if (after) void after.then(() => call.outcome.resolve({ result, draft }))
    else call.outcome.resolve({ result, draft })
    this.#ended.fire()
    // Others may have waited behind it.
    if (this.calls.size > 0) this.#wake()
  }
}
