import type { Worker } from 'node:worker_threads'
import { problemOf } from '../base/errors.js'
import { lazyModule } from '../base/lazy.js'
import type { Cluster, PortableCluster, TopicMetadata } from '../client/cluster.js'
import type { Fetched } from '../client/read/fetched.js'
import type { Reader } from '../client/read/reader.js'
import type { Intake } from './intake.js'
import { RECORD_COST_BYTES, SECOND_THREAD_FROM_BYTES } from './limits.js'
import type { Advance, PartitionState } from './partition-state.js'
import type { Store } from './store.js'
import { type MemoryParts, MemoryStore } from './stores/memory-store.js'

const os = lazyModule<typeof import('node:os')>('node:os')
const threads = lazyModule<typeof import('node:worker_threads')>('node:worker_threads')

/** The build puts it beside every bundle. */
const WORKER_FILE = 'restore-worker.cjs'

export interface WorkerTask {
  cluster: PortableCluster
  topic: TopicMetadata
  seed: number
  partitions: { partition: number; position: number; target: number }[]
}

export interface WorkerResult {
  parts: MemoryParts
  records: number
  tombstones: number
}

/** The worker reports each fetch, and ends with its result. Any message to it asks for that at once. */
export type WorkerReport = Advance | WorkerResult

interface Context {
  cluster: Cluster
  store: Store
  intake: Intake
  shardBy: unknown
  secondThread?: boolean
}

interface Loan {
  worker: Worker
  states: Map<number, PartitionState>
  advances: Advance[]
  result?: WorkerResult | 'nothing'
}

/**
 * Lends half of a large restore's partitions to a worker thread, which folds them into a memory store of its own. Its
 * pages then join the table's, uncopied, and the table reads on from where the worker got to. If anything goes wrong
 * there, the table reads those partitions itself.
 */
export class SecondThread {
  readonly #context: Context
  readonly #topic: TopicMetadata
  readonly #reader: Reader
  readonly #partitions: ReadonlyMap<number, PartitionState>
  #seenWork = 0
  #seenOffsets = 0
  #mayStart: boolean
  #loan: Loan | undefined

  constructor(context: Context, topic: TopicMetadata, reader: Reader, partitions: ReadonlyMap<number, PartitionState>) {
    this.#context = context
    this.#topic = topic
    this.#reader = reader
    this.#partitions = partitions
    this.#mayStart = context.secondThread !== false && !context.shardBy && context.intake.isPlain
  }

  /** Call after each fetch of a restore has been folded. */
  async step(): Promise<void> {
    const loan = this.#loan
    if (!loan) return
    const isIdle = [...this.#partitions.values()].every((state) => state.hasArrived || loan.states.has(state.partition))
    if (loan.result || (isIdle && loan.advances.length === 0)) await this.#takeBack(loan)
    else if (isIdle) loan.worker.postMessage('stop')
  }

  close(): void {
    void this.#loan?.worker.terminate()
    this.#loan = undefined
  }

  /** Call with each fetch of a restore as it arrives. What has come so far tells how much work the backlog is. */
  consider(arrived: readonly Fetched[]): void {
    if (!this.#mayStart) return
    const { cluster, store } = this.#context
    for (const { bytes, records, from, to } of arrived) {
      this.#seenWork += bytes + records * RECORD_COST_BYTES
      this.#seenOffsets += to - from
    }
    const begun = new Set(arrived.filter(({ from, to }) => to > from).map(({ partition }) => partition))
    const states = [...this.#partitions.values()]
    const backlogOf = ({ position, target }: PartitionState): number => Math.max(0, target - position)
    const backlog = states.reduce((sum, state) => sum + backlogOf(state), 0)
    if (!((this.#seenWork / this.#seenOffsets) * backlog >= SECOND_THREAD_FROM_BYTES)) return
    this.#mayStart = false
    const { portable } = cluster
    if (!portable || !(store instanceof MemoryStore && store.canAbsorb) || os().availableParallelism() < 2) return

    // Only partitions of which nothing is held, so that few keys are in both stores. The reader comes to the last ones last.
    const lent: PartitionState[] = []
    let share = backlog / 2
    for (const state of states.reverse()) {
      const isBegun = state.position > state.expiredBelow || begun.has(state.partition)
      if (isBegun || backlogOf(state) === 0 || backlogOf(state) > 2 * share) continue
      lent.push(state)
      share -= backlogOf(state)
    }
    const partitions = lent.map(({ partition, position, target }) => ({ partition, position, target }))
    if (lent.length > 0) this.#lend(lent, { cluster: portable, topic: this.#topic, seed: store.seed, partitions })
  }

  #lend(states: PartitionState[], workerData: WorkerTask): void {
    const giveUp = (error: unknown): void => {
      this.#context.cluster.logger.debug(
        { topic: this.#topic.name, problem: problemOf(error) },
        'restoring on one thread',
      )
    }
    let worker: Worker
    try {
      const resourceLimits = { maxYoungGenerationSizeMb: 3 }
      worker = new (threads().Worker)(new URL(WORKER_FILE, import.meta.url), {
        workerData,
        execArgv: [],
        resourceLimits,
      })
    } catch (error) {
      // TLS options that can't be cloned, or a process that may not start threads.
      giveUp(error)
      return
    }
    const loan: Loan = { worker, states: new Map(states.map((state) => [state.partition, state])), advances: [] }
    const end = (result: Loan['result']): void => {
      loan.result ??= result
      this.#reader.wake()
    }
    worker.on('message', (report: WorkerReport) => {
      if ('parts' in report) return end(report)
      loan.advances.push(report)
      const state = loan.states.get(report.partition)
      if (state && this.#loan === loan) state.readAhead = report.to
    })
    worker.on('error', giveUp).on('exit', () => end('nothing'))
    for (const { partition, position } of states) {
      // Assigning anew drops a fetch under way. Pausing keeps the broker from holding the others when these come back.
      this.#reader.assign(partition, position)
      this.#reader.setPaused(partition, true)
    }
    this.#loan = loan
  }

  async #takeBack({ worker, result, states, advances }: Loan): Promise<void> {
    const { cluster, store, intake } = this.#context
    this.close()
    if (typeof result === 'object') {
      // Its heap and buffers go first, so that they and the larger index are not in memory together.
      await worker.terminate()
      await (store as MemoryStore).absorb(result.parts)
      for (const advance of advances) states.get(advance.partition)?.advance(advance)
      intake.records += result.records
      intake.tombstones += result.tombstones
      cluster.logger.debug({ topic: this.#topic.name, records: result.records }, 'a second thread shared the restore')
    }
    for (const state of states.values()) {
      state.readAhead = 0
      this.#reader.assign(state.partition, state.position, state.batchEpoch)
    }
  }
}
