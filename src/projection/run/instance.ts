import { abortable, deferred, Pulse, sleep } from '../../base/async.js'
import { isKeyfoldError, problemOf } from '../../base/errors.js'
import { signalOf, type WaitOptions } from '../../base/options.js'
import { type Cluster, partitionsOf } from '../../client/cluster.js'
import { backoffMs, closedError, hasKafkaCode, isRetriable } from '../../client/faults.js'
import type { GroupMember } from '../../client/groups/member.js'
import { listOffsets, type Offsets } from '../../client/offsets.js'
import type { Position } from '../../client/read/position.js'
import { checkPositions } from '../../client/read/scan.js'
import { Code } from '../../protocol/codes.js'
import { explained } from '../errors.js'
import { isSameTopology, lookUp, type ProjectionJob, type Topology } from '../job.js'
import { SURVEY_MS, TICK_MS } from '../limits.js'
import { rewrite } from '../repair/mend.js'
import { isShareable, offsetsOf, readBookmarks } from '../resume/bookmark.js'
import type { Projection, ProjectionState, ProjectionStatus } from '../types.js'
import { joinGroup } from './output.js'
import { type Committed, type Run, runPartitions } from './run.js'

/** The writer was fenced or its transaction timed out. Whoever owns the partitions now starts from what is committed. */
const FENCED_CODES = [
  Code.ProducerFenced,
  Code.InvalidProducerEpoch,
  Code.InvalidTxnState,
  Code.InvalidProducerIdMapping,
  Code.UnknownProducerId,
  Code.OutOfOrderSequenceNumber,
]

/** A new start either gets past the error, or says more exactly what is wrong. */
function callsForRestart(error: unknown, follow: boolean): boolean {
  if (hasKafkaCode(error, ...FENCED_CODES)) return true
  if (isKeyfoldError(error, 'PARTITIONS_LOST', 'OFFSET_OUT_OF_RANGE', 'TOPIC_RECREATED', 'PARTITIONS_ADDED'))
    return true
  return follow && (isRetriable(error) || isKeyfoldError(error, 'WRITE_TIMED_OUT', 'REGISTRY_UNAVAILABLE'))
}

interface TopicSurvey {
  topology: Topology
  isShared: boolean
  /** As committed, by partition. */
  offsets: ReadonlyMap<number, number>
}

/** One stretch under one survey and one share of the partitions. */
interface Turn {
  interrupt: AbortController
  ended: Promise<void>
  survey?: TopicSurvey
  share?: number[]
  hasCommitted?: boolean
  /** Positions that it has committed, and that the last survey did not find. */
  lacking?: [number, Position][]
}

/** One process's part in a projection: it runs whatever the group gives it, and starts again after passing faults. */
export class Instance implements Projection {
  readonly #cluster: Cluster
  readonly #job: ProjectionJob
  readonly #member: GroupMember
  readonly #totals = { records: 0, writes: 0, deadLetters: 0, delayMs: undefined as number | undefined }
  readonly #held = new Set<number>()
  readonly #changed = new Pulse()
  readonly #stopping = new AbortController()
  readonly #started = deferred()
  readonly #targets: ReadonlyMap<number, number> | undefined
  readonly done: Promise<void>
  #turn: Turn | undefined
  #run: Run | undefined
  #state: ProjectionState = 'joining'
  #trouble: unknown
  #failure: { error: unknown } | undefined
  #failures = 0
  readonly #stop = (): void => this.#halt()

  /** `targets` are the offsets to stop at, if it is not to follow. */
  constructor(cluster: Cluster, job: ProjectionJob, targets: ReadonlyMap<number, number> | undefined) {
    this.#cluster = cluster
    this.#job = job
    this.#targets = targets
    this.#member = joinGroup(cluster, job, {
      onAssigned: (partitions) => void this.#hold(partitions, 'add'),
      onRevoked: (partitions) => this.#hold(partitions, 'delete'),
      onLost: (partitions) => void this.#hold(partitions, 'delete'),
    })
    this.#member.done.catch((error) => this.#halt({ error }))
    for (const signal of [job.signal, cluster.closed]) signal?.addEventListener('abort', this.#stop)
    this.done = this.#live()
    this.done.catch(() => {})
    void this.#keepSurveying()
  }

  /** Resolves when it has restored its share and found that it may go on, or has no share. */
  get started(): Promise<void> {
    return this.#started.promise
  }

  get status(): ProjectionStatus {
    const run = this.#run
    const partitions = (run?.source.lanes ?? []).map(({ partition, highWatermark }) => {
      const position = run?.committed.get(partition)?.offset ?? 0
      return { partition, position, lag: Math.max(0, highWatermark - position) }
    })
    const fault = this.#failure ? this.#failure.error : (this.#trouble ?? run?.source.trouble)
    return {
      state: run ? (run.source.isNearEnd ? 'following' : 'catching-up') : this.#state,
      problem: fault === undefined ? undefined : problemOf(fault),
      partitions,
      lag: partitions.reduce((sum, { lag }) => sum + lag, 0),
      keys: run?.state.size ?? 0,
      ...this.#totals,
    }
  }

  async caughtUp(options?: WaitOptions): Promise<void> {
    await this.#untilCommitted(undefined, signalOf('caughtUp()', options))
  }

  async close(): Promise<void> {
    this.#halt()
    await this.done.catch(() => {})
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #halt(failure?: { error: unknown }): void {
    if (!this.#cluster.closed.aborted) this.#failure ??= failure
    this.#stopping.abort(closedError('projection'))
    this.#turn?.interrupt.abort()
  }

  async #live(): Promise<void> {
    const { signal } = this.#stopping
    const { logger } = this.#cluster
    const { to, follow } = this.#job
    // Partitions come in two steps when others must hand them over, and each step would cost a restore.
    await this.#member.settled(signal).catch((error) => this.#halt(signal.aborted ? undefined : { error }))
    while (!signal.aborted) {
      const ended = deferred()
      const turn = { interrupt: new AbortController(), ended: ended.promise }
      this.#turn = turn
      try {
        await this.#take(turn)
      } catch (error) {
        if (error === turn.interrupt.signal.reason) continue
        if (!callsForRestart(error, follow)) this.#halt({ error: explained(error) })
        else {
          this.#trouble = error
          logger.warn({ topic: to, problem: problemOf(error) }, 'restarting projection')
          await sleep(backoffMs(this.#failures++), turn.interrupt.signal).catch(() => {})
        }
      } finally {
        ended.resolve()
      }
    }
    await this.#member.close()
    for (const source of [this.#job.signal, this.#cluster.closed]) source?.removeEventListener('abort', this.#stop)
    this.#state = this.#failure ? 'failed' : 'closed'
    this.#started.reject(this.#failure ? this.#failure.error : (this.#job.signal?.reason ?? signal.reason))
    this.#changed.fire()
    if (!this.#failure) return
    logger.error({ topic: to, problem: problemOf(this.#failure.error) }, 'projection stopped')
    throw this.#failure.error
  }

  async #take(turn: Turn): Promise<void> {
    const { signal } = turn.interrupt
    const survey = await this.#survey(signal)
    const { lost } = this.#member
    turn.survey = survey
    turn.share = this.#shareOf(survey)
    if (turn.share.length > 0) {
      this.#state = 'restoring'
      const owned = { ...survey, member: this.#member, lost, partitions: turn.share }
      const onStart = (run: Run): void => {
        this.#run = run
        this.#started.resolve()
      }
      const plan = { ...owned, targets: this.#targets, onStart, onCommit: this.#onCommit }
      const end = await runPartitions(this.#cluster, this.#job, plan, signal).finally(() => {
        this.#run = undefined
      })
      if (end === 'out-of-turn') {
        const job = { ...this.#job, onProgress: undefined }
        this.#cluster.logger.warn({ topic: job.to }, 'keys in several partitions were applied out of turn; rebuilding')
        await rewrite(this.#cluster, job, owned, signal)
      }
      if (end !== 'finished') return
    }
    this.#state = 'standby'
    this.#trouble = undefined
    this.#started.resolve()
    if (!this.#targets) return abortable(deferred().promise, signal)
    await this.#untilCommitted(this.#targets, signal)
    this.#halt()
  }

  readonly #onCommit = (committed: Committed): void => {
    this.#trouble = undefined
    this.#failures = 0
    if (this.#turn) this.#turn.hasCommitted = true
    for (const count of ['records', 'writes', 'deadLetters'] as const) this.#totals[count] += committed[count]
    this.#totals.delayMs = committed.delayMs ?? this.#totals.delayMs
    const { records: done } = this.#totals
    this.#job.onProgress?.({ done, total: done + this.status.lag })
    this.#changed.fire()
  }

  async #survey(signal: AbortSignal): Promise<TopicSurvey> {
    const topology = await lookUp(this.#cluster, this.#job, signal)
    const bookmarks = await readBookmarks(this.#cluster, this.#job, topology, { requireStable: false, signal })
    const offsets = offsetsOf(bookmarks)
    return { topology, isShared: isShareable(this.#job, topology, bookmarks), offsets }
  }

  /** Where one instance must own everything, it is the one that the group gives partition 0. */
  #shareOf({ topology, isShared }: TopicSurvey): number[] {
    return partitionsOf(topology.source).filter((partition) => this.#held.has(isShared ? partition : 0))
  }

  /** Resolves when work on partitions that are no longer this instance's has ended. */
  async #hold(partitions: number[], change: 'add' | 'delete'): Promise<void> {
    for (const partition of partitions) this.#held[change](partition)
    const turn = this.#turn
    if (!turn?.survey || String(this.#shareOf(turn.survey)) === String(turn.share)) return
    turn.interrupt.abort()
    await turn.ended
  }

  async #keepSurveying(): Promise<void> {
    const { signal } = this.#stopping
    while (!signal.aborted) {
      try {
        await sleep(SURVEY_MS, signal)
        const turn = this.#turn
        const before = turn?.survey
        if (!before) continue
        const committed = turn.hasCommitted ? [...(this.#run?.committed ?? [])] : []
        const { topology, isShared, offsets } = await this.#survey(signal)
        if ((before.isShared && !isShared) || !isSameTopology(topology, before.topology)) turn.interrupt.abort()
        // The broker may be running on a backup. A commit shows only a moment after its answer, so once is no sign of it.
        const isLacking = ([partition, { offset }]: [number, Position]): boolean =>
          (offsets.get(partition) ?? 0) < offset
        if (turn.lacking?.some(isLacking)) turn.interrupt.abort()
        turn.lacking = committed.filter(isLacking)
      } catch {
        // The run meets the same fault, and deals with it.
      }
    }
  }

  /** `targets` default to the source's present ends. A wait that lasts allows for a log that has become shorter. */
  async #untilCommitted(targets: Offsets | undefined, signal: AbortSignal | undefined): Promise<void> {
    while (true) {
      const topology = await lookUp(this.#cluster, this.#job, signal)
      const ends = await listOffsets(this.#cluster, this.#job.from, partitionsOf(topology.source), 'end', signal)
      const kept = [...(targets ?? ends)].filter(([partition]) => ends.has(partition))
      targets = new Map(kept.map(([partition, end]) => [partition, Math.min(end, ends.get(partition) ?? 0)]))
      for (const lookAgainAt = performance.now() + SURVEY_MS; performance.now() < lookAgainAt; ) {
        const hadStopped = this.#stopping.signal.aborted
        if (hadStopped) await abortable(this.done, signal)
        if (await this.#isCommitted(topology, targets, signal)) return
        if (hadStopped) throw closedError('projection')
        // Until this instance commits, or it is time to look at the others.
        const timer = setTimeout(() => this.#changed.fire(), TICK_MS)
        await this.#changed.wait(signal).finally(() => clearTimeout(timer))
      }
    }
  }

  async #isCommitted(topology: Topology, targets: Offsets, signal?: AbortSignal): Promise<boolean> {
    const bookmarks = await readBookmarks(this.#cluster, this.#job, topology, { requireStable: false, signal })
    if ([...bookmarks.values()].some(({ isOwing }) => isOwing)) return false
    const positions = new Map([...bookmarks].map(([partition, { position }]) => [partition, position]))
    const isReached = ([partition, target]: [number, number]): boolean =>
      (positions.get(partition)?.offset ?? -1) >= target && !positions.get(partition)?.doubt
    // A commit shows only a moment after its answer, so the group may still lack a doubt of this run's.
    if (![...targets].every((target) => isReached(target) && !this.#run?.committed.get(target[0])?.doubt)) return false
    await checkPositions(this.#cluster, topology.source, positions, signal).catch((error) => {
      throw explained(error)
    })
    return true
  }
}
