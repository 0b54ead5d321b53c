import { isKeyfoldError } from '../../base/errors.js'
import { type Cluster, partitionsOf, type TopicMetadata, termOf } from '../cluster.js'
import { METADATA_MAX_AGE_MS } from '../limits.js'
import { listOffsets } from '../offsets.js'
import type { Fetched } from '../read/fetched.js'
import { logTruncated, topicRecreated } from '../read/history.js'
import type { Position, UnverifiedGaps } from '../read/position.js'
import { Reader, type ReaderOptions } from '../read/reader.js'
import { HoldUpWatch } from '../write/abandoned.js'
import { findUntouched } from './audit.js'
import { type Advance, FollowedPartition } from './partition.js'
import { Patience } from './patience.js'
import { type BeginRepair, type Repair, readAgain, type Stretch } from './repair.js'

export interface FollowerOptions extends ReaderOptions {
  /** In place of `patienceMs`, for a holder that shares it with requests of its own. */
  patience?: Patience
  /** For a holder of state. */
  beginRepair?: BeginRepair
  /** For a holder that can't tell which partition a key came from: a repair takes in all of them. */
  repairsAll?: boolean
  /** For a reader that has nothing to repair: told, in place of a repair, that it may have missed tombstones. */
  onDoubt?(partition: number, doubt: UnverifiedGaps): void
}

interface RunningRepair {
  repair: Repair
  partitions: FollowedPartition[]
  outcome?: PromiseSettledResult<Map<number, Stretch>>
}

/**
 * Follows partitions of one history of a topic: the one way to keep anything up to date with a log. Call `read` and
 * `settle` in turn. When no partition has a `need`, what was made of the records equals a fresh replay. When the
 * history ends (see `isPositionLost`), `read` throws, and the follower is finished.
 *
 * `FollowedPartition` makes the decisions. This class only runs the requests that they call for.
 */
export class Follower {
  /** The newest view. It may have partitions that have not been added. */
  topic: TopicMetadata
  readonly #cluster: Cluster
  readonly #options: FollowerOptions
  readonly #patience: Patience
  readonly #reader: Reader
  readonly #holdUps: HoldUpWatch | undefined
  readonly #partitions = new Map<number, FollowedPartition>()
  readonly #lent = new Set<number>()
  readonly #closing = new AbortController()
  readonly #surveyor: NodeJS.Timeout
  #surveyed: TopicMetadata | undefined
  #running: RunningRepair | undefined

  constructor(cluster: Cluster, topic: TopicMetadata, options: FollowerOptions = {}) {
    this.topic = topic
    this.#cluster = cluster
    this.#options = options
    this.#patience = options.patience ?? new Patience(cluster, this.#closing.signal, options.patienceMs)
    this.#reader = new Reader(cluster, topic, options)
    this.#holdUps = options.uncommitted ? undefined : new HoldUpWatch(cluster, topic.name, this.#closing.signal)
    this.#surveyor = setInterval(() => this.#survey(), METADATA_MAX_AGE_MS).unref()
  }

  get partitions(): ReadonlyMap<number, Readonly<FollowedPartition>> {
    return this.#partitions
  }

  /** The topic's partitions that are not followed, such as new ones. */
  get others(): number[] {
    if (this.#partitions.size === this.topic.partitions.length) return []
    return partitionsOf(this.topic).filter((index) => !this.#partitions.has(index))
  }

  get hasArrived(): boolean {
    return this.#every((partition) => partition.hasArrived)
  }

  /** Whether every position has been checked against the view of the topic that was observed last. */
  get isConfirmed(): boolean {
    return this.#reader.isConfirmed
  }

  /** The passing fault that holds it up, if any. */
  get trouble(): unknown {
    return this.#patience.trouble ?? this.#reader.trouble
  }

  /** Follows these too: from their saved positions, which are checked against the log, or else from their start. */
  async add(indexes: readonly number[], saved: ReadonlyMap<number, Position> = new Map()): Promise<void> {
    if (indexes.length === 0) return
    const cluster = this.#cluster
    const { name, id: topicId } = this.topic
    if (indexes.some((index) => (saved.get(index)?.topicId ?? topicId) !== topicId)) throw topicRecreated(name)
    const list = (which: 'start' | 'end') => listOffsets(cluster, name, indexes, which, this.#closing.signal)
    const [starts, ends] = await this.#patience.persist(() => Promise.all([list('start'), list('end')]))
    for (const index of indexes) {
      const log = { topicId, start: starts.get(index) ?? 0, end: ends.get(index) ?? 0 }
      const partition = new FollowedPartition(index, log, saved.get(index))
      this.#partitions.set(index, partition)
      this.#reader.assign(index, partition.position)
    }
  }

  remove(index: number): void {
    this.#partitions.delete(index)
    this.#reader.unassign(index)
  }

  /** Stops fetching the partition. A fetch that has left is still handed over. */
  setPaused(index: number, isPaused: boolean): void {
    this.#reader.setPaused(index, isPaused)
  }

  /** From now on a backlog on one partition holds up the others for one fetch at most. */
  takeShortTurns(): void {
    this.#reader.turnBytes = 0
  }

  /** Leaves the partition to another reader, such as a worker thread, and drops a fetch of it that is under way. */
  lend(index: number): void {
    this.takeBack(index, [])
    // Unlike removing it, this keeps the broker from holding the others' fetch when it comes back.
    this.setPaused(index, true)
    this.#lent.add(index)
  }

  /** Reads on after the other reader's fetches. */
  takeBack(index: number, advances: readonly Advance[]): void {
    const partition = this.#partitions.get(index)
    this.#lent.delete(index)
    if (!partition) return
    for (const advance of advances) partition.advance(advance)
    this.#reader.assign(index, partition.position)
  }

  /** Takes in a newer view of the topic, and where its logs start if that is known. */
  observe(topic: TopicMetadata, logStarts?: ReadonlyMap<number, number>): void {
    if (topic.askedAt < this.topic.askedAt && topic.id !== this.topic.id) return
    this.#reader.observe(topic)
    if (topic.partitions.length >= this.topic.partitions.length) this.topic = topic
    for (const partition of this.#partitions.values()) {
      partition.logStart = Math.max(partition.logStart, logStarts?.get(partition.partition) ?? 0)
    }
  }

  /** Calls for a repair of every partition, for a reason of the holder's own. */
  suspectAll(): void {
    for (const [index, partition] of this.#partitions) partition.suspect(termOf(this.topic.partitions[index]))
  }

  /** Makes the present or the next `read` return. */
  wake(): void {
    this.#reader.wake()
  }

  /** Waits for one broker's answer, or for `wake`. A partition's position moves when `take` has resolved for it. */
  async read(take: (fetched: Fetched) => Promise<void>, signal?: AbortSignal): Promise<void> {
    this.#reader.patienceMs = this.#patience.forMs
    const arrived = await this.#reader.next(signal)
    // Paired before anything is awaited: a partition that leaves and comes back has another position.
    for (const [fetched, partition] of arrived.map((part) => [part, this.#partitions.get(part.partition)] as const)) {
      if (!partition || partition !== this.#partitions.get(fetched.partition) || this.#lent.has(fetched.partition))
        continue
      await take(fetched)
      partition.advance(fetched)
      const { blockedAt } = partition
      if (blockedAt !== undefined) this.#holdUps?.see(fetched.partition, blockedAt)
    }
    if (!this.#every((partition) => !partition.isCutShort)) await this.#checkEnds()
    const surveyed = this.#surveyed
    this.#surveyed = undefined
    if (surveyed) this.observe(surveyed)
  }

  /** Audits and repairs, as far as that is due. Call it when all that `read` has handed over is applied. */
  async settle(): Promise<void> {
    if (this.#running) await this.#finishRepair(this.#running)
    if (this.#running || this.#every(({ need }) => need === 'nothing')) return
    const doubtful = [...this.#partitions.values()].filter(({ isInDoubt, firstRead }) => isInDoubt || firstRead?.gaps)
    // Together, since a repair ends with a walk over all that is held.
    if (!doubtful.every(({ hasArrived }) => hasArrived)) return
    await this.#audit(doubtful.filter(({ need }) => need === 'audit'))
    if (!doubtful.some(({ isInDoubt }) => isInDoubt)) return
    if (this.#options.repairsAll && this.#options.beginRepair) this.suspectAll()
    this.#startRepair([...this.#partitions.values()].filter(({ isInDoubt }) => isInDoubt))
  }

  close(): void {
    clearInterval(this.#surveyor)
    this.#closing.abort()
    this.#reader.close()
  }

  #every(holds: (partition: FollowedPartition) => boolean): boolean {
    for (const partition of this.#partitions.values()) if (!holds(partition)) return false
    return true
  }

  /** Notices new partitions, and a topic that was recreated. */
  #survey(): void {
    this.wake()
    this.#cluster.refreshTopic(this.topic.name).then(
      (topic) => {
        this.#surveyed = topic
        this.wake()
      },
      // The reader meets the same fault, and deals with it.
      () => {},
    )
  }

  /** Unlike a fetch, a look-up of the end is answered only once a new leader has caught up with the old (KIP-207). */
  async #checkEnds(): Promise<void> {
    const { name } = this.topic
    const short = [...this.#partitions.values()].filter(({ isCutShort }) => isCutShort)
    const indexes = short.map(({ partition }) => partition)
    const ends = await this.#patience.persist(() =>
      listOffsets(this.#cluster, name, indexes, 'end', this.#closing.signal),
    )
    const lost = short.find((partition) => !partition.endAt(ends.get(partition.partition) ?? 0))
    if (lost) throw logTruncated({ topic: name, partition: lost.partition, offset: lost.offset })
  }

  async #audit(partitions: FollowedPartition[]): Promise<void> {
    if (partitions.length === 0) return
    const attempt = (): Promise<Set<number>> =>
      findUntouched(this.#cluster, this.topic, partitions, this.#closing.signal).catch((error) => {
        if (!isKeyfoldError(error)) throw error
        // A repair does without it, and says what is wrong if it fails too.
        return new Set()
      })
    const untouched = await this.#patience.persist(attempt)
    for (const partition of partitions) partition.endAudit(untouched.has(partition.partition))
  }

  #startRepair(partitions: FollowedPartition[]): void {
    const { beginRepair, onDoubt } = this.#options
    const doubts = new Map(partitions.map((partition) => [partition.partition, partition.beginRepair()]))
    if (!beginRepair) {
      for (const [index, doubt] of doubts) onDoubt?.(index, doubt)
      for (const partition of partitions) partition.endRepair(undefined)
      return
    }
    const facts = { topic: this.topic.name, partitions: [...doubts.keys()] }
    this.#cluster.logger.warn(facts, 'tombstones may have been missed; repairing')
    const running: RunningRepair = { repair: beginRepair(doubts), partitions }
    const ends = new Map(partitions.map(({ partition, offset }) => [partition, offset]))
    this.#running = running
    const read = () => readAgain(this.#cluster, this.topic, ends, running.repair, this.#closing.signal)
    void Promise.allSettled([this.#patience.persist(read)]).then(([outcome]) => {
      running.outcome = outcome
      this.wake()
    })
  }

  /** Does nothing until the pass has ended, and the follower has come as far as the pass saw. */
  async #finishRepair({ repair, partitions, outcome }: RunningRepair): Promise<void> {
    if (!outcome) return
    if (outcome.status === 'rejected') throw outcome.reason
    const stretches = outcome.value
    const held = partitions.filter((partition) => this.#partitions.get(partition.partition) === partition)
    for (const partition of held) {
      const reach = stretches.get(partition.partition)?.reach
      if (!reach) continue
      partition.countOn(reach)
      this.#reader.countOn(partition.partition, reach)
    }
    if (!held.every(({ hasArrived }) => hasArrived)) return
    const indexes = new Set(held.map(({ partition }) => partition))
    await repair.finish(new Map([...stretches].filter(([index]) => indexes.has(index))))
    for (const partition of held) partition.endRepair(stretches.get(partition.partition)?.term)
    this.#running = undefined
  }
}
