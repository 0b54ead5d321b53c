import { setImmediate as nextTurn } from 'node:timers/promises'
import { Pulse, SLICE_MS } from '../../base/async.js'
import type { RecordGroup } from '../../protocol/records.js'
import type { GroupMember } from '../groups/member.js'
import type { PartitionWork, Task } from './partition-work.js'
import { copyRecord, type FailedAttempt, type RecordRunner } from './record-runner.js'

export interface SchedulerOptions {
  concurrency: number
  maxBufferedBytes: number
  runner: RecordRunner<unknown, unknown>
  lease: Pick<GroupMember, 'safeUntil'>
  /** Also called when the answer has not changed. */
  onBackedUp(work: PartitionWork, isBackedUp: boolean): void
  /** Must stop every partition. */
  onError(error: unknown): void
}

/** A handler's call for a record that is still at the head of its queue. It gets a task only if the handler waits. */
interface DirectCall {
  work: PartitionWork
  task: Task | undefined
}

/**
 * Runs different keys at once and each key in order, with a worker for each handler that is running.
 *
 * While no handler of a partition waits, nothing can overtake, so one worker takes record after record straight from
 * its queue. Only from a handler that waits or fails on, until the partition's window is empty again, are records
 * copied into tasks and sorted by key.
 */
export class Scheduler {
  readonly #options: SchedulerOptions
  /** The partitions that have a record to give. Each goes to the back after a chunk of its queue. */
  readonly #line = new Set<PartitionWork>()
  readonly #changed = new Pulse()
  #direct: DirectCall | undefined
  #isWatching = false
  #isHiring = false
  #resting: Promise<void> | undefined
  #sliceEnd = 0
  #workers = 0
  #bufferedBytes = 0

  constructor(options: SchedulerOptions) {
    this.#options = options
  }

  /** In the order of its partition. */
  add(work: PartitionWork, group: RecordGroup): void {
    work.push(group)
    this.#update(work)
    this.#hire()
  }

  /** Resolves when the buffer can take more. */
  async room(signal?: AbortSignal): Promise<void> {
    // Handlers that need no I/O catch up meanwhile, so their partitions are never paused.
    if (this.#resting || this.#direct) await nextTurn()
    while (this.#bufferedBytes >= this.#options.maxBufferedBytes) await this.#changed.wait(signal)
  }

  /** Starts no more of the partition's records, and resolves when none is running. */
  async drain(work: PartitionWork, reason: unknown): Promise<void> {
    work.stop(reason)
    this.#update(work)
    while (work.running > 0) await this.#changed.wait()
  }

  /** Adds workers until one finds nothing to do. A new worker leaves further hiring to the loop that hired it. */
  #hire(): void {
    if (this.#isHiring) return
    this.#isHiring = true
    for (let before = -1; before < this.#workers && this.#workers < this.#options.concurrency; ) {
      before = this.#workers
      if (this.#line.size > 0) this.#work().catch(this.#options.onError)
    }
    this.#isHiring = false
  }

  async #work(): Promise<void> {
    const { runner } = this.#options
    this.#workers++
    for (let work = this.#next(); work; work = this.#next()) {
      if (!work.needsHandling(work.position)) {
        this.#advance(work)
        continue
      }
      const record = work.windowSize === 0 ? runner.decodeHead(work) : undefined
      if (!record) {
        const task = this.#enter(work)
        if (task) await this.#runLane(task)
        continue
      }
      const call: DirectCall = { work, task: undefined }
      let failed: FailedAttempt | undefined
      this.#direct = call
      work.running++
      try {
        const result = runner.handle(record, 1, work.stopped)
        if (isThenable(result)) await this.#watched(result)
      } catch (cause) {
        failed = { cause }
      }
      work.running--
      if (!call.task) this.#direct = undefined
      if (failed) await this.#runLane(call.task ?? this.#enter(work), failed)
      else if (call.task) await this.#runLane(this.#finish(call.task))
      else this.#advance(work)
    }
    this.#workers--
  }

  /** The partition whose next record may start now. */
  #next(): PartitionWork | undefined {
    if (this.#direct) return undefined
    for (const work of this.#line) {
      if (!work.isStopped) return this.#mayStart() ? work : undefined
      this.#line.delete(work)
    }
    return undefined
  }

  /** False while resting, and for good once the lease has lapsed, since the partitions are then about to be lost. */
  #mayStart(): boolean {
    const now = performance.now()
    if (now >= this.#options.lease.safeUntil) return false
    if (now < this.#sliceEnd) return true
    // Handlers that never wait for I/O would otherwise keep the heartbeats from leaving.
    this.#resting ??= nextTurn().then(() => {
      this.#resting = undefined
      this.#sliceEnd = performance.now() + SLICE_MS
      this.#hire()
    })
    return false
  }

  /** A tick comes only when no promise job is left, so a handler that has not finished by then really waits. */
  #watched<T>(result: T): T {
    if (!this.#isWatching) process.nextTick(this.#moveOn)
    this.#isWatching = true
    return result
  }

  readonly #moveOn = (): void => {
    const call = this.#direct
    this.#isWatching = false
    this.#direct = undefined
    if (!call) return
    call.task = this.#enter(call.work)
    this.#hire()
  }

  /** Moves the next record into the window. Returns its task, unless that has to wait for another of its key. */
  #enter(work: PartitionWork): Task | undefined {
    const record = copyRecord(work, work.head as RecordGroup, work.index)
    const task = work.enter(record, this.#options.runner.laneOf(record))
    this.#advance(work)
    this.#update(work)
    return task
  }

  /** Runs the task, and then those that wait behind it. One that is not done holds back its key for good. */
  async #runLane(first: Task | undefined, failed?: FailedAttempt): Promise<void> {
    for (let task = first; task; ) {
      const { work, record } = task
      if (!failed && !this.#mayStart()) {
        if (!this.#resting) return
        await this.#resting
        continue
      }
      work.running++
      try {
        const running = this.#options.runner.run(record, work.stopped, failed)
        this.#hire()
        await running
      } catch (error) {
        if (!work.isStopped) this.#options.onError(error)
        return this.#update(work)
      } finally {
        work.running--
      }
      task = this.#finish(task)
      failed = undefined
    }
  }

  /** Returns the next task of its key. */
  #finish(task: Task): Task | undefined {
    const next = task.work.finish(task)
    this.#update(task.work)
    return next
  }

  #advance(work: PartitionWork): void {
    work.advance()
    if (work.index > 0 && !work.isStopped) return
    this.#line.delete(work)
    this.#update(work)
  }

  /** Takes in what has changed in the partition. */
  #update(work: PartitionWork): void {
    const { heldBytes } = work
    if (work.canGive) this.#line.add(work)
    else this.#line.delete(work)
    this.#bufferedBytes += heldBytes - work.countedBytes
    work.countedBytes = heldBytes
    if (!work.isStopped) this.#options.onBackedUp(work, work.isBackedUp)
    this.#changed.fire()
  }
}

function isThenable(value: unknown): boolean {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'
}
