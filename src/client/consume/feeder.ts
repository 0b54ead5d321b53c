import { abortable } from '../../base/async.js'
import { describePlace, KeyfoldError, type RecordPlace } from '../../base/errors.js'
import type { RecordGroup } from '../../protocol/records.js'
import type { Cluster, TopicMetadata } from '../cluster.js'
import { Follower } from '../follow/follower.js'
import { type Fetched, markOf } from '../read/fetched.js'
import { joinDoubts, type Position } from '../read/position.js'
import { hasExpired, type LostPosition } from '../read/reader.js'
import { CONSUMER_FETCH_BYTES } from './limits.js'
import type { PartitionWork } from './partition-work.js'
import type { RecordRunner } from './record-runner.js'
import type { Scheduler } from './scheduler.js'
import type { ConsumeOptions } from './types.js'

interface FeederParts {
  cluster: Cluster
  topic: TopicMetadata
  works: ReadonlyMap<number, PartitionWork>
  scheduler: Scheduler
  runner: Pick<RecordRunner<unknown, unknown>, 'prepareKeys'>
  options: Pick<ConsumeOptions, 'group' | 'skipExpired' | 'onMissedDeletes'>
}

/** Reads the partitions that this instance holds, and gives their records to the scheduler as it has room. */
export class Feeder {
  readonly #parts: FeederParts
  /** Those that the follower has yet to be given, and whether each starts empty. */
  readonly #arriving = new Map<PartitionWork, boolean>()
  readonly #follower: Follower

  constructor(parts: FeederParts) {
    const { cluster, topic } = parts
    this.#parts = parts
    this.#follower = new Follower(cluster, topic, {
      fetchBytes: CONSUMER_FETCH_BYTES,
      patienceMs: Number.POSITIVE_INFINITY,
      startOver: (loss) => this.#startOver(loss),
      onDoubt: (partition, { from }) => this.#tellOfGap({ topic: topic.name, partition, offset: from }),
    })
  }

  add(work: PartitionWork, isNew = false): void {
    this.#arriving.set(work, isNew)
    this.#follower.wake()
  }

  remove(partition: number): void {
    this.#follower.remove(partition)
  }

  setPaused(work: PartitionWork, isPaused: boolean): void {
    this.#follower.setPaused(work.partition, isPaused)
  }

  /** Ends only by throwing. */
  async run(signal: AbortSignal): Promise<never> {
    const follower = this.#follower
    try {
      while (true) {
        if (this.#arriving.size > 0) await abortable(this.#admit(), signal)
        await follower.read((fetched) => this.#take(fetched, signal), signal)
        await abortable(follower.settle(), signal)
        for (const [partition, { position, answers }] of follower.partitions) {
          const work = this.#parts.works.get(partition)
          if (work && answers > 0 && !this.#arriving.has(work)) work.read = position
        }
      }
    } finally {
      follower.close()
    }
  }

  async #admit(): Promise<void> {
    const arriving = [...this.#arriving].filter(([work]) => !work.isStopped)
    const saved = new Map<number, Position>()
    for (const [work, isNew] of arriving) if (!isNew) saved.set(work.partition, work.read)
    this.#arriving.clear()
    await this.#follower.add(
      arriving.map(([{ partition }]) => partition),
      saved,
    )
    for (const [work] of arriving) if (work.isStopped) this.#follower.remove(work.partition)
  }

  async #take(fetched: Fetched, signal: AbortSignal): Promise<void> {
    const work = this.#parts.works.get(fetched.partition)
    if (!work || work.isStopped) return
    const doubt = joinDoubts(work.read.doubt, fetched.hasGap ? { from: fetched.from, term: fetched.term } : undefined)
    await fetched.forEachGroup((group) => {
      // A commit can come before the follower's position moves, and needs the evidence for these records too.
      if (group.count > 0) work.read = { ...work.read, epoch: fetched.batchEpoch, mark: markOf(group), doubt }
      return this.#feed(work, group, signal)
    })
    work.read = { ...work.read, epoch: fetched.batchEpoch, doubt }
    if (!work.isStopped) work.fetchedTo = Math.max(work.fetchedTo, fetched.to)
  }

  async #feed(work: PartitionWork, group: RecordGroup, signal: AbortSignal): Promise<void> {
    const { scheduler, runner } = this.#parts
    await scheduler.room(signal)
    await runner.prepareKeys(work, group).catch((error) => work.isStopped || Promise.reject(error))
    if (group.count > 0 && !work.isStopped) scheduler.add(work, group)
  }

  #tellOfGap(place: RecordPlace): void {
    const { cluster, options } = this.#parts
    cluster.logger.warn({ group: options.group, ...place }, 'compaction was here first; deletes may have been missed')
    options.onMissedDeletes?.(place)
  }

  #startOver(loss: LostPosition): boolean {
    const { cluster, topic, works, options } = this.#parts
    const { error, partition, offset, logStart } = loss
    const place = { topic: topic.name, partition, offset }
    const isExpiry = hasExpired(loss)
    // As with a topic whose id has changed. Later on, handlers may be at work on the other log's records.
    const isResume = this.#follower.partitions.get(partition)?.answers === 0
    if (isExpiry ? options.skipExpired : isResume && error.code === 'POSITION_UNVERIFIED') {
      const why = isExpiry ? 'skipping records that were deleted before they were handled' : 'starting over'
      cluster.logger.warn({ ...place, start: logStart }, why)
      works.get(partition)?.startOver(logStart, isExpiry ? 'same' : 'other')
      return true
    }
    const outOfRange = isExpiry
      ? `The records from ${describePlace(place)} up to ${logStart} were deleted before the group handled them.`
      : `The group's position, ${describePlace(place)}, is past the end of the log.`
    throw new KeyfoldError(error.code, {
      message: error.code === 'OFFSET_OUT_OF_RANGE' ? outOfRange : error.problem,
      remedy: `${isExpiry ? 'Pass skipExpired to go on without them, or reset' : 'Reset'} the group's offsets.`,
      details: place,
    })
  }
}
