// Runs one transaction after another, and decides what becomes of each call when one fails.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { abortable, sleep } from '../../base/async.js'
import type { Cluster } from '../../client/cluster.js'
import { backoffMs, closedError, isRetriable } from '../../client/faults.js'
import { CONDITIONAL_TIMEOUT_MS } from '../../client/limits.js'
import { Backlog } from '../../client/write/backlog.js'
import type { WriteResult } from '../../client/write/producer.js'
import { assemble } from './assemble.js'
import { Attempt, type Verdict } from './attempt.js'
import { Call, callsOf, type Run, type Work } from './call.js'
import { Contention } from './contention.js'
import { commitUnknown, isPassing, notCommitted, wasAborted } from './faults.js'
import { DEADLOCK_MS, HOLD_MS, IN_ORDER_FOR_MS, MAX_ROUND_CALLS } from './limits.js'
import type { Participant } from './participant.js'
import type { KeyRef, Lane, Round, Slot } from './round.js'
import { Session } from './session.js'
import { WaitingRoom } from './waiting-room.js'

const committers = new WeakMap<Cluster, Committer>()

/** Runs all conditional writes of one connection, in one transaction at a time. */
export class Committer {
  readonly #cluster: Cluster
  readonly #session: Session
  readonly #room: WaitingRoom
  readonly #backlog = new Backlog()
  readonly #contention = new Contention()
  /** Halved after a fault, which singles out a call that the broker refuses. */
  #roundCalls = MAX_ROUND_CALLS
  #faults = 0
  #inOrderUntil = 0
  #isRunning = false
  #hasNews = false

  static of(cluster: Cluster): Committer {
    const committer = committers.get(cluster) ?? new Committer(cluster)
    committers.set(cluster, committer)
    return committer
  }

  /** Waits for the calls that may use the table, or for all, until the signal aborts. */
  static async drain(cluster: Cluster, signal: AbortSignal, table?: Participant): Promise<void> {
    const committer = committers.get(cluster)
    if (committer) await committer.#room.drain(signal, table).catch(() => {})
  }

  private constructor(cluster: Cluster) {
    this.#cluster = cluster
    this.#session = new Session(cluster)
    this.#room = new WaitingRoom(cluster, () => this.#wake())
    cluster.closed.addEventListener('abort', () => {
      for (const call of this.#room.calls)
        if (call.state !== 'committing') this.#room.end(call, { error: closedError('connection') })
    })
  }

  /** Resolves once the work's writes are committed and visible. `place` is that of the first. */
  async run<T>(work: Work<T>, signal?: AbortSignal, ref?: KeyRef): Promise<{ value: T; place?: WriteResult }> {
    signal?.throwIfAborted()
    this.#cluster.closed.throwIfAborted()
    this.#backlog.admit(0)
    const call = new Call(work, ref)
    this.#room.calls.add(call)
    this.#wake()
    const cancel = (reason: unknown): Promise<Awaited<Call['outcome']['promise']>> => {
      if (call.state === 'committing') throw commitUnknown(reason)
      if (call.state === 'ended') return call.outcome.promise
      this.#room.end(call, { error: reason })
      this.#room.retractions.retract([call])
      throw reason
    }
    try {
      const { result, draft } = await (signal
        ? abortable(call.outcome.promise, signal).catch(cancel)
        : call.outcome.promise)
      if ('error' in result) throw result.error
      let place: WriteResult | undefined
      for (const { slot, records } of draft?.writes ?? []) {
        const { table } = slot
        place ??= { partition: records[0].partition, offset: records[0].offset }
        for (const record of records) {
          if (table.visible(record.partition) <= record.offset)
            await table.untilVisible(record, { withinMs: table.patienceMs })
        }
      }
      return { value: result.value as T, place }
    } finally {
      this.#backlog.release(0)
    }
  }

  #wake(): void {
    this.#hasNews = true
    if (!this.#isRunning) void this.#work()
  }

  async #work(): Promise<void> {
    this.#isRunning = true
    while (this.#hasNews) {
      // The callers that were just answered are about to make their next calls.
      await nextTurn()
      this.#hasNews = false
      // Those that failed only for another's sake go again at once, and alone: each time they are fewer.
      for (let calls: Iterable<Call> | undefined = this.#room.calls; calls; ) {
        const { round, runs } = await assemble(this.#room, [...calls], this.#roundCalls)
        if (runs.length === 0) break
        this.#hasNews = true
        const spared = await this.#attempt(round, runs)
        calls = spared.length > 0 && spared.length < runs.length ? spared : undefined
      }
    }
    this.#isRunning = false
  }

  /** Returns the calls that can go again at once. */
  async #attempt(round: Round, runs: Run[]): Promise<Call[]> {
    const { lanes } = round
    const isWriting = round.written.size > 0
    const writer = isWriting ? await this.#session.open().catch((error) => this.#failWriters(runs, error)) : undefined
    if (isWriting && !writer) return []
    const startedAt = performance.now()
    const blocks = runs.reduce((most, { call }) => Math.max(most, call.blocks), 0)
    const signal = AbortSignal.timeout(CONDITIONAL_TIMEOUT_MS)
    const deadlockMs = DEADLOCK_MS * (0.5 + Math.random()) * 1.5 ** blocks
    const attempt = new Attempt(lanes, { inOrder: startedAt < this.#inOrderUntil, deadlockMs, signal })
    let verdict: Verdict
    try {
      verdict = await attempt.run(writer?.sender)
    } catch (error) {
      this.#room.retractions.note(runs, attempt.sent)
      await this.#session.discard()
      const unanswered = lanes.filter((lane) => attempt.sent.has(lane) && !attempt.targets.has(lane))
      if (error === signal.reason) this.#block(runs, unanswered.length > 0 ? unanswered : lanes)
      await this.#afterFault(runs, error, error === signal.reason)
      return []
    }
    const isClear = verdict.changed.size === 0 && verdict.blocked.length === 0 && !verdict.isTorn
    if (!isClear || runs.some(({ call }) => call.state === 'ended')) {
      this.#room.retractions.note(runs, attempt.sent)
      if (writer) await this.#session.abort()
      return this.#afterLoss(runs, verdict)
    }
    for (const { call } of runs) if (writer) call.state = 'committing'
    try {
      await writer?.commit()
    } catch (error) {
      for (const { call } of runs) call.state = 'waiting'
      this.#room.retractions.note(runs, attempt.sent)
      await this.#session.discard()
      if (wasAborted(error)) await this.#afterFault(runs, error)
      else this.#failWriters(runs, commitUnknown(error))
      return []
    }
    await this.#afterCommit(round, runs, startedAt)
    return []
  }

  async #afterCommit(round: Round, runs: Run[], startedAt: number): Promise<void> {
    this.#faults = 0
    this.#roundCalls = Math.min(2 * this.#roundCalls, MAX_ROUND_CALLS)
    for (const { id } of round.written.keys()) this.#room.retractions.forget(id)
    // The next round has to read what this one wrote.
    const shown = round.lanes.map(({ table, partition, records }) =>
      table.until(() => table.visible(partition) > (records.at(-1)?.offset ?? -2), HOLD_MS),
    )
    await Promise.all(shown)
    if (round.written.size > 0) this.#contention.noteRound(performance.now() - startedAt)
    for (const { id } of round.written.keys()) {
      const pauseMs = this.#contention.afterWin(id)
      if (pauseMs > 0) this.#room.holdUp(id, sleep(pauseMs))
    }
    this.#room.answer(runs)
  }

  #afterLoss(runs: Run[], { changed, blocked, isTorn, isCaughtUp }: Verdict): Call[] {
    if (isTorn) this.#roundCalls = Math.ceil(runs.length / 2)
    const losers = runs.filter(({ draft }) => draft.reads.some((slot) => changed.has(slot)))
    const writers = losers.filter(({ draft }) => draft.writes.length > 0)
    for (const { call, draft } of losers) {
      call.setback = undefined
      call.losses++
      if (isCaughtUp && draft.touched.size === 1) call.freshKey = call.keys[0]
    }
    if (writers.length > 0) {
      const losses = writers.reduce((most, { call }) => Math.max(most, call.losses), 0)
      const keys = [...changed].map(({ id }) => id)
      const caughtUp = sleep(this.#contention.afterLoss(keys, losses)).then(() => catchUpOn(changed, writers))
      this.#room.park(callsOf(writers), caughtUp)
    }
    // With a changed key the wait was cut short, so it shows nothing of other transactions.
    if (changed.size === 0 && blocked.length > 0) {
      this.#inOrderUntil = performance.now() + IN_ORDER_FOR_MS
      this.#block(runs, blocked)
    }
    if (isTorn) for (const { call } of runs) call.losses++
    this.#room.retractions.retract(callsOf(runs).filter(({ state }) => state === 'ended'))
    const lost = new Set(losers)
    return callsOf(runs.filter((run) => run.call.state === 'waiting' && !lost.has(run)))
  }

  /** Calls that use these lanes wait outside any transaction, and so hold up no other. */
  #block(runs: Run[], lanes: Lane[]): void {
    for (const { name, table, partition } of lanes) this.#room.holdUp(name, table.catchUp([partition]))
    for (const { call, draft } of runs) {
      const holdUp = this.#room.holdUpOf(draft)
      if (!holdUp) continue
      call.blocks++
      call.setback = lanes[0].table.notWritten()
      this.#room.park([call], holdUp)
    }
  }

  async #afterFault(runs: Run[], error: unknown, isSlow = false): Promise<void> {
    const mayPass = isSlow || isPassing(error)
    this.#roundCalls = Math.ceil(runs.length / 2)
    if (!mayPass && runs.length === 1) this.#room.finish([runs[0].call], { error })
    this.#room.retractions.retract(callsOf(runs).filter(({ state }) => state === 'ended'))
    if (!mayPass) return
    for (const { call } of runs) call.setback = notCommitted(error)
    await sleep(backoffMs(this.#faults++))
  }

  /** A call that wrote nothing can't have been applied, and goes again. */
  #failWriters(runs: Run[], error: unknown): undefined {
    const writers = callsOf(runs.filter(({ draft }) => draft.writes.length > 0))
    this.#room.finish(writers, { error: isRetriable(error) ? notCommitted(error) : error })
  }
}

async function catchUpOn(changed: Set<Slot>, runs: Run[]): Promise<void> {
  const partitions = new Map<Participant, Set<number>>()
  for (const [slot, places] of runs.flatMap(({ draft }) => [...draft.touched])) {
    if (changed.has(slot)) partitions.set(slot.table, new Set([...(partitions.get(slot.table) ?? []), ...places]))
  }
  await Promise.all([...partitions].map(([table, own]) => table.catchUp([...own])))
}
