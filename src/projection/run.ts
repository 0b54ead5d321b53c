import { describePlace, KeyfoldError } from '../base/errors.js'
import type { Cluster } from '../client/cluster.js'
import type { Fetched } from '../client/read/fetched.js'
import { encodeFacts, type Facts, factsOf, isShareable, type Resumption, readBookmarks, resume } from './bookmark.js'
import { checkCompacted, type Job, openLedger } from './job.js'
import { CATCH_UP_COMMIT_MS, COMMIT_BYTES, FOLLOW_COMMIT_MS, TRANSACTION_TIMEOUT_MS } from './limits.js'
import type { Applier, Stores } from './logic.js'
import { Output, type Tenure } from './output.js'
import { Processor, Tally } from './processor.js'
import { restore } from './restore.js'
import { Source } from './source.js'
import { State } from './state.js'

export interface Committed {
  records: number
  writes: number
  deadLetters: number
  /** Undefined if it held no record. */
  delayMs: number | undefined
}

export interface RunPlan extends Tenure {
  isShared: boolean
  /** Without `follow`: the offsets to reach. */
  targets: ReadonlyMap<number, number> | undefined
  onCommit(committed: Committed): void
}

/** `relayout`: the partitions can't be shared out any more. */
export type RunEnd = 'finished' | 'interrupted' | 'relayout'

interface Parts {
  output: Output
  stores: Stores
  resumption: Resumption
  facts: Omit<Facts, 'since'>
}

/**
 * The work on some source partitions, from the restore of their state to the first fault or change of owner. Changes
 * gather in the state, and a transaction is open only while they are sent; the next ones gather meanwhile.
 */
export class Run {
  readonly source: Source
  readonly stores: Stores
  /** By partition. */
  committed: ReadonlyMap<number, number>
  readonly #cluster: Cluster
  readonly #plan: RunPlan
  readonly #parts: Parts
  readonly #applier: Applier
  readonly #processor: Processor
  #staged: ReadonlyMap<number, number> = new Map()
  #stagedAt = Number.NEGATIVE_INFINITY
  /** The transaction under way. It stays here if it fails. */
  #committing: Promise<void> | undefined
  #hasFailed = false
  #timer: NodeJS.Timeout | undefined

  /** Undefined if the layout has changed since the plan was made. */
  static async open(cluster: Cluster, job: Job, plan: RunPlan, signal: AbortSignal): Promise<Run | undefined> {
    const { topology, partitions, isShared } = plan
    const { source, target } = topology
    const maxBytes = await checkCompacted(cluster, target.name, signal)
    // In this order: once the former owners are fenced and the offsets stable, the destination can't change.
    const output = await Output.open(cluster, job, plan, TRANSACTION_TIMEOUT_MS, signal)
    let run: Run | undefined
    try {
      const bookmarks = await readBookmarks(cluster, job, topology, { partitions, requireStable: true, signal })
      if (isShared && !isShareable(job, topology, bookmarks)) return undefined
      const share = partitions.length < source.partitions.length ? partitions : undefined
      const restored = await restore(cluster, target, { partitions: share, value: job.logic.stateCodec, signal })
      const ledgerTopic =
        job.logic.usesLedger && !isShared ? await openLedger(cluster, job, target, maxBytes) : undefined
      const state = new State(maxBytes, restored.intoIndex())
      const ledger = new State(maxBytes, ledgerTopic && (await restore(cluster, ledgerTopic, { signal })).intoIndex())
      const ledgerId = ledgerTopic?.id
      const resumption = await resume(
        cluster,
        job,
        { topology, partitions, bookmarks, keys: state.size, ledgerId },
        signal,
      )
      // While partitions were shared out nothing wrote the ledger, so what it holds is from an earlier destination.
      const wasShared = [...bookmarks.values()].some(({ layout = 'single' }) => layout !== 'single')
      if (resumption.isFresh || wasShared) await ledger.scan((key) => ledger.set(key, null))
      const stores = { state, ledger, isShared, targetPartitions: target.partitions.length }
      const facts = factsOf(job, topology, isShared ? 'shared' : 'single', ledgerId)
      run = new Run(cluster, job, plan, { output, stores, resumption, facts })
      return run
    } finally {
      if (!run) await output.close()
    }
  }

  private constructor(cluster: Cluster, job: Job, plan: RunPlan, parts: Parts) {
    const { logic, follow } = job
    const { starts, since } = parts.resumption
    this.#cluster = cluster
    this.#plan = plan
    this.#parts = parts
    this.stores = parts.stores
    this.committed = starts
    this.#applier = logic.open(parts.stores)
    this.#processor = new Processor(job, this.#applier)
    const onGap = (fetched: Fetched): void => {
      if (logic.needsEveryRecord && fetched.from >= (since.get(fetched.partition) ?? 0)) throw eventsCompacted(fetched)
    }
    const options = { isOrdered: !plan.isShared, follow, prepare: logic.prepare, onGap }
    this.source = new Source(cluster, plan.topology.source, starts, options)
  }

  /** When `interrupt` aborts, or a record fails, it commits what it has done. */
  async work(interrupt: AbortSignal): Promise<RunEnd> {
    try {
      const end = await this.#read(interrupt).catch((error) => {
        if (error === this.#processor.failure || error === interrupt.reason) return 'interrupted' as const
        throw error
      })
      if (end === 'relayout') this.#parts.facts.layout = 'leaving'
      await this.#applier.settle?.(end === 'finished' ? () => true : this.source.hasPassed)
      await this.#committing
      if (this.#hasNews || end === 'relayout') await this.#startCommit()
      await this.#committing
      if (this.#processor.failure) throw this.#processor.failure
      return end
    } finally {
      clearTimeout(this.#timer)
      this.source.close()
      // What it writes is as good as ever, and an abort must not cross its commit.
      await this.#committing?.catch(() => {})
      await this.#parts.output.close()
    }
  }

  async #read(interrupt: AbortSignal): Promise<RunEnd> {
    const { source, stores } = this
    const { targets } = this.#plan
    while (true) {
      await source.fetch(interrupt)
      if (this.#hasFailed) await this.#committing
      if (!(await source.consume(this.#processor.visit))) return 'relayout'
      if (targets && source.lanes.every(({ partition, position }) => position >= (targets.get(partition) ?? 0))) {
        return 'finished'
      }
      await this.#applier.settle?.(source.hasPassed)
      stores.state.tidy()
      const bytes = stores.state.changedBytes + stores.ledger.changedBytes + this.#processor.tally.deadLetterBytes
      const isFull = bytes >= COMMIT_BYTES
      if (isFull) await this.#committing
      if (this.#committing || !this.#hasNews) continue
      const waitMs = this.#stagedAt + (source.isNearEnd ? FOLLOW_COMMIT_MS : CATCH_UP_COMMIT_MS) - performance.now()
      clearTimeout(this.#timer)
      if (waitMs <= 0 || isFull) await this.#startCommit()
      else this.#timer = setTimeout(() => source.wake(), waitMs)
    }
  }

  get #hasNews(): boolean {
    const { state, ledger } = this.stores
    const hasMoved = this.source.lanes.some(({ partition, position }) => position !== this.#staged.get(partition))
    return hasMoved || state.hasChanges || ledger.hasChanges
  }

  /** Resolves once the changes are handed over, after which the stores may change again. */
  async #startCommit(): Promise<void> {
    const { output, facts, resumption } = this.#parts
    const { clock } = this.#cluster
    const { tally } = this.#processor
    const positions = new Map(this.source.lanes.map(({ partition, position }) => [partition, position]))
    const now = clock.now()
    let writes = 0
    this.#plan.lost.throwIfAborted()
    this.#processor.tally = new Tally()
    this.#staged = positions
    this.#stagedAt = performance.now()
    await this.stores.state.drain((key, value) => {
      writes++
      return output.writeState(key, value, now)
    })
    await this.stores.ledger.drain((key, value) => output.writeLedger(key, value, now))
    await output.writeDeadLetters(tally.deadLetters, now)
    const offsets = [...positions].map(([index, offset]) => ({
      index,
      offset,
      metadata: encodeFacts({ ...facts, since: resumption.since.get(index) ?? 0 }),
    }))
    this.#committing = output.commit(offsets).then(() => {
      const { records, oldestMs, deadLetters } = tally
      const delayMs = records > 0 ? Math.max(0, clock.now() - oldestMs) : undefined
      this.committed = positions
      this.#plan.onCommit({ records, writes, deadLetters: deadLetters.length, delayMs })
      this.#committing = undefined
    })
    this.#committing
      .catch(() => {
        this.#hasFailed = true
      })
      .then(() => this.source.wake())
  }
}

function eventsCompacted({ topic, partition, from }: Fetched): KeyfoldError {
  const place = { topic, partition, offset: from }
  return new KeyfoldError('EVENTS_COMPACTED', {
    message: `Compaction has removed records after ${describePlace(place)} before the fold read them.`,
    remedy:
      'Give the source cleanup.policy=delete. The state lacks those events for good, so project into a new topic.',
    details: place,
  })
}
