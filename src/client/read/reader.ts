import { Pulse } from '../../base/async.js'
import { isKeyfoldError, type KeyfoldError, type RecordPlace } from '../../base/errors.js'
import { groupBy } from '../../base/group-by.js'
import { Code } from '../../protocol/codes.js'
import type { BrokerNode, Cluster, PartitionMetadata, TopicMetadata } from '../cluster.js'
import { asReadFault, closedError, hasKafkaCode, isRetriable, kafkaError } from '../faults.js'
import { FETCH_WAIT_MS } from '../limits.js'
import type { Channel } from '../net/channel.js'
import { listOffsets } from '../offsets.js'
import { Assignment, type Start } from './assignment.js'
import { Fetched, type PartitionAnswer, Workspace } from './fetched.js'
import { checkSameTopic, isPositionLost, logTruncated, outOfRange } from './history.js'
import { LeaderLink } from './leader-link.js'
import { checkMarks } from './marks.js'
import type { Reach } from './position.js'
import { Shortlists } from './shortlists.js'
import { brokerSilent, isTailGone } from './silence.js'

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
  /** Asked when one partition's position is lost. True goes on from the start of its log. It may throw another error. */
  startOver?(loss: LostPosition): boolean
}

export interface LostPosition {
  error: KeyfoldError
  partition: number
  offset: number
  logStart: number
}

/** For `startOver`: goes on after records that retention has taken, and after no other loss. */
export function hasExpired({ error, offset, logStart }: LostPosition): boolean {
  return error.code === 'OFFSET_OUT_OF_RANGE' && offset < logStart
}

interface Arrival {
  nodeId: number
  parts: Map<Assignment, Fetched>
  frame: Buffer | undefined
}

/** A paused partition can't join a fetch that the broker is holding, so those are kept short. */
const PAUSED_WAIT_MS = 20

/**
 * Reads partitions of one topic from their leaders, committed data only. It follows leader changes and retries
 * passing faults. While the caller works on one fetch, the next is already on its way.
 *
 * `next` throws TOPIC_NOT_FOUND, or an error for which `isPositionLost` holds, when a position has lost its meaning.
 * It never skips ahead without evidence. After any error the reader is finished.
 */
export class Reader {
  patienceMs: number
  turnBytes: number
  readonly #cluster: Cluster
  readonly #channel: Channel
  readonly #options: ReaderOptions
  readonly #workspace = new Workspace()
  /** In the order of the next fetch, which serves the first in line first. */
  readonly #assignments = new Map<number, Assignment>()
  readonly #busyNodes = new Set<number>()
  readonly #shortlists = new Shortlists()
  readonly #arrivals: Arrival[] = []
  readonly #spareFrames: Buffer[] = []
  readonly #changed = new Pulse()
  readonly #stopping = new AbortController()
  #topic: TopicMetadata
  /** What the caller is working on. */
  #lent: Arrival | undefined
  #isWoken = false
  readonly #closeWithCluster = (): void => this.close()

  /** `topic` fixes which incarnation of the topic the positions belong to. */
  constructor(cluster: Cluster, topic: TopicMetadata, options: ReaderOptions = {}) {
    this.#cluster = cluster
    this.#channel = cluster.openChannel()
    this.#topic = topic
    this.#options = options
    this.patienceMs = options.patienceMs ?? cluster.retryForMs
    this.turnBytes = options.turnBytes ?? 0
    cluster.closed.addEventListener('abort', this.#closeWithCluster)
  }

  /** The passing fault that is holding up a partition, if any. */
  get trouble(): unknown {
    for (const { trouble } of this.#assignments.values()) if (trouble !== undefined) return trouble
    return undefined
  }

  /** Whether every position has been checked against the newest view of the topic. */
  get isConfirmed(): boolean {
    for (const { partition, leaderEpoch, isMarkDue } of this.#assignments.values()) {
      if (isMarkDue || leaderEpoch !== this.#topic.partitions[partition]?.leaderEpoch) return false
    }
    return !this.#stopping.signal.aborted
  }

  /** Reads the partition from `start` on, once that is found to be of this log. What was fetched before is dropped. */
  assign(partition: number, start: Start): void {
    this.#assignments.set(partition, new Assignment(partition, start))
    this.#changed.fire()
  }

  /** Has the next change of leader checked for records that the caller has not read yet, but needs. */
  countOn(partition: number, reach: Reach): void {
    const assignment = this.#assignments.get(partition)
    if (!assignment || reach.offset <= assignment.countsOn.offset) return
    assignment.reach = reach
    if (reach.term !== assignment.leaderEpoch) assignment.leaderEpoch = undefined
  }

  unassign(partition: number): void {
    this.#assignments.delete(partition)
  }

  /** Stops fetching the partition. A fetch that has left is still handed over. */
  setPaused(partition: number, isPaused: boolean): void {
    const assignment = this.#assignments.get(partition)
    if (!assignment || assignment.isPaused === isPaused) return
    assignment.isPaused = isPaused
    this.#changed.fire()
  }

  /** Takes in a newer view of the topic, and has each position checked again where the view can't vouch for it. */
  observe(topic: TopicMetadata): void {
    checkSameTopic(this.#topic, topic)
    const isBehind = ({ index, leaderEpoch }: PartitionMetadata): boolean =>
      !(topic.partitions[index]?.leaderEpoch >= leaderEpoch)
    if (!this.#topic.partitions.some(isBehind)) this.#topic = topic
    for (const assignment of this.#assignments.values()) assignment.isMarkDue ||= !assignment.hasIdsAndEpochs
  }

  /** Makes the present or the next `next` return, with nothing if need be. */
  wake(): void {
    this.#isWoken = true
    this.#changed.fire()
  }

  /** One broker's answer, with an entry for each partition that was asked for. It ends the life of the previous one. */
  async next(signal?: AbortSignal): Promise<Fetched[]> {
    this.#takeBack()
    while (true) {
      signal?.throwIfAborted()
      this.#stopping.signal.throwIfAborted()
      const arrival = this.#arrivals.shift()
      if (arrival) {
        this.#lent = arrival
        this.#busyNodes.delete(arrival.nodeId)
        for (const assignment of arrival.parts.keys()) assignment.isBusy = false
      }
      this.#startFetches()
      if (arrival || this.#isWoken) {
        this.#isWoken = false
        return [...(arrival?.parts ?? [])]
          .filter(([assignment]) => this.#holds(assignment))
          .map(([, fetched]) => fetched)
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

  #takeBack(): void {
    const lent = this.#lent
    if (!lent) return
    if (lent.frame) this.#spareFrames.push(lent.frame)
    for (const [assignment, fetched] of lent.parts) assignment.mark = fetched.mark
    this.#lent = undefined
    this.#changed.fire()
  }

  #holds(assignment: Assignment): boolean {
    return this.#assignments.get(assignment.partition) === assignment
  }

  #startFetches(): void {
    const idle = [...this.#assignments.values()].filter(({ isBusy, isPaused }) => !isBusy && !isPaused)
    for (const [leader, due] of groupBy(idle, ({ partition }) => this.#cluster.leaderOf(this.#topic, partition))) {
      if (leader && this.#busyNodes.has(leader.nodeId)) continue
      const asked = leader ? this.#shortlists.take(leader.nodeId, due) : due
      for (const assignment of asked) assignment.isBusy = true
      if (leader) void this.#fetchOrRecover(leader, asked)
      else void this.#recover(asked, kafkaError(Code.LeaderNotAvailable, `read "${this.#topic.name}"`))
    }
  }

  async #fetchOrRecover(leader: BrokerNode, all: Assignment[]): Promise<void> {
    const link = new LeaderLink(this.#cluster, this.#channel, this.#topic, leader, this.#options.uncommitted ?? false)
    const faults = new Map<Assignment, unknown>()
    let asked = all
    this.#busyNodes.add(leader.nodeId)
    try {
      const moved = all.filter(({ partition, leaderEpoch }) => leaderEpoch !== link.epochOf(partition))
      const truncated = await link.findTruncated(moved)
      for (const assignment of moved) {
        if (truncated.includes(assignment)) faults.set(assignment, logTruncated(this.#placeOf(assignment)))
        else assignment.leaderEpoch = link.epochOf(assignment.partition)
      }
      asked = all.filter((assignment) => !faults.has(assignment))
      this.#arrivals.push(await this.#fetch(link, asked, faults))
    } catch (error) {
      this.#busyNodes.delete(leader.nodeId)
      for (const assignment of asked) faults.set(assignment, error)
    }
    for (const [fault, assignments] of groupBy(faults.keys(), (assignment) => faults.get(assignment)))
      void this.#recover(assignments, fault)
    this.#changed.fire()
  }

  /** Those that must not go on are put in `faults`. No position moves before the last `await`. */
  async #fetch(link: LeaderLink, asked: Assignment[], faults: Map<Assignment, unknown>): Promise<Arrival> {
    const { nodeId } = link.leader
    const arrival: Arrival = { nodeId, parts: new Map(), frame: undefined }
    if (asked.length === 0) return arrival
    const maxBytes = this.#options.fetchBytes ?? this.#cluster.fetchBytes
    const allocate = (size: number): Buffer => {
      const spare = this.#spareFrames.pop()
      // Some headroom, so that the next response of about this size fits too.
      arrival.frame = spare && spare.length >= size ? spare : Buffer.allocUnsafeSlow(size + (size >> 3))
      return arrival.frame.subarray(0, size)
    }
    const response = await link.fetch(
      asked.map(({ partition, position }) => ({ partition, offset: position })),
      {
        maxBytes,
        partitionBytes: this.#options.partitionBytes ?? maxBytes,
        maxWaitMs: this.#shortlists.isShort(nodeId) ? 0 : this.#waitMs(asked),
        allocate,
      },
    )
    // The marks of what the caller is working on are known when it is done.
    while (asked.some((assignment) => this.#lent?.parts.has(assignment)))
      await this.#changed.wait(this.#stopping.signal)
    const answers = new Map(response.topics[0]?.partitions.map((answer) => [answer.index, answer]))
    const answered = this.#sortOut(asked, answers, faults)
    await checkMarks(link, answered, faults)

    const hasRecords = ({ partition }: Assignment): boolean => Boolean(answers.get(partition)?.records?.length)
    // A broker sends its answer's first batch whole, so only those in front of that one can't have been crowded out.
    const firstServed = asked.findIndex(hasRecords)
    const uncrowded = new Set(response.throttleTimeMs > 0 ? [] : firstServed < 0 ? asked : asked.slice(0, firstServed))
    const goneTails = await this.#judgeSilences(link, answered, uncrowded, faults)
    let roomBytes = maxBytes
    for (const [assignment, answer] of answered) {
      roomBytes -= answer.records?.length ?? 0
      if (faults.has(assignment)) continue
      const { partition, position: from, batchEpoch, mark } = assignment
      const context = { topic: link.topic.name, from, batchEpoch, mark, term: link.termOf(partition) }
      const fetched = new Fetched(answer, { ...context, isFull: roomBytes <= 0 }, this.#workspace)
      if (goneTails.has(assignment)) fetched.skipTo(link.endOf(answer), assignment.leaderEpoch ?? -1)
      arrival.parts.set(assignment, fetched)
    }
    for (const [assignment, fetched] of arrival.parts) this.#accept(assignment, fetched, link.endOf(fetched))
    // A broker that enforces a quota answers with no partitions, and holds the next request back by itself.
    for (const assignment of asked) if (!answers.has(assignment.partition)) assignment.isBusy = false
    this.#shortlists.note(nodeId, roomBytes < maxBytes / 8 ? asked.findLastIndex(hasRecords) + 1 : undefined)
    return arrival
  }

  /** The answers that are no errors, of partitions that are still assigned. */
  #sortOut(
    asked: Assignment[],
    answers: Map<number, PartitionAnswer>,
    faults: Map<Assignment, unknown>,
  ): Map<Assignment, PartitionAnswer> {
    const answered = new Map<Assignment, PartitionAnswer>()
    const errors = new Map<number, KeyfoldError>()
    for (const assignment of asked) {
      const answer = answers.get(assignment.partition)
      if (!answer || !this.#holds(assignment)) continue
      const code = answer.errorCode
      if (code === Code.None) answered.set(assignment, answer)
      else if (code === Code.OffsetOutOfRange) faults.set(assignment, outOfRange(this.#placeOf(assignment)))
      else {
        errors.set(code, errors.get(code) ?? kafkaError(code, `read "${this.#topic.name}"`))
        faults.set(assignment, errors.get(code))
      }
    }
    return answered
  }

  /** Returns those whose logs have nothing more before their ends. A first silence may be a race, and is let pass. */
  async #judgeSilences(
    link: LeaderLink,
    answered: ReadonlyMap<Assignment, PartitionAnswer>,
    uncrowded: ReadonlySet<Assignment>,
    faults: Map<Assignment, unknown>,
  ): Promise<Set<Assignment>> {
    const gone = new Set<Assignment>()
    for (const [assignment, answer] of answered) {
      const { partition, position: from, mark, isSilent: wasSilent } = assignment
      const end = link.endOf(answer)
      if (faults.has(assignment) || !(uncrowded.has(assignment) || answer.records?.length)) continue
      assignment.isSilent = from < end && !answer.records?.length
      if (!assignment.isSilent || !wasSilent) continue
      if (await isTailGone(link, { partition, from, end, lastRecord: mark?.offset })) gone.add(assignment)
      else faults.set(assignment, brokerSilent(this.#placeOf(assignment)))
    }
    return gone
  }

  #waitMs(asked: Assignment[]): number {
    if (asked.some(({ position, readableEnd }) => readableEnd === undefined || position < readableEnd)) return 0
    for (const { isPaused, failures } of this.#assignments.values()) if (isPaused || failures > 0) return PAUSED_WAIT_MS
    return FETCH_WAIT_MS
  }

  #accept(assignment: Assignment, fetched: Fetched, end: number): void {
    assignment.position = fetched.to
    assignment.batchEpoch = fetched.batchEpoch
    if (fetched.hasGap) assignment.reach = { offset: fetched.highWatermark, term: fetched.term }
    assignment.readableEnd = end
    assignment.isSilent &&= fetched.to < end
    if (!assignment.isSilent) {
      assignment.trouble = undefined
      assignment.failures = 0
    }
    assignment.servedBytes += fetched.bytes
    if (
      fetched.bytes > 0 &&
      (fetched.to >= end || assignment.servedBytes > this.turnBytes) &&
      this.#holds(assignment)
    ) {
      assignment.servedBytes = 0
      this.#assignments.delete(assignment.partition)
      this.#assignments.set(assignment.partition, assignment)
    }
  }

  #placeOf({ partition, position }: Assignment): RecordPlace {
    return { topic: this.#topic.name, partition, offset: position }
  }

  /** After a fault: waits, learns the topic's new layout, and frees the partitions for another fetch. */
  async #recover(assignments: Assignment[], error: unknown): Promise<void> {
    const [first] = assignments
    for (const assignment of assignments) {
      if (assignment.failures++ === 0) assignment.failingSince = performance.now()
      if (!isKeyfoldError(error, 'BROKER_SILENT')) assignment.confirmedAt = undefined
    }
    try {
      // Kafka's own code is from a look beside the reading, which retention has overtaken.
      const isPassing = isRetriable(asReadFault(error)) || hasKafkaCode(error, Code.OffsetOutOfRange)
      if (!isPassing) return await this.#startOver(first, error)
      if (performance.now() - first.failingSince > this.patienceMs) throw error
      for (const assignment of assignments) assignment.trouble = error
      this.wake()
      await this.#cluster.backOff(first.failures - 1, this.#stopping.signal)
      const topic = await this.#cluster.refreshTopic(this.#topic.name).catch((fault) => {
        if (!isRetriable(fault)) throw fault
        return this.#topic
      })
      checkSameTopic(this.#topic, topic)
      this.#topic = topic
    } catch (fatal) {
      this.#stop(fatal)
    }
    for (const assignment of assignments) assignment.isBusy = false
    this.#changed.fire()
  }

  /** Throws `error`, unless the caller will go on from the start of the log. */
  async #startOver(assignment: Assignment, error: unknown): Promise<void> {
    const { startOver } = this.#options
    const { partition, position: offset } = assignment
    if (!isPositionLost(error)) throw error
    if (!this.#holds(assignment)) return
    if (!startOver) throw error
    const { name } = this.#topic
    const starts = await listOffsets(this.#cluster, name, [partition], 'start', this.#stopping.signal)
    checkSameTopic(this.#topic, await this.#cluster.topic(name, this.#stopping.signal))
    const logStart = starts.get(partition) ?? 0
    if (!this.#holds(assignment)) return
    if (!startOver({ error, partition, offset, logStart })) throw error
    this.assign(partition, { offset: logStart })
    this.setPaused(partition, assignment.isPaused)
  }
}
