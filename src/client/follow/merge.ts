import { setImmediate as nextTurn } from 'node:timers/promises'
import { SLICE_MS } from '../../base/async.js'
import { compressionOf } from '../../protocol/batch.js'
import { RecordGroup } from '../../protocol/records.js'
import type { Cluster, TopicMetadata } from '../cluster.js'
import { listOffsets } from '../offsets.js'
import type { Fetched } from '../read/fetched.js'
import { logTruncated } from '../read/history.js'
import type { Position } from '../read/position.js'
import { Follower, type FollowerOptions } from './follower.js'
import { MergeLane } from './lane.js'
import { LaneHeap } from './lane-heap.js'
import {
  BACKLOG_TURN_MS,
  FOLLOW_WAIT_MS,
  NEAR_END_OFFSETS,
  RECORDS_PER_LOOK,
  SHARES_PER_LANE,
  STRAGGLER_MS,
  TICK_MS,
  WAIT_MS,
} from './limits.js'

/** The record whose turn it is. One object serves for all. */
export interface Cursor {
  group: RecordGroup
  /** A visit may take the group's next records too, as far as they are no later. It leaves this at the last. */
  index: number
  partition: number
  /** Whether another partition may still bring a record that this one depends on. */
  mayWait: boolean
}

/** `wait` holds the partition at this record, to be offered again. `stop` ends the handing over in front of it. */
export type Visit = (record: Cursor) => 'done' | 'wait' | 'stop'

/** Whether every partition has been read past the time of a record. */
export type HasPassed = (record: { partition: number; offset: number; sentMs: number }) => boolean

export interface MergeOptions extends Pick<FollowerOptions, 'beginRepair' | 'repairsAll'> {
  /** The oldest timestamp first. Otherwise the partitions take turns. */
  isOrdered: boolean
  /** With `isOrdered`: an open transaction may hide older records, so it holds up the other partitions too. */
  awaitsTransactions?: boolean
  /** Outlasts outages, and waits long for a record's companion. */
  follow: boolean
  fetchBytes: number
  /** The most of one partition in a fetch. Up to three such shares wait for their turn, and as many unopened. */
  partitionBytes: number
  /** Loads what it takes to handle these records. */
  prepare?(group: RecordGroup): Promise<void> | undefined
  /** For work that keeps the partitions apart: takes each fetch as it comes, and no record is left to visit. */
  take?(fetched: Fetched): Promise<void>
  /** May refuse by throwing. */
  onGap?(fetched: Fetched): void
}

/** Hands over a follower's records one at a time: each partition in its own order, and all by time or in fair turns. */
export class Merge {
  /** In the order of the partitions. */
  readonly lanes: MergeLane[] = []
  readonly #cluster: Cluster
  readonly #follower: Follower
  readonly #options: MergeOptions
  readonly #byPartition = new Map<number, MergeLane>()
  readonly #spares: RecordGroup[] = []
  readonly #ticker: NodeJS.Timeout
  readonly #cursor: Cursor = { group: new RecordGroup(), index: 0, partition: 0, mayWait: false }
  #hasMore = false
  #isAnyBlocked = false
  /** The place in `lanes` whose turn is next. */
  #turn = 0
  #backlogTurn: { lane: MergeLane | undefined; until: number } = { lane: undefined, until: 0 }
  /** The record that `hasPassed` was last asked about, and when it first was. */
  #awaited = { partition: -1, offset: -1, since: 0 }

  constructor(cluster: Cluster, topic: TopicMetadata, options: MergeOptions) {
    const { fetchBytes, partitionBytes, beginRepair, repairsAll, follow } = options
    const patienceMs = follow ? Number.POSITIVE_INFINITY : undefined
    this.#cluster = cluster
    this.#options = options
    this.#follower = new Follower(cluster, topic, { fetchBytes, partitionBytes, beginRepair, repairsAll, patienceMs })
    // Last: on a closed connection the line above throws, and nobody would stop the timer.
    this.#ticker = setInterval(() => this.wake(), TICK_MS)
  }

  /** The passing fault that is holding up a partition, if any. */
  get trouble(): unknown {
    return this.#follower.trouble
  }

  /** Whether so little is left that each change should show soon. */
  get isNearEnd(): boolean {
    return (
      this.lanes.reduce((left, lane) => left + (lane.isBlocked ? 0 : lane.end - lane.position), 0) <= NEAR_END_OFFSETS
    )
  }

  /** Whether every goal is reached, with nothing left to repair. */
  get isFinished(): boolean {
    return this.lanes.every(
      ({ followed, position, goal }) => position >= goal && followed.answers > 0 && !followed.position.doubt,
    )
  }

  /** By partition: where to go on after the records that have been handed over. */
  get positions(): Map<number, Position> {
    return new Map(this.lanes.map(({ partition, followed, position }) => [partition, followed.positionAt(position)]))
  }

  /** By partition: where the log starts, as last heard. */
  get logStarts(): Map<number, number> {
    return new Map(this.lanes.map(({ partition, followed }) => [partition, followed.logStart]))
  }

  /** Reads these partitions of `topic` too, from their saved positions or else from their start. */
  async add(topic: TopicMetadata, partitions: readonly number[], saved?: ReadonlyMap<number, Position>): Promise<void> {
    const added = partitions.filter((partition) => !this.#byPartition.has(partition))
    this.#follower.observe(topic)
    await this.#follower.add(added, saved)
    for (const [partition, followed] of this.#follower.partitions) {
      if (this.#byPartition.has(partition)) continue
      const lane = new MergeLane(followed, this.#spares)
      this.#byPartition.set(partition, lane)
      this.lanes.push(lane)
    }
    this.lanes.sort((a, b) => a.partition - b.partition)
  }

  aimAt(goals: ReadonlyMap<number, number>): void {
    for (const lane of this.lanes) lane.goal = goals.get(lane.partition) ?? 0
  }

  /** Calls for a repair of every partition. */
  suspectAll(): void {
    this.#follower.suspectAll()
  }

  /** Makes `fetch` return. */
  wake(): void {
    this.#follower.wake()
  }

  /** Takes in what has arrived. With nothing left to hand over it waits for records, but never for long. */
  async fetch(signal: AbortSignal): Promise<void> {
    const { isOrdered, awaitsTransactions, partitionBytes, onGap, take } = this.#options
    for (const lane of this.lanes) {
      while (lane.unopened.length > 0 && !this.#isFull(lane)) await this.#openNext(lane)
      this.#follower.setPaused(lane.partition, lane.bytes >= partitionBytes || lane.fetchedTo >= lane.limit)
    }
    if (this.#hasMore) this.wake()
    const heard = new Set<MergeLane>()
    const cutShort: MergeLane[] = []
    await this.#follower.read(async (fetched) => {
      const lane = this.#byPartition.get(fetched.partition) as MergeLane
      if (fetched.hasGap) onGap?.(fetched)
      await (take ? take(fetched) : this.#takeIn(lane, fetched))
      // The cleaner may have dropped a key's record in favour of one past the goal.
      if (fetched.hasGap) lane.goal = Math.max(lane.goal, fetched.lastStableOffset)
      lane.fetchedTo = fetched.to
      const end = awaitsTransactions ? fetched.highWatermark : fetched.lastStableOffset
      lane.end = lane.heardAt === 0 ? end : Math.max(lane.end, end)
      lane.heardAt = performance.now()
      heard.add(lane)
      if (fetched.from >= fetched.highWatermark && lane.awaitsMoreThan(fetched.highWatermark)) cutShort.push(lane)
    }, signal)
    if (cutShort.length > 0) await this.#checkEnds(cutShort, signal)
    if (isOrdered) await this.#learnEnds(heard, signal)
  }

  /** Hands over records whose turn has come, for a moment only, so that fetching goes on beside it. False after a `stop`. */
  async consume(visit: Visit): Promise<boolean> {
    this.#hasMore = this.#isAnyBlocked = false
    for (const lane of this.lanes) lane.isBlocked = false
    const until = performance.now() + SLICE_MS
    const outcome = this.#options.isOrdered ? this.#byTime(visit, until) : this.#inTurns(visit, until)
    if (outcome === 'idle') this.#markOverdue()
    if (outcome === 'paused') await nextTurn()
    this.#hasMore ||= outcome !== 'idle'
    return outcome !== 'stopped'
  }

  /** Audits and repairs, if that is due and no record is waiting. */
  async settle(): Promise<void> {
    if (this.lanes.every(({ head, unopened }) => !head && unopened.length === 0)) await this.#follower.settle()
  }

  /** One producer stamps its records in the order of sending, but they reach different partitions in any order. */
  readonly hasPassed: HasPassed = ({ partition, offset, sentMs }) => {
    if (this.#awaited.partition !== partition || this.#awaited.offset !== offset) {
      this.#awaited = { partition, offset, since: performance.now() }
    }
    return this.lanes.every((lane) => {
      if (lane.head) return lane.timestamp > sentMs
      const isSilent = lane.partition === partition || lane.heardAt > this.#awaited.since + STRAGGLER_MS
      return lane.newestMs > sentMs || (lane.isDrained && isSilent)
    })
  }

  close(): void {
    clearInterval(this.#ticker)
    this.#follower.close()
  }

  #takeIn(lane: MergeLane, fetched: Fetched): Promise<void> {
    return fetched.foldGroups((group) => this.#enqueue(lane, group), {
      wants: (view, at) => lane.unopened.length > 0 || (this.#isFull(lane) && compressionOf(view, at) !== 'none'),
      take: (_, at) => lane.unopened.push(fetched.keepBatch(at)),
    })
  }

  async #openNext(lane: MergeLane): Promise<void> {
    await lane.unopened[0].foldGroups((group) => this.#enqueue(lane, group))
    lane.unopened.shift()
    this.#hasMore = true
  }

  #enqueue(lane: MergeLane, group: RecordGroup): Promise<void> | undefined {
    lane.push(group)
    return this.#options.prepare?.(group)
  }

  #isFull(lane: MergeLane): boolean {
    return lane.bytes >= SHARES_PER_LANE * this.#options.partitionBytes
  }

  /** Stops waiting for records that were truncated away before they were read. */
  async #checkEnds(lanes: readonly MergeLane[], signal: AbortSignal): Promise<void> {
    const { name } = this.#follower.topic
    const partitions = lanes.map(({ partition }) => partition)
    const ends = await listOffsets(this.#cluster, name, partitions, 'end', signal)
    for (const lane of lanes) {
      const { partition, limit } = lane
      if (!lane.endAt(ends.get(partition) ?? 0)) throw logTruncated({ topic: name, partition, offset: limit })
    }
  }

  /** A partition that looks drained may have been given an older record since it was last heard from. */
  async #learnEnds(heard: ReadonlySet<MergeLane>, signal: AbortSignal): Promise<void> {
    const { lanes } = this
    if (lanes.every(({ fetchedTo, comparableTo }) => fetchedTo <= comparableTo)) return
    const unheard = lanes.filter((lane) => !heard.has(lane) && lane.heardAt > 0)
    for (const lane of lanes) lane.comparableTo = lane.heardAt > 0 ? lane.end : lane.fetchedTo
    if (unheard.length === 0) return
    const partitions = unheard.map(({ partition }) => partition)
    const which = this.#options.awaitsTransactions ? 'end' : 'stable'
    const ends = await listOffsets(this.#cluster, this.#follower.topic.name, partitions, which, signal)
    for (const lane of unheard) lane.end = Math.max(lane.end, ends.get(lane.partition) ?? 0)
  }

  #byTime(visit: Visit, until: number): 'idle' | 'paused' | 'stopped' {
    if (this.lanes.some((lane) => !lane.hasRecord && !lane.isDrained)) return 'idle'
    const heap = new LaneHeap(this.lanes)
    for (let count = 1; heap.size > 0; count++) {
      const lane = heap.first
      if (!this.#offer(lane, visit)) return 'stopped'
      if (lane.isBlocked) heap.removeFirst()
      else if (lane.hasRecord) heap.update(lane.timestamp)
      else if (lane.isDrained) heap.removeFirst()
      else return 'idle'
      if (count % RECORDS_PER_LOOK === 0 && performance.now() >= until) return 'paused'
    }
    return 'idle'
  }

  #inTurns(visit: Visit, until: number): 'idle' | 'paused' | 'stopped' {
    const { lanes } = this
    for (let passed = 0; passed < lanes.length; ) {
      const lane = lanes[this.#turn]
      this.#turn = (this.#turn + 1) % lanes.length
      passed = lane.hasRecord && !lane.isBlocked && !this.#yields(lane) ? 0 : passed + 1
      if (passed > 0) continue
      // For a whole slice, which keeps one partition's keys in the processor's cache.
      for (let count = 1; lane.hasRecord && !lane.isBlocked; count++) {
        if (!this.#offer(lane, visit)) return 'stopped'
        if (count % RECORDS_PER_LOOK === 0 && performance.now() >= until) return 'paused'
      }
      if (performance.now() >= until) return 'paused'
    }
    return 'idle'
  }

  /** Backlogs take long turns among themselves: a commit then has fewer keys to write, each changed more often. */
  #yields(lane: MergeLane): boolean {
    if (lane.end - lane.position <= NEAR_END_OFFSETS) return false
    const { lane: holder, until } = this.#backlogTurn
    const now = performance.now()
    if (holder && !holder.isDrained && now < until) return lane !== holder && holder.hasRecord && !holder.isBlocked
    if (lane !== holder) this.#backlogTurn = { lane, until: now + BACKLOG_TURN_MS }
    return false
  }

  /** False for a `stop`. */
  #offer(lane: MergeLane, visit: Visit): boolean {
    const cursor = this.#cursor
    cursor.group = lane.head as RecordGroup
    cursor.index = lane.index
    cursor.partition = lane.partition
    cursor.mayWait = this.lanes.length > 1 && !lane.isOverdue
    const outcome = visit(cursor)
    if (outcome === 'done') {
      if (lane.waitingSince !== undefined) lane.stopWaiting()
      lane.index = cursor.index
      lane.advance()
      // It may be what another is waiting for.
      if (this.#isAnyBlocked) this.#hasMore = true
    } else if (outcome === 'wait') {
      this.#isAnyBlocked = lane.isBlocked = true
      lane.waitingSince ??= performance.now()
    }
    return outcome !== 'stop'
  }

  #markOverdue(): void {
    if (!this.#isAnyBlocked || !this.lanes.every((lane) => lane.isDrained || lane.isBlocked)) return
    const deadline = performance.now() - (this.#options.follow ? FOLLOW_WAIT_MS : WAIT_MS)
    // One at a time, since what the others wait for may lie behind it.
    const [oldest] = this.lanes.filter(({ isBlocked }) => isBlocked).sort((a, b) => a.timestamp - b.timestamp)
    if ((oldest.waitingSince as number) < deadline) oldest.isOverdue = true
  }
}
