import { Pulse } from '../../base/async.js'
import { isKeyfoldError, KeyfoldError, problemOf } from '../../base/errors.js'
import { groupBy } from '../../base/group-by.js'
import { Code } from '../../protocol/codes.js'
import { COMPRESSIONS, type Compression, prepareCompression } from '../../protocol/compression.js'
import { Produce } from '../../protocol/messages/data.js'
import { InitProducerId } from '../../protocol/messages/transactions.js'
import { type BrokerNode, type Cluster, isGone } from '../cluster.js'
import { check, closedError, isRetriable, kafkaError, partitionGone } from '../faults.js'
import {
  BACKLOG_PAUSE_BYTES,
  BATCH_BYTES,
  MAX_BACKLOG_BYTES,
  MAX_IN_FLIGHT,
  PRODUCE_REQUEST_BYTES,
  REQUEST_TIMEOUT_MS,
  SMALL_PRODUCE_REQUEST_BYTES,
} from '../limits.js'
import type { Channel } from '../net/channel.js'
import { backlogFull } from './backlog.js'
import { PartitionQueue, type ProducerIdentity, type QueueOwner } from './partition-queue.js'
import type { PendingBatch } from './pending-batch.js'

/** Ties a sender to a transactional id. */
interface TransactionLink {
  transactionalId: string
  identity: ProducerIdentity
  /** Those that the coordinator knows the open transaction to write to. */
  enrolled: ReadonlySet<PartitionQueue>
  /** Adds the queues' partitions to the open transaction. */
  enrol(queues: PartitionQueue[]): Promise<void>
}

export interface SenderOptions {
  compression?: Compression
  /** After one batch has failed, send nothing more. Always so in a transaction. */
  stopOnFailure?: boolean
  transaction?: TransactionLink
}

/** Kafka reports a user who may write to no topic as one without rights on the cluster. */
const START_PRODUCER = 'start a producer, which takes the Write right on a topic'

interface Parcel {
  queue: PartitionQueue
  batch: PendingBatch
  bytes: Buffer
}

/**
 * Delivers records to partitions: idempotent, with `acks=all`, in order through retries. What is appended in one turn
 * of the event loop, or while the broker is busy, goes out together.
 *
 * ```ts
 * const queue = sender.queue(topic, partition)
 * for (const row of rows) {
 *   queue.append(row.key, row.value, now)
 *   if (sender.isBacklogged) await sender.drain()
 * }
 * await sender.flush()
 * ```
 */
export class Sender implements QueueOwner {
  readonly compression: Compression
  readonly isTransactional: boolean
  /** Whoever knows that the topic's limit is lower can lower this, which spares the splitting. */
  batchBytes = BATCH_BYTES
  readonly #cluster: Cluster
  readonly #channel: Channel
  readonly #options: SenderOptions
  readonly #queues = new Map<string, PartitionQueue[]>()
  /** The queues that hold batches. */
  readonly #active = new Set<PartitionQueue>()
  readonly #inFlight = new Map<number, number>()
  readonly #released = new Pulse()
  readonly #stopping = new AbortController()
  #identity: ProducerIdentity | undefined
  /** Queues that have used `#identity`. One that starts afresh needs a newer. */
  readonly #identified = new Set<PartitionQueue>()
  #requestBytes = PRODUCE_REQUEST_BYTES
  #backlogBytes = 0
  #isScheduled = false
  #isPreparing = false
  #unreportedFailure: unknown

  constructor(cluster: Cluster, options: SenderOptions = {}) {
    this.compression = options.compression ?? 'none'
    if (!COMPRESSIONS.includes(this.compression)) {
      throw new KeyfoldError('INVALID_COMPRESSION', {
        message: `No compression is called "${this.compression}".`,
        remedy: `Use one of ${COMPRESSIONS.join(', ')}.`,
      })
    }
    this.isTransactional = options.transaction !== undefined
    this.#cluster = cluster
    this.#channel = cluster.openChannel()
    this.#options = options
    this.#identity = options.transaction?.identity
  }

  /** The same queue every time, so bulk writers can keep it. */
  queue(topic: string, partition: number): PartitionQueue {
    let queues = this.#queues.get(topic)
    if (!queues) {
      queues = []
      this.#queues.set(topic, queues)
    }
    queues[partition] ??= new PartitionQueue(this, topic, partition)
    return queues[partition]
  }

  /** Throws unless the sender can take another record. */
  checkOpen(): void {
    this.#stopping.signal.throwIfAborted()
    if (this.#backlogBytes > MAX_BACKLOG_BYTES) throw backlogFull(`${MAX_BACKLOG_BYTES} bytes of writes`)
  }

  get isBacklogged(): boolean {
    return this.#backlogBytes > BACKLOG_PAUSE_BYTES
  }

  /** Waits until there is room for more. */
  async drain(signal?: AbortSignal): Promise<void> {
    while (this.isBacklogged) await this.#released.wait(signal)
    this.#stopping.signal.throwIfAborted()
  }

  /** Waits until no batch that was made by this time is unanswered. Throws the first failure since the last flush. */
  async flush(signal?: AbortSignal, madeBy = Number.POSITIVE_INFINITY): Promise<void> {
    while ([...this.#active].some((queue) => queue.hasBatchMadeBy(madeBy))) await this.#released.wait(signal)
    const failure = this.#unreportedFailure
    this.#unreportedFailure = undefined
    if (failure !== undefined) throw failure
    this.#stopping.signal.throwIfAborted()
  }

  /** Fails what is not acknowledged yet. Call `flush` first to avoid that. */
  close(reason: unknown = closedError('producer')): void {
    this.#stopping.abort(reason)
    this.#channel.close()
    this.#pump()
  }

  onAppend(queue: PartitionQueue, bytes: number): void {
    this.#backlogBytes += bytes
    this.#active.add(queue)
    this.#schedule()
  }

  onRelease(bytes: number): void {
    this.#backlogBytes -= bytes
    this.#released.fire()
  }

  onFailure(error: unknown): void {
    this.#unreportedFailure ??= error
    if (this.isTransactional || this.#options.stopOnFailure) this.close(error)
  }

  #schedule(): void {
    if (this.#isScheduled) return
    this.#isScheduled = true
    setImmediate(() => {
      this.#isScheduled = false
      this.#pump()
    })
  }

  #pump(): void {
    const { aborted, reason } = this.#stopping.signal
    const byLeader = new Map<BrokerNode, PartitionQueue[]>()
    const unprepared: PartitionQueue[] = []
    for (const queue of this.#active) {
      if (aborted) queue.failAll(reason)
      if (queue.isEmpty) this.#active.delete(queue)
      queue.compressAside(() => this.#schedule())
      if (!queue.canSend) continue
      const leader = this.#cluster.leaderOf(this.#cluster.knownTopic(queue.topic), queue.partition)
      if (!queue.identity || this.#options.transaction?.enrolled.has(queue) === false) unprepared.push(queue)
      else if (!leader) void this.#waitOut([queue], kafkaError(Code.LeaderNotAvailable, describeWrite(queue)))
      else if (!byLeader.get(leader)?.push(queue)) byLeader.set(leader, [queue])
    }
    if (unprepared.length > 0 && !this.#isPreparing) void this.#prepare(unprepared)
    for (const [leader, queues] of byLeader) {
      while ((this.#inFlight.get(leader.nodeId) ?? 0) < MAX_IN_FLIGHT) {
        const parcels = this.#pack(queues)
        if (parcels.length === 0) break
        void this.#deliver(leader, parcels)
      }
    }
  }

  /** One request's worth. A request holds at most one batch per partition. */
  #pack(queues: PartitionQueue[]): Parcel[] {
    const parcels: Parcel[] = []
    let size = 0
    for (const queue of queues) {
      if (size >= this.#requestBytes) break
      if (!queue.canSend) continue
      const parcel = { queue, ...queue.take() }
      parcels.push(parcel)
      size += parcel.bytes.length
      // To the back of the line, so that no partition starves.
      this.#active.delete(queue)
      this.#active.add(queue)
    }
    return parcels
  }

  async #prepare(queues: PartitionQueue[]): Promise<void> {
    this.#isPreparing = true
    try {
      await prepareCompression(this.compression)
      await this.#options.transaction?.enrol(queues)
      if (!this.#identity || queues.some((queue) => !queue.identity && this.#identified.has(queue))) {
        const request = { transactionTimeoutMs: REQUEST_TIMEOUT_MS }
        const { producerId, producerEpoch } = await this.#cluster.retry(
          async () => check(await this.#cluster.request(InitProducerId, request), START_PRODUCER),
          this.#stopping.signal,
        )
        this.#identity = { producerId, producerEpoch }
        this.#identified.clear()
      }
      for (const queue of queues.filter(({ identity }) => !identity)) {
        queue.identity = this.#identity
        this.#identified.add(queue)
      }
    } catch (error) {
      for (const queue of queues) queue.expire(Number.POSITIVE_INFINITY, error)
    }
    this.#isPreparing = false
    this.#pump()
  }

  async #deliver(leader: BrokerNode, parcels: Parcel[]): Promise<void> {
    const countRequests = (change: number) =>
      this.#inFlight.set(leader.nodeId, (this.#inFlight.get(leader.nodeId) ?? 0) + change)
    const topics = [...groupBy(parcels, ({ queue }) => queue.topic)].map(([name, own]) => ({
      name,
      partitions: own.map(({ queue, bytes }) => ({ index: queue.partition, records: bytes })),
    }))
    const transactionalId = this.#options.transaction?.transactionalId
    countRequests(+1)
    try {
      const response = await this.#channel.request(leader, Produce, {
        transactionalId,
        acks: -1,
        timeoutMs: REQUEST_TIMEOUT_MS - 5000,
        topics,
      })
      const answers = new Map(
        response.topics.map(({ name, partitions }) => [
          name,
          new Map(partitions.map((answer) => [answer.index, answer])),
        ]),
      )
      for (const { queue, batch } of parcels) {
        const answer = answers.get(queue.topic)?.get(queue.partition)
        if (answer?.errorCode === Code.None) {
          queue.acknowledge(batch, answer.baseOffset)
          continue
        }
        const reason = answer?.recordErrors.at(0)?.message ?? answer?.errorMessage
        const error = kafkaError(answer?.errorCode ?? Code.NetworkException, describeWrite(queue), reason)
        queue.refuse(batch, error, answer?.recordErrors.length === batch.builder.count)
      }
    } catch (error) {
      const size = parcels.reduce((sum, { bytes }) => sum + bytes.length, 0)
      const mayBeTooLarge = isKeyfoldError(error, 'CONNECTION_LOST') && size > SMALL_PRODUCE_REQUEST_BYTES + BATCH_BYTES
      if (mayBeTooLarge) this.#requestBytes = SMALL_PRODUCE_REQUEST_BYTES
      for (const { queue, batch } of parcels) queue.refuse(batch, error)
    }
    countRequests(-1)
    const faults = new Map(parcels.map(({ queue }) => [queue, queue.recover()]))
    const retrying = [...faults.keys()].filter((queue) => faults.get(queue) !== undefined)
    // By topic, since one may turn out to be gone.
    for (const own of groupBy(retrying, ({ topic }) => topic).values()) void this.#waitOut(own, faults.get(own[0]))
    // Not at once: the callers that were just answered are about to append their next records.
    this.#schedule()
  }

  /** Holds queues of one topic back for a moment, and learns where their leaders are now. */
  async #waitOut(queues: PartitionQueue[], fault: unknown): Promise<void> {
    for (const queue of queues) {
      queue.isWaiting = true
      queue.failures++
    }
    let expiry = { time: performance.now() - this.#cluster.retryForMs, error: undelivered(fault) as unknown }
    try {
      this.#cluster.throwIfDiskIsFull(fault)
      await this.#cluster.backOff(queues[0].failures - 1, this.#stopping.signal)
      const topic = await this.#cluster.refreshTopic(queues[0].topic)
      for (const queue of queues.filter(({ partition, failures }) => isGone(topic, partition, failures))) {
        queue.expire(Number.POSITIVE_INFINITY, partitionGone(topic.name, queue.partition))
      }
    } catch (error) {
      if (!isRetriable(error)) expiry = { time: Number.POSITIVE_INFINITY, error }
    }
    for (const queue of queues) {
      queue.isWaiting = false
      queue.expire(expiry.time, expiry.error)
    }
    this.#pump()
  }
}

function describeWrite({ topic, partition }: PartitionQueue): string {
  return `write to partition ${partition} of "${topic}"`
}

function undelivered(cause: unknown): KeyfoldError {
  return new KeyfoldError('WRITE_TIMED_OUT', {
    message: `A write was not acknowledged in time, and may or may not be in the log. ${problemOf(cause)}`,
    remedy: "Check the cluster's health, then write it again.",
    cause,
  })
}
