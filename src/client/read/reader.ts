import { Pacer, Pulse } from '../../base/async.js'
import { Code } from '../../protocol/codes.js'
import { Fetch, Isolation } from '../../protocol/messages/data.js'
import { NO_UUID } from '../../protocol/schema.js'
import type { Broker, Cluster, TopicMetadata } from '../cluster.js'
import { asReadFault, check, closedError, isRetriable, kafkaError } from '../faults.js'
import { FETCH_WAIT_MS } from '../limits.js'
import type { Channel } from '../net/channel.js'
import { Fetched, type PartitionAnswer, Workspace } from './fetched.js'
import { checkNotTruncated, outOfRange, topicRecreated } from './history.js'
import { Shortlists } from './shortlists.js'

export interface ReaderOptions {
  /** Also read open and aborted transactions. */
  uncommitted?: boolean
  /** How long faults may go on before `next` gives up. Defaults to the cluster's `retryForMs`. */
  patienceMs?: number
  fetchBytes?: number
  /** The most of one partition in a fetch, for a reader that needs all partitions at once. Default: `fetchBytes`. */
  partitionBytes?: number
  /** How much of one partition's backlog to read before the next gets its turn. By default, one fetch. */
  turnBytes?: number
}

interface Assignment {
  readonly partition: number
  /** Where the next fetch starts. It runs ahead of what the caller has been given. */
  position: number
  batchEpoch: number
  /** The leader epoch under which the position is known to be good. */
  leaderEpoch: number | undefined
  /** Unknown before the first answer. */
  readableEnd: number | undefined
  /** A fetch brought nothing although the log goes on to here. */
  silentUpTo: number | undefined
  /** Being fetched, waiting after a fault, or fetched and not yet handed over. */
  isBusy: boolean
  isPaused: boolean
  /** Read since it last went to the back of the line. */
  servedBytes: number
  failures: number
  failingSince: number
  trouble: unknown
}

interface Arrival {
  nodeId: number
  parts: [Assignment, Fetched][]
  frame: Buffer | undefined
}

/** A paused partition can't join a fetch that the broker is holding, so those are kept short. */
const PAUSED_WAIT_MS = 20

/** Later ones go by the topic's id. A broker offers them even if an old inter-broker protocol gives topics none. */
const LAST_FETCH_VERSION_BY_NAME = 12

/**
 * Reads partitions of one topic from their leaders, committed data only. It follows leader changes and retries
 * passing faults. While the caller works on one fetch, the next is already on its way.
 *
 * `next` throws OFFSET_OUT_OF_RANGE, LOG_TRUNCATED, TOPIC_RECREATED or TOPIC_NOT_FOUND when a position has lost its
 * meaning. It never skips ahead by itself. After any error the reader is finished.
 */
export class Reader {
  patienceMs: number
  readonly #cluster: Cluster
  readonly #channel: Channel
  readonly #options: ReaderOptions
  readonly #workspace = new Workspace(new Pacer())
  /** In the order of the next fetch, which serves the first in line first. */
  readonly #assignments = new Map<number, Assignment>()
  readonly #busyNodes = new Set<number>()
  readonly #shortlists = new Shortlists()
  readonly #arrivals: Arrival[] = []
  readonly #spareFrames: Buffer[] = []
  readonly #changed = new Pulse()
  readonly #stopping = new AbortController()
  #topic: TopicMetadata
  #lentFrame: Buffer | undefined
  #isWoken = false
  readonly #closeWithCluster = (): void => this.close()

  /** `topic` fixes which incarnation of the topic the positions belong to. */
  constructor(cluster: Cluster, topic: TopicMetadata, options: ReaderOptions = {}) {
    this.#cluster = cluster
    this.#channel = cluster.openChannel()
    this.#topic = topic
    this.#options = options
    this.patienceMs = options.patienceMs ?? cluster.retryForMs
    cluster.closed.addEventListener('abort', this.#closeWithCluster)
  }

  /** The passing fault that is holding up a partition, if any. */
  get trouble(): unknown {
    for (const { trouble } of this.#assignments.values()) if (trouble !== undefined) return trouble
    return undefined
  }

  /** Reads the partition from `position` on. What was fetched for it before is dropped. */
  assign(partition: number, position: number, batchEpoch = -1): void {
    this.#assignments.set(partition, {
      partition,
      position,
      batchEpoch,
      leaderEpoch: undefined,
      readableEnd: undefined,
      silentUpTo: undefined,
      isBusy: false,
      isPaused: false,
      servedBytes: 0,
      failures: 0,
      failingSince: 0,
      trouble: undefined,
    })
    this.#changed.fire()
  }

  /** Opens the connections that reading these will need. If that fails, the fetch meets the fault again. */
  connectFor(partitions: readonly number[]): void {
    for (const leader of new Set(partitions.map((partition) => this.#cluster.leaderOf(this.#topic, partition)))) {
      if (leader) this.#channel.connect(leader).catch(() => {})
    }
  }

  unassign(partition: number): void {
    this.#assignments.delete(partition)
  }

  /** Stops fetching the partition. A fetch that has left is still handed over. */
  setPaused(partition: number, isPaused: boolean): void {
    const assignment = this.#assignments.get(partition)
    if (assignment) assignment.isPaused = isPaused
    this.#changed.fire()
  }

  /** Makes the present or the next `next` return, with nothing if need be. */
  wake(): void {
    this.#isWoken = true
    this.#changed.fire()
  }

  /** One broker's answer, with an entry for each partition that was asked for. It ends the life of the previous one. */
  async next(signal?: AbortSignal): Promise<Fetched[]> {
    if (this.#lentFrame) this.#spareFrames.push(this.#lentFrame)
    this.#lentFrame = undefined
    while (true) {
      signal?.throwIfAborted()
      this.#stopping.signal.throwIfAborted()
      const arrival = this.#arrivals.shift()
      if (arrival) {
        this.#lentFrame = arrival.frame
        this.#busyNodes.delete(arrival.nodeId)
        for (const [assignment] of arrival.parts) assignment.isBusy = false
      }
      this.#startFetches()
      if (arrival || this.#isWoken) {
        this.#isWoken = false
        return arrival?.parts.filter(([assignment]) => this.#holds(assignment)).map(([, fetched]) => fetched) ?? []
      }
      await this.#changed.wait(signal)
    }
  }

  close(): void {
    this.#stop(closedError('reader'))
  }

  #stop(reason: unknown): void {
    this.#stopping.abort(reason)
    this.#cluster.closed.removeEventListener('abort', this.#closeWithCluster)
    this.#channel.close()
    this.#spareFrames.length = 0
    this.#changed.fire()
  }

  #holds(assignment: Assignment): boolean {
    return this.#assignments.get(assignment.partition) === assignment
  }

  #startFetches(): void {
    const byLeader = new Map<Broker | undefined, Assignment[]>()
    for (const assignment of this.#assignments.values()) {
      if (assignment.isBusy || assignment.isPaused) continue
      const leader = this.#cluster.leaderOf(this.#topic, assignment.partition)
      if (leader && this.#busyNodes.has(leader.nodeId)) continue
      if (!byLeader.get(leader)?.push(assignment)) byLeader.set(leader, [assignment])
    }
    for (const [leader, due] of byLeader) {
      const silent = due.find(({ silentUpTo }) => silentUpTo !== undefined)
      const asked = !leader ? due : silent ? [silent] : this.#shortlists.take(leader.nodeId, due)
      for (const assignment of asked) assignment.isBusy = true
      if (leader) void this.#fetchOrRecover(leader, asked)
      else void this.#recover(asked, kafkaError(Code.LeaderNotAvailable, `read "${this.#topic.name}"`))
    }
  }

  async #fetchOrRecover(leader: Broker, asked: Assignment[]): Promise<void> {
    this.#busyNodes.add(leader.nodeId)
    try {
      this.#arrivals.push(await this.#fetch(leader, asked))
    } catch (error) {
      this.#busyNodes.delete(leader.nodeId)
      void this.#recover(asked, error)
    }
    this.#changed.fire()
  }

  async #fetch(leader: Broker, asked: Assignment[]): Promise<Arrival> {
    const topic = this.#topic
    await this.#checkPositions(leader, topic, asked)
    const maxBytes = this.#options.fetchBytes ?? this.#cluster.fetchBytes
    const partitions = asked.map(({ partition, position, leaderEpoch }) => ({
      index: partition,
      currentLeaderEpoch: leaderEpoch,
      fetchOffset: position,
      maxBytes: this.#options.partitionBytes ?? maxBytes,
    }))
    const request = {
      maxWaitMs: this.#shortlists.isShort(leader.nodeId) ? 0 : this.#waitMs(asked),
      minBytes: 1,
      maxBytes,
      isolationLevel: this.#options.uncommitted ? Isolation.ReadUncommitted : Isolation.ReadCommitted,
      topics: [{ name: topic.name, topicId: topic.id, partitions }],
    }
    const arrival: Arrival = { nodeId: leader.nodeId, parts: [], frame: undefined }
    const allocate = (size: number): Buffer => {
      const spare = this.#spareFrames.pop()
      // Some headroom, so that the next response of about this size fits too.
      arrival.frame = spare && spare.length >= size ? spare : Buffer.allocUnsafeSlow(size + (size >> 3))
      return arrival.frame.subarray(0, size)
    }
    const options = { allocate, maxVersion: topic.id === NO_UUID ? LAST_FETCH_VERSION_BY_NAME : undefined }
    const askedAtMs = this.#cluster.clock.now()
    const response = check(await this.#channel.request(leader, Fetch, request, options), `read "${topic.name}"`)
    const times = { askedAtMs, answeredAtMs: this.#cluster.clock.now() }
    const answers = new Map(response.topics[0]?.partitions.map((answer) => [answer.index, answer]))
    const isSilent = response.throttleTimeMs === 0 && [...answers.values()].every(({ records }) => !records?.length)
    const failed = new Map<number, Assignment[]>()
    let roomBytes = maxBytes
    for (const assignment of asked) {
      const answer = answers.get(assignment.partition)
      roomBytes -= answer?.records?.length ?? 0
      // A broker that enforces a quota answers with no partitions, and holds the next request back by itself.
      if (!answer || !this.#holds(assignment)) assignment.isBusy = false
      else if (answer.errorCode === Code.None)
        arrival.parts.push([
          assignment,
          this.#accept(assignment, answer, { ...times, isFull: roomBytes <= 0 }, isSilent),
        ])
      else failed.set(answer.errorCode, [...(failed.get(answer.errorCode) ?? []), assignment])
    }
    const needed = asked.findLastIndex(({ partition }) => answers.get(partition)?.records?.length) + 1
    this.#shortlists.note(leader.nodeId, roomBytes < maxBytes / 8 ? needed : undefined)
    for (const [code, assignments] of failed) {
      const [{ partition, position }] = assignments
      const place = { topic: topic.name, partition, offset: position }
      void this.#recover(
        assignments,
        code === Code.OffsetOutOfRange ? outOfRange(place) : kafkaError(code, `read "${topic.name}"`),
      )
    }
    return arrival
  }

  #waitMs(asked: Assignment[]): number {
    if (asked.some(({ position, readableEnd }) => readableEnd === undefined || position < readableEnd)) return 0
    for (const { isPaused, failures } of this.#assignments.values()) if (isPaused || failures > 0) return PAUSED_WAIT_MS
    return FETCH_WAIT_MS
  }

  async #checkPositions(leader: Broker, topic: TopicMetadata, asked: Assignment[]): Promise<void> {
    const epochOf = ({ partition }: Assignment): number => topic.partitions[partition].leaderEpoch
    const moved = asked.filter((assignment) => assignment.leaderEpoch !== epochOf(assignment))
    const claims = moved
      .filter(({ batchEpoch }) => batchEpoch >= 0)
      .map((assignment) => ({ ...assignment, leaderEpoch: epochOf(assignment) }))
    if (claims.length > 0) await checkNotTruncated(this.#channel, leader, topic.name, claims)
    for (const assignment of moved) assignment.leaderEpoch = epochOf(assignment)
  }

  #accept(
    assignment: Assignment,
    answer: PartitionAnswer,
    context: { askedAtMs: number; answeredAtMs: number; isFull: boolean },
    isSilent: boolean,
  ): Fetched {
    const { partition, position, batchEpoch, leaderEpoch = -1, silentUpTo } = assignment
    const fetched = new Fetched(
      answer,
      { topic: this.#topic.name, from: position, batchEpoch, leaderEpoch, ...context },
      this.#workspace,
    )
    const end = this.#options.uncommitted ? answer.highWatermark : answer.lastStableOffset
    // The first silence may be a race. The second is the answer to a fetch of this partition alone.
    if (isSilent && silentUpTo !== undefined && silentUpTo <= end) fetched.skipTo(silentUpTo)
    assignment.silentUpTo = isSilent && fetched.to < end ? end : undefined
    assignment.position = fetched.to
    assignment.batchEpoch = fetched.batchEpoch
    assignment.readableEnd = end
    assignment.trouble = undefined
    assignment.failures = 0
    assignment.servedBytes += fetched.bytes
    if (fetched.bytes > 0 && (fetched.to >= end || assignment.servedBytes > (this.#options.turnBytes ?? 0))) {
      assignment.servedBytes = 0
      this.#assignments.delete(partition)
      this.#assignments.set(partition, assignment)
    }
    return fetched
  }

  /** After a fault: waits, learns the topic's new layout, and frees the partitions for another fetch. */
  async #recover(assignments: Assignment[], error: unknown): Promise<void> {
    const [first] = assignments
    for (const assignment of assignments) if (assignment.failures++ === 0) assignment.failingSince = performance.now()
    try {
      if (!isRetriable(asReadFault(error)) || performance.now() - first.failingSince > this.patienceMs) throw error
      for (const assignment of assignments) assignment.trouble = error
      this.wake()
      await this.#cluster.backOff(first.failures - 1, this.#stopping.signal)
      const topic = await this.#cluster.refreshTopic(this.#topic.name).catch((fault) => {
        if (!isRetriable(fault)) throw fault
        return this.#topic
      })
      if (topic.id !== this.#topic.id) throw topicRecreated(topic.name)
      this.#topic = topic
    } catch (fatal) {
      this.#stop(fatal)
    }
    for (const assignment of assignments) assignment.isBusy = false
    this.#changed.fire()
  }
}
