import { describePlace, isKeyfoldError, KeyfoldError } from '../../base/errors.js'
import type { RecordGroup } from '../../protocol/records.js'
import type { Cluster, TopicMetadata } from '../cluster.js'
import { listOffsets } from '../offsets.js'
import { Reader } from '../read/reader.js'
import { CONSUMER_FETCH_BYTES, RECORD_OVERHEAD_BYTES } from './limits.js'
import type { PartitionWork } from './partition-work.js'
import type { RecordRunner } from './record-runner.js'
import type { Scheduler } from './scheduler.js'

export interface FeederParts {
  cluster: Cluster
  topic: TopicMetadata
  scheduler: Scheduler
  runner: Pick<RecordRunner<unknown, unknown>, 'prepareKey' | 'laneOf'>
  skipExpired: boolean
}

/** Reads the partitions that this instance holds, and gives their records to the scheduler as it has room. */
export class Feeder {
  readonly #parts: FeederParts
  readonly #works = new Map<number, PartitionWork>()
  #reader: Reader

  constructor(parts: FeederParts) {
    this.#parts = parts
    this.#reader = this.#openReader()
  }

  add(work: PartitionWork): void {
    this.#works.set(work.partition, work)
    this.#reader.assign(work.partition, work.position)
  }

  remove(partition: number): void {
    this.#works.delete(partition)
    this.#reader.unassign(partition)
  }

  setPaused(work: PartitionWork, isPaused: boolean): void {
    this.#reader.setPaused(work.partition, isPaused)
  }

  /** Ends only by throwing. */
  async run(signal: AbortSignal): Promise<never> {
    try {
      while (true) {
        const arrived = await this.#reader.next(signal).catch((error) => this.#recover(error, signal))
        // Paired before anything is awaited: a partition that leaves and comes back has another position.
        for (const [fetched, work] of arrived.map((part) => [part, this.#works.get(part.partition)] as const)) {
          if (!work || fetched.from > work.position) continue
          await fetched.forEachGroup((group) => this.#feed(work, group, signal))
          if (!work.stopped.aborted) work.position = Math.max(work.position, fetched.to)
        }
      }
    } finally {
      this.#reader.close()
    }
  }

  #openReader(): Reader {
    const { cluster, topic } = this.#parts
    return new Reader(cluster, topic, { patienceMs: Number.POSITIVE_INFINITY, fetchBytes: CONSUMER_FETCH_BYTES })
  }

  async #feed(work: PartitionWork, group: RecordGroup, signal: AbortSignal): Promise<void> {
    const { topic, scheduler, runner } = this.#parts
    await scheduler.room(signal)
    for (let index = 0; index < group.count && !work.stopped.aborted; index++) {
      if (!work.needsHandling(group.offset[index])) continue
      const record = {
        topic: topic.name,
        partition: work.partition,
        offset: group.offset[index],
        timestamp: group.timestamp[index],
        key: copy(group.key(index)),
        value: copy(group.value(index)),
        headers: group.headers(index).map(({ name, value }) => ({ name, value: copy(value) })),
      }
      const preparing = runner.prepareKey(record, work.stopped)
      if (preparing) await preparing.catch((error) => work.stopped.aborted || Promise.reject(error))
      if (work.stopped.aborted) return
      const bytes = RECORD_OVERHEAD_BYTES + group.recordEnd[index] - group.recordStart[index]
      scheduler.add({ work, record, lane: runner.laneOf(record), bytes, order: 0, next: undefined })
    }
  }

  /** Moves the partitions whose next records were deleted to the start of their logs, if that was asked for. */
  async #recover(error: unknown, signal: AbortSignal): Promise<[]> {
    if (!isKeyfoldError(error, 'OFFSET_OUT_OF_RANGE')) throw error
    const { cluster, topic, skipExpired } = this.#parts
    const place = {
      topic: topic.name,
      partition: Number(error.details.partition),
      offset: Number(error.details.offset),
    }
    const start = (await listOffsets(cluster, topic.name, [place.partition], 'start', signal)).get(place.partition) ?? 0
    const hasExpired = place.offset < start
    if (!hasExpired || !skipExpired) {
      throw new KeyfoldError(error.code, {
        message: hasExpired
          ? `The records from ${describePlace(place)} up to ${start} were deleted before the group handled them.`
          : `The group's position, ${describePlace(place)}, is past the end of the log.`,
        remedy: `${hasExpired ? 'Pass skipExpired to go on without them, or reset' : 'Reset'} the group's offsets.`,
        details: place,
      })
    }
    cluster.logger.warn({ ...place, start }, 'skipping records that were deleted before they were handled')
    const behind = this.#works.get(place.partition)
    if (behind) behind.position = Math.max(behind.position, start)
    this.#reader = this.#openReader()
    for (const work of this.#works.values()) {
      this.add(work)
      this.setPaused(work, work.isBackedUp)
    }
    return []
  }
}

function copy(bytes: Buffer | null): Buffer | null {
  return bytes && Buffer.from(bytes)
}
