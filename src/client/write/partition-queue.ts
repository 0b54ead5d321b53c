import { KeyfoldError } from '../../base/errors.js'
import { Attribute, batchSize } from '../../protocol/batch.js'
import { Code } from '../../protocol/codes.js'
import type { Compression } from '../../protocol/compression.js'
import type { RecordGroup, RecordHeader } from '../../protocol/records.js'
import { hasKafkaCode, isRetriable, kafkaError } from '../faults.js'
import { MAX_IN_FLIGHT, MAX_RECORD_BYTES, PRODUCER_IDLE_MS } from '../limits.js'
import { PendingBatch } from './pending-batch.js'

export interface ProducerIdentity {
  producerId: number
  producerEpoch: number
}

/** What a queue tells its sender. */
export interface QueueOwner {
  readonly compression: Compression
  readonly isTransactional: boolean
  readonly batchBytes: number
  onAppend(queue: PartitionQueue, bytes: number): void
  /** Bytes have left the queue, acknowledged or not. */
  onRelease(bytes: number): void
  onFailure(error: unknown): void
}

/** Refusals that some records of a batch may not deserve. */
const SPLIT_CODES = [Code.MessageTooLarge, Code.RecordListTooLarge, Code.InvalidRecord, Code.InvalidTimestamp]
/** The broker has forgotten this producer, as after a day of silence. */
const FORGOTTEN_CODES = [Code.OutOfOrderSequenceNumber, Code.UnknownProducerId]
const SEQUENCE_SPACE = 2 ** 31

/**
 * The unacknowledged batches of one partition, in order. After a fault it waits for every request to return, and
 * then sends again from the oldest batch under the same sequence numbers, by which the broker drops what it has.
 */
export class PartitionQueue {
  readonly topic: string
  readonly partition: number
  identity: ProducerIdentity | undefined
  /** Set while the sender pauses before a retry. */
  isWaiting = false
  /** Faults since the last acknowledgement. */
  failures = 0
  /** The offset after the last record that was acknowledged. */
  acknowledgedEnd = 0
  readonly #owner: QueueOwner
  readonly #batches: PendingBatch[] = []
  /** How many of the oldest batches have been sent in this attempt, and how many of those are not answered. */
  #sent = 0
  #inFlight = 0
  #oldestSequence = 0
  #isKnownToBroker = false
  #acknowledgedAt = 0
  #fault: { error: unknown; refusesEveryRecord: boolean } | undefined
  #lastBatchBytes = 0

  constructor(owner: QueueOwner, topic: string, partition: number) {
    this.#owner = owner
    this.topic = topic
    this.partition = partition
  }

  /** Returns the batch that took the record, as its last. */
  append(
    key: Uint8Array | null,
    value: Uint8Array | null,
    timestamp: number,
    headers?: readonly RecordHeader[],
  ): PendingBatch {
    let bytes = (key?.length ?? 0) + (value?.length ?? 0)
    if (headers) for (const header of headers) bytes += header.name.length + (header.value?.length ?? 0)
    if (bytes > MAX_RECORD_BYTES) {
      throw kafkaError(
        Code.MessageTooLarge,
        `write to "${this.topic}"`,
        `No request can carry a record of ${bytes} bytes`,
      )
    }
    checkTimestamp(timestamp)
    const batch = this.#batchWithRoom(bytes)
    const before = batch.builder.size
    this.#owner.onAppend(this, batch.builder.append(key, value, timestamp, headers).size - before)
    return batch
  }

  /** Appends a record that was read, with its timestamp and headers. */
  appendFrom(group: RecordGroup, index: number): PendingBatch {
    if (group.exactTimestamp(index) === undefined) checkTimestamp(group.timestamp[index])
    const batch = this.#batchWithRoom(group.recordEnd[index] - group.recordStart[index])
    const before = batch.builder.size
    this.#owner.onAppend(this, batch.builder.appendFrom(group, index).size - before)
    return batch
  }

  /** Appends a batch that was read, without opening it. It keeps its compression. */
  appendBatch(view: DataView, at: number): PendingBatch {
    const batch = new PendingBatch(batchSize(view, at))
    batch.builder.adopt(view, at)
    batch.isSealed = true
    this.#batches.push(batch)
    this.#owner.onAppend(this, batch.builder.size)
    return batch
  }

  get isEmpty(): boolean {
    return this.#batches.length === 0
  }

  hasBatchMadeBy(time: number): boolean {
    return !this.isEmpty && this.#batches[0].createdAt <= time
  }

  get canSend(): boolean {
    return this.#sent < this.#due && !this.#batches[this.#sent].isCompressing
  }

  /** Starts to compress the batches that could be sent now. Those that need another thread then wait for `onDone`. */
  compressAside(onDone: () => void): void {
    for (let i = this.#sent; i < this.#due; i++) this.#batches[i].compressAside(this.#owner.compression, onDone)
  }

  /** How many of the oldest batches may be on their way at once. */
  get #due(): number {
    // A broker takes any sequence from a producer that it doesn't know, so a second batch could overtake a lost first.
    const silentMs = (this.#batches.at(0)?.createdAt ?? 0) - this.#acknowledgedAt
    const window = this.#isKnownToBroker && silentMs < PRODUCER_IDLE_MS ? MAX_IN_FLIGHT : 1
    return this.#fault || this.isWaiting ? 0 : Math.min(window, this.#batches.length)
  }

  /** The next batch, encoded. Report its outcome with `acknowledge` or `refuse`. */
  take(): { batch: PendingBatch; bytes: Buffer } {
    let sequence = this.#oldestSequence
    for (let i = 0; i < this.#sent; i++) sequence += this.#batches[i].builder.count
    const batch = this.#batches[this.#sent++]
    this.#inFlight++
    this.#lastBatchBytes = batch.builder.size
    const bytes = batch.encode({
      ...this.identity,
      baseSequence: sequence % SEQUENCE_SPACE,
      compression: this.#owner.compression,
      attributes: this.#owner.isTransactional ? Attribute.transactional : 0,
    })
    return { batch, bytes }
  }

  acknowledge(batch: PendingBatch, baseOffset: number): void {
    this.#inFlight--
    if (batch !== this.#batches[0]) {
      // An older batch had a fault. Sending both again sorts out which are written.
      batch.mayBeWritten = true
      this.#fault ??= { error: undefined, refusesEveryRecord: false }
      return
    }
    this.#batches.shift()
    this.#sent--
    this.#oldestSequence = (this.#oldestSequence + batch.builder.count) % SEQUENCE_SPACE
    this.#isKnownToBroker = true
    this.#acknowledgedAt = performance.now()
    this.failures = 0
    if (baseOffset >= 0) this.acknowledgedEnd = baseOffset + batch.builder.count
    batch.acknowledge(baseOffset)
    this.#owner.onRelease(batch.builder.size)
  }

  refuse(batch: PendingBatch, error: unknown, refusesEveryRecord = false): void {
    this.#inFlight--
    if (isRetriable(error)) batch.mayBeWritten = true
    if (batch === this.#batches[0]) this.#fault = { error, refusesEveryRecord }
    else this.#fault ??= { error: undefined, refusesEveryRecord: false }
  }

  /**
   * Once every request has returned after a fault, decides what becomes of the oldest batch. Returns the fault if it
   * is a passing one, which the sender should wait out.
   */
  recover(): unknown {
    if (!this.#fault || this.#inFlight > 0) return undefined
    const { error, refusesEveryRecord } = this.#fault
    const oldest = this.#batches.at(0)
    this.#fault = undefined
    this.#sent = 0
    if (!oldest || error === undefined) return undefined
    if (isRetriable(error)) return error
    if (hasKafkaCode(error, ...SPLIT_CODES) && oldest.builder.count > 1 && !refusesEveryRecord) {
      const halves = oldest.split()
      this.#batches.splice(0, 1, ...halves)
      this.#owner.onAppend(this, halves[0].builder.size + halves[1].builder.size - oldest.builder.size)
    } else if (hasKafkaCode(error, ...FORGOTTEN_CODES) && this.#isKnownToBroker && !this.#owner.isTransactional) {
      this.#startAfresh()
    } else {
      this.#failOldest(1, error)
    }
    return undefined
  }

  /** Gives up on the batches that were made before `time`. While a request is out, its answer decides. */
  expire(time: number, error: unknown): void {
    if (this.#inFlight > 0) return
    const expired = this.#batches.findLastIndex(({ createdAt }) => createdAt < time) + 1
    if (expired > 0) this.#failOldest(expired, error)
  }

  failAll(error: unknown): void {
    this.#release(this.#batches.length, error)
  }

  /** Sequence numbers start again under a new producer id or epoch. */
  #startAfresh(): void {
    this.identity = undefined
    this.#oldestSequence = 0
    this.#isKnownToBroker = false
  }

  #failOldest(count: number, error: unknown): void {
    // Under a new id the broker could not tell a batch that it already has, so those can't be sent again.
    this.#release(Math.max(count, this.#batches.findLastIndex(({ mayBeWritten }) => mayBeWritten) + 1), error)
    this.#startAfresh()
    this.#owner.onFailure(error)
  }

  #release(count: number, error: unknown): void {
    for (const batch of this.#batches.splice(0, count)) {
      batch.fail(error)
      this.#owner.onRelease(batch.builder.size)
    }
  }

  #batchWithRoom(recordBytes: number): PendingBatch {
    const last = this.#batches.at(-1)
    const { batchBytes } = this.#owner
    if (last && !last.isSealed && last.builder.size + recordBytes <= batchBytes) return last
    // Guessing the size from the batch before spares most of the growing.
    const expectedBytes = last && !last.isSealed ? batchBytes : Math.min(this.#lastBatchBytes, batchBytes)
    const batch = new PendingBatch(Math.max(expectedBytes, recordBytes) + 256)
    this.#batches.push(batch)
    this.#owner.onAppend(this, batch.builder.size)
    return batch
  }
}

/** Refuses a timestamp that has been rounded. */
function checkTimestamp(timestamp: number): void {
  if (Number.isSafeInteger(timestamp)) return
  throw new KeyfoldError('INVALID_TIMESTAMP', {
    message: `A record's timestamp is about ${timestamp}, which can't be written exactly. It is not in milliseconds.`,
    remedy: 'Correct the producer that stamped it, and write that key again.',
  })
}
