import { KeyfoldError } from '../../base/errors.js'
import { partitionsOf, type TopicMetadata } from '../../client/cluster.js'
import { Follower } from '../../client/follow/follower.js'
import type { FollowedPartition } from '../../client/follow/partition.js'
import type { Repair } from '../../client/follow/repair.js'
import { LONG_TURN_BYTES } from '../../client/limits.js'
import type { Fetched } from '../../client/read/fetched.js'
import type { UnverifiedGaps } from '../../client/read/position.js'
import { SecondThread } from '../intake/second-thread.js'
import { checkPlacement, spellingRules } from '../key-rules.js'
import { IDLE_CHECKPOINT_MS, MAX_PARTITIONS } from '../limits.js'
import type { StartFrom } from '../snapshots/start-from.js'
import type { Target } from '../snapshots/target.js'
import { CHECKPOINT_FORMAT, type Checkpoint, type PartitionCheckpoint } from './checkpoint.js'
import type { ReplicaContext, ReplicaOptions } from './context.js'
import { checkNoDeleteMissed } from './missed-deletes.js'
import { StoreRepair } from './store-repair.js'
import { Tombstones } from './tombstones.js'

/** Why keys leave a table other than by a tombstone. */
export type Removal = 'expire' | 'repair' | 'release'

export interface ReplicaOwner extends ReplicaContext {
  startFrom?: StartFrom
  /** Runs a change of the store that its listener will hear of. */
  write(change: () => Promise<void>, removal?: Removal): Promise<void>
}

/** What a table knows of a partition, beyond what its follower does. */
interface HeldPartition extends Pick<PartitionCheckpoint, 'awayMs'> {
  readonly log: Readonly<FollowedPartition>
  /** The position that reads reflect. A durable store shows changes when it commits them. */
  visible: number
  /** Keys from below this offset have been dropped. */
  expiredBelow: number
  /** When a fetch last answered, by `performance.now()`. */
  heardAt?: number
  /** The next fetch to answer left no earlier than this, by `performance.now()`. */
  askedAt: number
  caughtUpAtMs: number
  /** It has equalled a fresh replay at least once. */
  isRestored: boolean
}

export function layoutOf({ codecs, shardBy }: ReplicaOptions, topic: TopicMetadata): string {
  return `${spellingRules(codecs.key)}${shardBy ? `/${topic.partitions.length}` : ''}`
}

/**
 * A store's contents as a replay of one history of a topic: it folds in what its follower reads, and commits. Its
 * methods are called one at a time. When that history ends they throw, and the table starts another replica.
 */
export class Replica {
  readonly follower: Follower
  readonly partitions = new Map<number, HeldPartition>()
  /** Whether the store equalled a fresh replay at the end of the last step. */
  isReady = false
  hasBeenReady = false
  /** False while a sharded table doesn't know its share. */
  hasShare = false
  /** False while the store holds part of a fetch, which no checkpoint describes. */
  isConsistent = true
  readonly #context: ReplicaOwner
  readonly #tasks: (() => Promise<void>)[] = []
  readonly #layout: string
  readonly #firstPartitionCount: number
  readonly #tombstones: Tombstones
  readonly #secondThread: SecondThread
  /** Saved partitions that have not been taken up again yet. */
  readonly #dormant: Map<number, PartitionCheckpoint>
  #hasStrays: boolean
  #isDirty = false
  #hasAskedForTombstones = false
  #committedAt = performance.now()

  constructor(context: ReplicaOwner, topic: TopicMetadata, saved: Checkpoint | undefined) {
    const { cluster, fetchBytes, patience, intake, shardBy, codecs } = context
    this.#context = context
    this.#layout = layoutOf(context, topic)
    this.#firstPartitionCount = topic.partitions.length
    this.#dormant = new Map(saved?.partitions.map((checkpoint) => [checkpoint.partition, checkpoint]))
    this.#hasStrays = saved?.hasStrays ?? false
    this.#tombstones = new Tombstones(saved?.tombstones)
    const beginRepair = this.#beginRepair.bind(this)
    this.follower = new Follower(cluster, topic, { fetchBytes, turnBytes: LONG_TURN_BYTES, patience, beginRepair })
    this.#secondThread = new SecondThread(context, this.follower, this.#tombstones)
    if (!shardBy) return
    intake.checkKey = (key, partition, offset) =>
      checkPlacement(codecs.key, shardBy, this.topic.partitions.length, key, { topic: topic.name, partition, offset })
  }

  get topic(): TopicMetadata {
    return this.follower.topic
  }

  get checkpoint(): Checkpoint {
    const held = [...this.partitions.values()].map(
      ({ log, expiredBelow, caughtUpAtMs, awayMs }): PartitionCheckpoint => {
        const { topicId: _, ...position } = log.position
        return { partition: log.partition, ...position, expiredBelow, caughtUpAtMs, awayMs }
      },
    )
    return {
      format: CHECKPOINT_FORMAT,
      topic: this.topic.name,
      topicId: this.topic.id,
      layout: this.#layout,
      isReady: this.#isSettled,
      hasStrays: this.#hasStrays,
      keepsExpired: this.#context.keepExpired || undefined,
      tombstones: { ...this.#tombstones.state },
      partitions: [...held, ...this.#dormant.values()],
    }
  }

  /** How far the partition has been read, by either thread. */
  readTo({ partition, offset }: Readonly<FollowedPartition>): number {
    return Math.max(offset, this.#secondThread.readTo(partition))
  }

  /** Notes that all that was written before this time has been read. */
  caughtUpTo(timeMs: number): void {
    for (const held of this.partitions.values()) held.caughtUpAtMs = Math.max(held.caughtUpAtMs, timeMs)
  }

  /** The share is about to change. */
  loseShare(): void {
    this.hasShare = this.isReady = false
  }

  /** Holds exactly these partitions from now on. `isCurrent` says at the end whether they are still the share. */
  async hold(wanted: readonly number[], isCurrent: () => boolean = () => true): Promise<void> {
    const keeps = new Set(wanted)
    for (const held of [this.partitions, this.#dormant]) {
      for (const partition of [...held.keys()].filter((partition) => !keeps.has(partition))) {
        held.delete(partition)
        this.follower.remove(partition)
        this.#hasStrays = true
      }
    }
    await this.#dropStrays()
    await this.#adopt(wanted.filter((partition) => !this.partitions.has(partition)))
    this.hasShare = isCurrent()
  }

  /** Has `task` run between two fetches, unless this history ends first. */
  post(task: () => Promise<void>): void {
    this.#tasks.push(task)
    this.follower.wake()
  }

  async runTasks(): Promise<void> {
    for (const task of this.#tasks.splice(0)) await task()
  }

  /** Waits for one fetch, or for `follower.wake()`, and folds it in. */
  async read(signal: AbortSignal): Promise<void> {
    await this.follower.read((fetched) => this.#take(fetched), signal)
    if (!this.hasBeenReady) {
      this.isConsistent = false
      await this.#secondThread.step()
    }
    this.isConsistent = true
  }

  /** Does what the records read so far call for, commits, and updates `isReady`. */
  async settle(): Promise<void> {
    const { follower } = this
    const wasReady = this.isReady
    // Before any commit, which makes what was read visible.
    this.isReady &&= this.#isSettled && (this.#context.shardBy !== undefined || follower.others.length === 0)
    await this.#fitToTopic()
    if (this.#tombstones.state.areNeeded && !this.#hasAskedForTombstones) {
      this.#hasAskedForTombstones = true
      follower.suspectAll()
    }
    // During a restore these wait for its end, so that each is done once.
    if (this.hasBeenReady || follower.hasArrived) {
      await this.#expire()
      await follower.settle()
    }
    for (const held of this.partitions.values()) if (held.log.need === 'nothing') held.awayMs = undefined
    const isReady = this.#isSettled
    const isDue = this.hasBeenReady && (this.#isDirty || performance.now() - this.#committedAt > IDLE_CHECKPOINT_MS)
    if (isDue || isReady !== wasReady || this.#context.store.needsCommit) await this.#commit()
    for (const held of this.partitions.values()) {
      held.isRestored ||= held.visible === held.log.offset && this.#isPartitionSettled(held)
    }
    this.isReady = isReady && this.hasShare
    if (this.isReady && !this.hasBeenReady) follower.takeShortTurns()
    this.hasBeenReady ||= this.isReady
  }

  /** Has the store forget old tombstones, if that is due. */
  async sweepTombstones(): Promise<void> {
    const { cluster, store } = this.#context
    if (!this.isReady || !this.#tombstones.isSweepDue(store, cluster.clock.now())) return
    const { upToMs, isStateChanged } = this.#tombstones.beginSweep(cluster.clock.now())
    if (isStateChanged) await this.#commit()
    store.nowMs = upToMs
    await store.forgetTombstones()
  }

  close(): void {
    this.#secondThread.close()
    this.follower.close()
  }

  get #isSettled(): boolean {
    if (!this.hasShare || this.#tombstones.state.areNeeded) return false
    for (const held of this.partitions.values()) if (!this.#isPartitionSettled(held)) return false
    return true
  }

  #isPartitionSettled(held: HeldPartition): boolean {
    return held.log.need === 'nothing' && !this.#hasExpiredKeys(held)
  }

  #hasExpiredKeys({ log, expiredBelow }: HeldPartition): boolean {
    return log.logStart > expiredBelow && !this.#context.keepExpired
  }

  async #take(fetched: Fetched): Promise<void> {
    const { cluster, store, intake } = this.#context
    if (!this.hasBeenReady) this.#secondThread.consider(fetched)
    this.isConsistent = false
    const held = this.partitions.get(fetched.partition) as HeldPartition
    const [now, nowMs] = [performance.now(), cluster.clock.now()]
    store.nowMs = nowMs
    await intake.take(fetched, this.#tombstones)
    if (fetched.hasGap) held.awayMs = Math.max(held.awayMs ?? 0, nowMs - held.caughtUpAtMs)
    // The answer may have waited, so what counts is when it was asked for.
    if (fetched.to >= fetched.lastStableOffset)
      held.caughtUpAtMs = Math.max(held.caughtUpAtMs, Math.floor(nowMs - (now - held.askedAt)))
    held.askedAt = now
    held.heardAt = performance.now()
    // A fetch may have been on its way while the log's start passed its records.
    if (fetched.bytes > 0) held.expiredBelow = Math.min(held.expiredBelow, fetched.from)
    if (fetched.to > fetched.from) this.#isDirty = true
  }

  /** A table that is not sharded holds every partition, also those that were added. */
  async #fitToTopic(): Promise<void> {
    const { topic, follower } = this
    if (!this.#context.shardBy) {
      if (follower.others.length > 0 || !this.hasShare) await this.hold(partitionsOf(topic))
    } else if (topic.partitions.length !== this.#firstPartitionCount) {
      throw new KeyfoldError('PARTITIONS_ADDED', {
        message: `The topic "${topic.name}" has more partitions now, which moves keys between shards.`,
        remedy: 'Use "keyfold repartition" to change the partition count.',
      })
    }
  }

  async #adopt(partitions: number[]): Promise<void> {
    const { cluster, store, shardBy, startFrom } = this.#context
    const { name, id: topicId, partitions: all } = this.topic
    if (all.length > MAX_PARTITIONS) {
      throw new KeyfoldError('TOO_MANY_PARTITIONS', {
        message: `The topic "${name}" has more than the ${MAX_PARTITIONS} partitions that a table can read.`,
        remedy: 'Use a topic with fewer partitions.',
      })
    }
    store.keepsTombstones = this.#tombstones.canHide = !shardBy && all.length > 1
    if (shardBy ? partitions.length > 0 : this.partitions.size === 0) await startFrom?.load(this.#target(partitions))
    const saved = new Map([...this.#dormant].map(([partition, checkpoint]) => [partition, { ...checkpoint, topicId }]))
    const [askedAt, nowMs] = [performance.now(), cluster.clock.now()]
    await this.follower.add(partitions, saved)
    for (const partition of partitions) {
      const log = this.follower.partitions.get(partition) as FollowedPartition
      const empty: Partial<PartitionCheckpoint> = { caughtUpAtMs: nowMs }
      const { expiredBelow = log.logStart, caughtUpAtMs = 0, awayMs } = saved.get(partition) ?? empty
      const times = { askedAt, caughtUpAtMs, awayMs }
      this.partitions.set(partition, { log, visible: log.offset, expiredBelow, ...times, isRestored: false })
      this.#dormant.delete(partition)
    }
  }

  /** While a snapshot loads, its keys count as strays. Its partitions then are like any that the store had saved. */
  #target(partitions: number[]): Target {
    return {
      ...this.#context,
      topic: this.topic,
      partitions,
      saved: this.#dormant,
      vacate: async (vacated) => {
        for (const partition of vacated) this.#hasStrays = this.#dormant.delete(partition) || this.#hasStrays
        await this.#dropStrays()
        this.#hasStrays = true
      },
      commit: () => this.#commit(),
      resume: (loaded) => {
        for (const checkpoint of loaded?.partitions ?? []) this.#dormant.set(checkpoint.partition, checkpoint)
        if (loaded) this.#tombstones.startFrom(loaded.tombstones)
        this.#hasStrays = false
        this.#isDirty = true
      },
    }
  }

  async #dropStrays(): Promise<void> {
    if (!this.#hasStrays) return
    // Clearing is far quicker than a walk, and nobody has seen what it removes.
    if (!this.hasBeenReady && this.partitions.size + this.#dormant.size === 0) await this.#context.store.clear()
    else await this.#remove('release', (partition) => !this.partitions.has(partition) && !this.#dormant.has(partition))
    this.#hasStrays = false
  }

  #beginRepair(doubts: ReadonlyMap<number, UnverifiedGaps>): Repair {
    const { cluster, store, codecs } = this.#context
    const takesAllTombstones = this.#hasAskedForTombstones && this.#tombstones.state.areNeeded
    const repair = new StoreRepair(codecs.key, doubts, takesAllTombstones)
    return {
      see: (group, fetched) => repair.see(group, fetched),
      finish: async (stretches) => {
        await this.#remove('repair', repair.ghostsIn(stretches))
        const count = await repair.putTombstones(store, stretches, () => this.#commit())
        await checkNoDeleteMissed(this.#context, this.topic.name, stretches, this.partitions)
        if (!takesAllTombstones) return
        this.#tombstones.restored(count, cluster.clock.now())
        this.#hasAskedForTombstones = false
      },
    }
  }

  async #expire(): Promise<void> {
    const due = [...this.partitions.values()].filter((held) => this.#hasExpiredKeys(held))
    if (due.length === 0) return
    const starts = new Map(due.map(({ log }) => [log.partition, log.logStart]))
    await this.#remove('expire', (partition, offset) => offset < (starts.get(partition) ?? 0))
    for (const held of due) held.expiredBelow = starts.get(held.log.partition) ?? 0
  }

  /** The checkpoint goes first: it still says that this is to be done, so a crash midway only repeats it. */
  async #remove(removal: Removal, matches: (partition: number, offset: number) => boolean): Promise<void> {
    await this.#commit()
    await this.#context.write(() => this.#context.store.dropWhere(matches), removal)
    this.#isDirty = true
  }

  async #commit(): Promise<void> {
    this.isConsistent = false
    await this.#context.write(() => this.#context.store.commit(() => this.checkpoint))
    this.isConsistent = true
    for (const held of this.partitions.values()) held.visible = held.log.offset
    this.#isDirty = false
    this.#committedAt = performance.now()
  }
}
