import type { Worker } from 'node:worker_threads'
import { problemOf } from '../../base/errors.js'
import { lazyModule } from '../../base/lazy.js'
import type { PortableCluster, TopicMetadata } from '../../client/cluster.js'
import type { Follower } from '../../client/follow/follower.js'
import type { Advance, FollowedPartition } from '../../client/follow/partition.js'
import type { Fetched } from '../../client/read/fetched.js'
import type { OffsetRange } from '../../client/read/scan.js'
import { RECORD_COST_BYTES, SECOND_THREAD_FROM_BYTES } from '../limits.js'
import type { ReplicaContext } from '../replica/context.js'
import type { TombstoneState, Tombstones } from '../replica/tombstones.js'
import { type MemoryParts, MemoryStore } from '../stores/memory-store.js'
import type { LeftOver, PortableCodecs } from './intake.js'

const os = lazyModule<typeof import('node:os')>('node:os')
const threads = lazyModule<typeof import('node:worker_threads')>('node:worker_threads')

/** The build puts it beside every bundle. */
const WORKER_FILE = 'restore-worker.cjs'

export interface WorkerTask {
  cluster: PortableCluster
  topic: TopicMetadata
  seed: number
  codecs: PortableCodecs
  ranges: OffsetRange[]
  tombstones: TombstoneState
}

interface WorkerResult {
  parts: MemoryParts
  leftOver: LeftOver
  records: number
  tombstones: number
  tombstoneState: TombstoneState
}

/** The worker reports each fetch, and ends with its result. Any message to it asks for that at once. */
export type WorkerReport = Advance | WorkerResult

interface RunningWorker {
  worker: Worker
  /** By partition: the fetches that the worker has reported. */
  advances: Map<number, Advance[]>
  hasBegun: boolean
  result?: WorkerResult | 'nothing'
}

/**
 * Lends half of a large restore's partitions to a worker thread, which folds them into a memory store of its own. Its
 * pages then join the table's, uncopied, and the table reads on from where the worker got to. If anything goes wrong
 * there, the table reads those partitions itself.
 */
export class SecondThread {
  readonly #context: ReplicaContext
  readonly #follower: Follower
  readonly #tombstones: Tombstones
  #seenWork = 0
  #seenOffsets = 0
  #mayStart: boolean
  #running: RunningWorker | undefined

  constructor(context: ReplicaContext, follower: Follower, tombstones: Tombstones) {
    this.#context = context
    this.#follower = follower
    this.#tombstones = tombstones
    this.#mayStart = context.secondThread !== false && !context.shardBy
  }

  /** Call after each fetch of a restore has been folded. */
  async step(): Promise<void> {
    const running = this.#running
    if (!running) return
    const logs = [...this.#follower.partitions.values()]
    const isIdle = logs.every(({ partition, hasArrived }) => hasArrived || running.advances.has(partition))
    if (running.result || (isIdle && !running.hasBegun)) await this.#takeBack(running)
    else if (isIdle) running.worker.postMessage('stop')
  }

  /** How far the worker has read the partition, for progress. */
  readTo(partition: number): number {
    return this.#running?.advances.get(partition)?.at(-1)?.to ?? 0
  }

  close(): void {
    void this.#running?.worker.terminate()
    this.#running = undefined
  }

  /** Call with each fetch of a restore as it arrives. What has come so far tells how much work the backlog is. */
  consider(fetched: Fetched): void {
    if (!this.#mayStart || fetched.bytes === 0) return
    const { cluster, store, intake } = this.#context
    this.#seenWork += fetched.bytes + fetched.records * RECORD_COST_BYTES
    this.#seenOffsets += fetched.to - fetched.from
    const states = [...this.#follower.partitions.values()]
    const backlogOf = ({ offset, target }: Readonly<FollowedPartition>): number => Math.max(0, target - offset)
    const backlog = states.reduce((sum, state) => sum + backlogOf(state), 0)
    if (intake.needsRecords || !((this.#seenWork / this.#seenOffsets) * backlog >= SECOND_THREAD_FROM_BYTES)) return
    this.#mayStart = false
    const { portable } = cluster
    const codecs = intake.portable
    if (!portable || !codecs || !(store instanceof MemoryStore && store.canAbsorb) || os().availableParallelism() < 2)
      return

    // Only partitions of which nothing is held, so that few keys are in both stores. The reader comes to the last ones last.
    const ranges: OffsetRange[] = []
    let share = backlog / 2
    for (const state of states.reverse()) {
      const isBegun = state.firstRead?.bytes !== 0 || state.partition === fetched.partition
      if (isBegun || backlogOf(state) === 0 || backlogOf(state) > 2 * share) continue
      ranges.push({ partition: state.partition, start: state.position, end: state.target })
      share -= backlogOf(state)
    }
    const { topic } = this.#follower
    const tombstones = this.#tombstones.state
    if (ranges.length > 0) this.#lend({ cluster: portable, topic, seed: store.index.seed, codecs, ranges, tombstones })
  }

  #lend(workerData: WorkerTask): void {
    const { cluster } = this.#context
    const giveUp = (error: unknown): void =>
      cluster.logger.debug({ topic: workerData.topic.name, problem: problemOf(error) }, 'restoring on one thread')
    let worker: Worker
    try {
      const options = { workerData, execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 3 } }
      worker = new (threads().Worker)(new URL(WORKER_FILE, import.meta.url), options)
    } catch (error) {
      // TLS options that can't be cloned, or a process that may not start threads.
      giveUp(error)
      return
    }
    const advances = new Map(workerData.ranges.map(({ partition }): [number, Advance[]] => [partition, []]))
    const running: RunningWorker = { worker, advances, hasBegun: false }
    const end = (result: RunningWorker['result']): void => {
      running.result ??= result
      this.#follower.wake()
    }
    worker.on('message', (report: WorkerReport) => {
      if ('parts' in report) return end(report)
      running.hasBegun = true
      advances.get(report.partition)?.push(report)
    })
    worker.on('error', giveUp).on('exit', () => end('nothing'))
    for (const partition of advances.keys()) this.#follower.lend(partition)
    this.#running = running
  }

  async #takeBack({ worker, result, advances }: RunningWorker): Promise<void> {
    const { cluster, store, intake } = this.#context
    this.close()
    if (typeof result === 'object') {
      // Its heap and buffers go first, so that they and the larger index are not in memory together.
      await worker.terminate()
      await (store as MemoryStore).absorb(result.parts)
      await intake.takeLeftOver(result.leftOver)
      this.#tombstones.add(result.tombstoneState, result.tombstones)
      intake.records += result.records
      intake.tombstones += result.tombstones
      cluster.logger.debug(
        { topic: this.#follower.topic.name, records: result.records },
        'a second thread shared the restore',
      )
    }
    for (const [partition, read] of advances) this.#follower.takeBack(partition, typeof result === 'object' ? read : [])
  }
}
