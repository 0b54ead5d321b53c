import { type Deferred, deferred } from '../../base/async.js'
import { isKeyfoldError } from '../../base/errors.js'
import type { TopicConfig } from '../../protocol/topic-config.js'
import type { Appender } from '../append/appender.js'
import { Limiter } from '../disk/limiter.js'
import { storageError } from '../errors.js'
import { MAINTENANCE_RETRY_MS, SAVE_INTERVAL_MS } from '../limits.js'
import type { PartitionState } from '../partition-state.js'
import type { Removed } from './batch-filter.js'
import { type CleanPlan, planClean, planRetention } from './plan.js'

interface UpkeepParts {
  state: PartitionState
  appender: Appender
  topic: { config: TopicConfig }
  /** Aborted when the partition closes. */
  signal: AbortSignal
}

/** Carries out one partition's plans. Only this takes segments out of a log, and it does one job at a time. */
export class Upkeep {
  /** The last clean failed. */
  isUncleanable = false
  readonly #parts: UpkeepParts
  readonly #jobs = new Limiter(1)
  /** One for each clean that waits or runs. It resolves when a deadline has passed. */
  readonly #cleans = new Set<Deferred<void>>()
  /** In real time. */
  #tidyAgainAt = 0
  #cleanAgainAt = 0
  #indexesCheckedMs: number

  constructor(parts: UpkeepParts) {
    this.#parts = parts
    this.#indexesCheckedMs = parts.state.context.clock.now()
  }

  plan(): CleanPlan {
    const { state, topic } = this.#parts
    return planClean(state.summary(), topic.config, state.context.clock.now())
  }

  /** Starts what is due, unless it is under way or has just failed. */
  poll(): void {
    if (!this.#jobs.isIdle) return
    this.#hurryIfLate()
    const mayTidy = performance.now() >= this.#tidyAgainAt
    const mayClean = (): boolean => this.#cleans.size === 0 && performance.now() >= this.#cleanAgainAt
    void (mayTidy ? this.#tidy() : Promise.resolve()).then(() => (mayClean() ? this.#cleanIfDue() : undefined))
  }

  /** Does what is due. A failure is logged and shows in the partition's description. */
  async run(): Promise<void> {
    await this.#tidy()
    await this.#cleanIfDue()
  }

  /** Rolls, and cleans whatever may be cleaned. */
  async compact(): Promise<Removed & { bytesBefore: number }> {
    // As a job, or `poll` could see the closed segment first, and its clean would leave this one nothing to report.
    await this.#jobs.run(() => this.#parts.appender.roll())
    return this.#clean(true)
  }

  /** Rolls, and rewrites the whole log without the records of these keys. Resolves to their count. */
  async erase(keys: readonly Buffer[]): Promise<number> {
    const { state, topic, appender, signal } = this.#parts
    const { runErasePass } = await import('./pass.js')
    await appender.roll()
    return this.#jobs.run(() => {
      const upTo = state.active.record.baseOffset
      return runErasePass({ state, config: topic.config, upTo, memoryBytes: 0, signal }, keys)
    })
  }

  /** Resolves once no job is running. */
  idle(): Promise<void> {
    return this.#jobs.run(() => {})
  }

  #hurryIfLate(): void {
    if (this.#cleans.size > 0 && this.plan().isLate) for (const late of this.#cleans) late.resolve()
  }

  async #tidy(): Promise<void> {
    const { state, signal } = this.#parts
    try {
      await this.#jobs.run(() => (signal.aborted ? undefined : this.#tidyNow()))
    } catch (err) {
      this.#tidyAgainAt = performance.now() + MAINTENANCE_RETRY_MS
      state.context.logger.error({ err, dir: state.dir }, 'could not maintain a partition')
    }
  }

  async #tidyNow(): Promise<void> {
    const { state, appender, topic } = this.#parts
    const nowMs = state.context.clock.now()
    state.producers.expire(nowMs)
    // Retention comes first: it needs no free space, and on a full disk the rest waits for what it frees.
    const expiredBelow = planRetention(state.summary().segments, topic.config, nowMs)
    if (expiredBelow > state.logStartOffset) await state.raiseStart(expiredBelow)
    if (state.expiredSegments.length > 0) await state.removeExpired()
    if (appender.isFailed) await appender.flush()
    const isAllDeleted = state.active.record.sizeBytes > 0 && state.logStartOffset >= state.endOffset
    if (isAllDeleted || this.plan().roll) await appender.roll()
    const isBehind = state.hasObsoleteFiles || !state.active.isListed || nowMs - state.savedMs >= SAVE_INTERVAL_MS
    if (state.isUnsaved && isBehind) await state.save()
    if (state.expiredSegments.length > 0) await state.removeExpired()
    if (nowMs - this.#indexesCheckedMs < SAVE_INTERVAL_MS) return
    this.#indexesCheckedMs = nowMs
    const closed = state.segments.slice(0, -1)
    await state.saveIndexes(closed)
    for (const segment of closed) segment.unloadIdleIndex()
  }

  async #cleanIfDue(): Promise<void> {
    // The failure has been logged.
    if (this.plan().clean) await this.#clean(false).catch(() => {})
    else if (this.plan().cleanableBytes === 0) this.isUncleanable = false
  }

  async #clean(isForced: boolean): Promise<Removed & { bytesBefore: number }> {
    const { state, signal } = this.#parts
    const late = deferred()
    this.#cleans.add(late)
    this.#hurryIfLate()
    try {
      const removed = await state.context.lanes.run(state.sizeBytes, late.promise, (memoryBytes) =>
        this.#jobs.run(() => this.#runPasses(isForced, memoryBytes)),
      )
      this.isUncleanable = false
      return removed
    } catch (err) {
      signal.throwIfAborted()
      this.isUncleanable = true
      this.#cleanAgainAt = performance.now() + MAINTENANCE_RETRY_MS
      state.context.logger.error({ err, dir: state.dir }, 'could not clean a partition')
      throw isKeyfoldError(err) ? err : storageError(`clean ${state.dir}`, err)
    } finally {
      this.#cleans.delete(late)
    }
  }

  /** Cleans up to where the plan ends now. Then one more pass may be due, for tombstones that are kept for no time. */
  async #runPasses(isForced: boolean, memoryBytes: number): Promise<Removed & { bytesBefore: number }> {
    const { state, topic, signal } = this.#parts
    const total = { bytesBefore: state.sizeBytes, recordsRemoved: 0, tombstonesRemoved: 0 }
    const { runPass } = await import('./pass.js')
    const { upTo: goal } = this.plan()
    if (isForced) state.cleaner.targetOffset = Math.max(state.cleaner.targetOffset, goal)
    for (let isLast = false; !isLast; ) {
      signal.throwIfAborted()
      const { clean, upTo } = this.plan()
      if (!clean) break
      isLast = state.summary().firstDirtyOffset >= goal
      const startMs = performance.now()
      const pass = { state, config: topic.config, upTo, memoryBytes, signal }
      const { recordsRemoved, tombstonesRemoved } = await runPass(pass)
      total.recordsRemoved += recordsRemoved
      total.tombstonesRemoved += tombstonesRemoved
      state.counters.recordsRemoved += recordsRemoved
      state.counters.cleans++
      const durationMs = Math.round(performance.now() - startMs)
      state.context.logger.debug(
        { dir: state.dir, recordsRemoved, tombstonesRemoved, durationMs },
        'cleaned a partition',
      )
    }
    return total
  }
}
