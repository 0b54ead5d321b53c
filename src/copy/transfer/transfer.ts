import { partitionsOf } from '../../client/cluster.js'
import { SHARES_PER_LANE } from '../../client/follow/limits.js'
import { Merge, type MergeOptions, type Visit } from '../../client/follow/merge.js'
import { Relay, type RelayWork } from '../../client/follow/relay.js'
import { listOffsets } from '../../client/offsets.js'
import type { Fetched } from '../../client/read/fetched.js'
import type { Position } from '../../client/read/position.js'
import { batchSize, compressionOf, recordCount } from '../../protocol/batch.js'
import type { RecordGroup } from '../../protocol/records.js'
import type { CopyJob } from '../job.js'
import {
  COMMIT_EVERY_MS,
  FOLLOW_PAUSE_MS,
  MAX_FETCH_BYTES,
  MERGE_BYTES,
  MIN_FETCH_BYTES,
  MIN_PASSED_BYTES,
  MIN_PASSED_COMPRESSED_BYTES,
  PASSING_FETCH_BYTES,
} from '../limits.js'
import { sourceOffsets } from '../progress/checkpoint.js'
import { mend } from '../verify/verify.js'
import { Joiner } from './joiner.js'
import type { Placer } from './placement.js'
import type { CopyWriter } from './writer.js'

/** Copies from the writer's checkpoint to the source's end, as it is at the start or at the cut-over. */
export class Transfer implements RelayWork {
  readonly #job: CopyJob
  readonly #writer: CopyWriter
  /** The source partitions for which an earlier run committed a position. */
  readonly #savedCount: number
  readonly #joiner: Joiner | undefined
  readonly #merge: Merge
  readonly #relay: Relay
  #isFollowing: boolean
  #hasCaughtUp = false

  /** `home` is where the source's producers put a key. */
  constructor(job: CopyJob, writer: CopyWriter, home: Placer, savedCount: number) {
    const { from, source, config, place, options } = job
    this.#job = job
    this.#writer = writer
    this.#savedCount = savedCount
    this.#isFollowing = options.followUntil?.aborted === false
    // Without compaction records are events, and writing one again would make it happen twice.
    this.#joiner = place && config.compact ? new Joiner(job, home) : undefined
    const beginRepair = config.compact ? () => ({ finish: () => this.#repair() }) : undefined
    this.#merge = new Merge(from, source, { follow: false, beginRepair, ...this.#reading() })
    this.#relay = new Relay(this.#merge, this, { nearEndMs: FOLLOW_PAUSE_MS, catchingUpMs: COMMIT_EVERY_MS })
  }

  async run(): Promise<void> {
    const relay = this.#relay
    const survey = async (): Promise<void> => this.#joiner?.survey(sourceOffsets(this.#writer.checkpoint))
    try {
      if (this.#savedCount > 0) await survey()
      await this.#aim()
      while (true) {
        const end = await relay.run(this.#job.signal)
        const partitions = this.#merge.lanes.length
        await relay.commit()
        if (end === 'stopped') await survey()
        else if (partitions === this.#merge.lanes.length) break
      }
      this.#report()
    } finally {
      await relay.close()
    }
  }

  /** Takes all that follow with the same timestamp too: a busy producer stamps hundreds alike. */
  readonly visit: Visit = (cursor) => {
    const { group, index: first, partition } = cursor
    const { count, keyLength, timestamp } = group
    const joiner = this.#joiner
    const writer = this.#writer
    const { counts } = writer
    let i = first
    for (; i < count && timestamp[i] === timestamp[first]; i++) {
      if (joiner && keyLength[i] < 0) counts.skippedUnkeyed++
      else if (joiner && !joiner.admit(group, i, partition)) break
      else {
        writer.copy(group, i, partition)
        counts.copied++
      }
    }
    cursor.index = i - 1
    return i === first ? 'stop' : 'done'
  }

  async afterStep(): Promise<void> {
    this.#hasCaughtUp ||= this.#isFollowing && !this.hasChanges && this.#merge.lanes.every(({ isDrained }) => isDrained)
    this.#report()
    await this.#writer.drain()
    if (!this.#isFollowing || !this.#job.options.followUntil?.aborted) return
    this.#isFollowing = false
    await this.#aim()
  }

  get hasChanges(): boolean {
    return this.#writer.pending > 0 || this.isFull
  }

  get isFull(): boolean {
    return this.#writer.isCommitDue
  }

  async stage(positions: ReadonlyMap<number, Position>): Promise<{ committed: Promise<void> }> {
    const { from, source } = this.#job
    this.#joiner?.takeWinners((group, index) => {
      this.#writer.copy(group, index, 0)
      this.#writer.counts.rewritten++
    })
    if (this.#joiner?.hasStrays) this.#writer.coverage.seeStrays()
    // Records go straight into the open transaction, so the next must wait for its end.
    await this.#writer.commit([...positions.values()])
    if ((from.knownTopic(source.name) ?? source).partitions.length > positions.size) await this.#aim()
    return { committed: Promise.resolve() }
  }

  /** A new layout merges the partitions by time. Otherwise each is copied as it comes. */
  #reading(): Pick<MergeOptions, 'isOrdered' | 'fetchBytes' | 'partitionBytes' | 'take' | 'onGap'> {
    if (!this.#job.place) {
      const sizes = { fetchBytes: PASSING_FETCH_BYTES, partitionBytes: MAX_FETCH_BYTES }
      return { isOrdered: false, take: (fetched) => this.#take(fetched), ...sizes }
    }
    const share = Math.floor(MERGE_BYTES / SHARES_PER_LANE / this.#job.source.partitions.length)
    const fetchBytes = Math.max(MIN_FETCH_BYTES, Math.min(MAX_FETCH_BYTES, share))
    return {
      isOrdered: true,
      fetchBytes,
      partitionBytes: fetchBytes,
      onGap: () => this.#writer.coverage.seeLoss(),
    }
  }

  async #take(fetched: Fetched): Promise<void> {
    const { to, config, keepsHistory, asOfMs, opensBatches } = this.#job
    const { partition } = fetched
    const writer = this.#writer
    const { counts } = writer
    const needsKeys = config.compact && !keepsHistory
    const copyRecords = (group: RecordGroup): Promise<void> | undefined => {
      for (let i = 0; i < group.count; i++) {
        if (asOfMs !== undefined && group.timestamp[i] > asOfMs) continue
        if (needsKeys && group.keyLength[i] < 0) counts.skippedUnkeyed++
        else {
          writer.copy(group, i, partition)
          counts.copied++
        }
      }
      // A fetch can hold far more than its size, once it is decompressed.
      return writer.isBacklogged ? writer.drain() : undefined
    }
    // A request takes one batch of each partition that the broker leads.
    const perRequest = Math.ceil(this.#merge.lanes.length / to.brokers.length)
    const leastCompressed = Math.max(MIN_PASSED_COMPRESSED_BYTES, MIN_PASSED_BYTES / perRequest)
    const whole = {
      wants: (view: DataView, at: number, isAsWritten: boolean): boolean =>
        isAsWritten && batchSize(view, at) >= (compressionOf(view, at) === 'none' ? MIN_PASSED_BYTES : leastCompressed),
      take(view: DataView, at: number): void {
        writer.copyBatch(view, at, partition)
        counts.copied += recordCount(view, at)
      },
    }
    this.#writer.coverage.see(fetched)
    await fetched.forEachGroup(copyRecords, opensBatches || asOfMs !== undefined ? undefined : whole)
  }

  /** Takes in any new partitions. Unless it follows, the copy ends where the source does now. */
  async #aim(): Promise<void> {
    const { from, source, place, signal } = this.#job
    const topic = await from.topic(source.name, signal)
    const partitions = partitionsOf(topic)
    const saved = this.#writer.checkpoint.positions.slice(0, this.#savedCount)
    const known = this.#merge.lanes.length
    await this.#merge.add(topic, partitions, new Map(saved.entries()))
    // Retention may have taken records of a new partition, or of any since the start was looked at.
    const { positions } = this.#writer.checkpoint
    const added = this.#merge.lanes.slice(known)
    if (added.some(({ partition, position }) => position > (positions[partition]?.offset ?? 0)))
      this.#writer.coverage.seeLoss()
    if (!place) await this.#writer.growTo(this.#merge.lanes.length)
    if (!this.#isFollowing) this.#merge.aimAt(await listOffsets(from, source.name, partitions, 'stable', signal))
  }

  /** The comparison reads both topics in bounded memory, so it serves as the repair's pass. */
  async #repair(): Promise<void> {
    this.#writer.coverage.seeSkip()
    await this.#relay.commit()
    await mend(this.#job, this.#writer)
  }

  #report(): void {
    const progress = { done: 0, total: 0 }
    for (const { position, end, goal, fetchedTo } of this.#merge.lanes) {
      progress.done += position
      progress.total += Math.max(fetchedTo, [goal, end].find(Number.isFinite) ?? 0)
    }
    this.#job.report({ phase: this.#hasCaughtUp ? 'following' : 'copying', ...progress })
  }
}
