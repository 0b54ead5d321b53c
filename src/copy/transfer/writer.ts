import { KeyfoldError } from '../../base/errors.js'
import { BATCH_BYTES } from '../../client/limits.js'
import type { Offsets } from '../../client/offsets.js'
import { checkSameTopic } from '../../client/read/history.js'
import type { Position } from '../../client/read/position.js'
import { Topics } from '../../client/topics.js'
import type { PartitionQueue } from '../../client/write/partition-queue.js'
import type { PendingBatch } from '../../client/write/pending-batch.js'
import type { TransactionalWriter } from '../../client/write/transactions.js'
import { recordCount } from '../../protocol/batch.js'
import type { RecordGroup } from '../../protocol/records.js'
import { type CopyJob, emptyTally } from '../job.js'
import { COMMIT_EVERY_MS, FIRST_TRANSACTION_RECORDS, MAX_TRANSACTION_RECORDS } from '../limits.js'
import { holdsOtherData } from '../prepare/destination.js'
import type { CheckpointStore, CopyCheckpoint } from '../progress/checkpoint.js'
import type { Coverage } from '../progress/coverage.js'
import type { Tally } from '../types.js'
import { destinationOf } from './placement.js'

/** Writes to the destination in transactions, each with its checkpoint. */
export class CopyWriter {
  /** As last committed. */
  checkpoint: CopyCheckpoint
  /** Records in the open transaction. */
  pending = 0
  /** What the next commit adds to the job's tally. An attempt that fails before it is made again, and must not count. */
  readonly counts = emptyTally()
  readonly coverage: Coverage
  readonly #job: CopyJob
  readonly #ledger: CheckpointStore
  readonly #writer: TransactionalWriter
  // These are by partition.
  readonly #queues: PartitionQueue[] = []
  readonly #lastBatches: (PendingBatch | undefined)[] = []
  /** The offset that the next record gets, unless somebody else writes. */
  readonly #expected: number[] = []
  #transactionRecords = FIRST_TRANSACTION_RECORDS
  #committedAt = performance.now()

  /** `logEnds` are the destination's, which markers and aborted records may have taken past the checkpoint's. */
  constructor(
    job: CopyJob,
    ledger: CheckpointStore,
    writer: TransactionalWriter,
    checkpoint: CopyCheckpoint,
    logEnds: Offsets,
  ) {
    this.checkpoint = checkpoint
    this.coverage = ledger.coverage
    this.#job = job
    this.#ledger = ledger
    this.#writer = writer
    for (const { index } of job.destination.partitions) this.#addPartition(logEnds.get(index) ?? 0)
    writer.sender.batchBytes = Math.min(BATCH_BYTES, job.config.maxMessageBytes / 2)
  }

  /** `from` is the record's partition in the source. */
  copy(group: RecordGroup, index: number, from: number): void {
    const { place } = this.#job
    const partition = place ? destinationOf(place, this.#queues.length, from, group, index) : from
    this.#note(partition, this.#queues[partition].appendFrom(group, index), 1)
  }

  copyBatch(view: DataView, at: number, partition: number): void {
    this.#note(partition, this.#queues[partition].appendBatch(view, at), recordCount(view, at))
  }

  delete(key: Buffer, partition: number, timestamp: number): void {
    this.#note(partition, this.#queues[partition].append(key, null, timestamp), 1)
  }

  /** Gives the destination as many partitions as the source has now. */
  async growTo(count: number): Promise<void> {
    const { to, destination } = this.#job
    if (count < this.#queues.length) throw this.#grown()
    if (count === this.#queues.length) return
    await new Topics(to).addPartitions(destination.name, count)
    while (this.#queues.length < count) this.#addPartition(0)
  }

  get isCommitDue(): boolean {
    return this.pending >= this.#transactionRecords || performance.now() - this.#committedAt >= COMMIT_EVERY_MS
  }

  get isBacklogged(): boolean {
    return this.#writer.sender.isBacklogged
  }

  /** Waits until there is room for more. */
  drain(): Promise<void> {
    return this.#writer.sender.drain(this.#job.signal)
  }

  /** Fails if another run has taken over, so it also proves that this one may still act. */
  async commit(positions: Position[] = this.checkpoint.positions): Promise<void> {
    const job = this.#job
    await Promise.all([this.#writer.sender.flush(job.signal), this.#checkSource(), this.#checkDestination()])
    const ends = this.#queues.map((_, partition) => this.checkpoint.ends[partition] ?? 0)
    for (const [partition, batch] of this.#lastBatches.entries()) {
      if (!batch) continue
      ends[partition] = (await batch.offsetOf(batch.builder.count - 1)) + 1
      if (ends[partition] !== this.#expected[partition]) {
        throw holdsOtherData(job.destination.name, `Stop whatever else writes to it. ${job.startOver}`)
      }
      // For the commit marker.
      this.#expected[partition]++
    }
    await this.#ledger.commit(this.#writer, { positions, ends })
    if (this.pending > 0) this.#transactionRecords = MAX_TRANSACTION_RECORDS
    this.checkpoint = { positions, ends }
    this.pending = 0
    for (const name of Object.keys(this.counts) as (keyof Tally)[]) {
      job.tally[name] += this.counts[name]
      this.counts[name] = 0
    }
    this.#lastBatches.fill(undefined)
    this.#committedAt = performance.now()
  }

  #addPartition(logEnd: number): void {
    this.#queues.push(this.#writer.sender.queue(this.#job.destination.name, this.#queues.length))
    this.#lastBatches.push(undefined)
    this.#expected.push(logEnd)
  }

  #note(partition: number, batch: PendingBatch, records: number): void {
    this.#lastBatches[partition] = batch
    this.#expected[partition] += records
    this.pending += records
  }

  /** Last, since all that was asked of the source was asked by its name. */
  async #checkSource(): Promise<void> {
    const { from, source, signal } = this.#job
    await this.#ledger.refresh?.()
    checkSameTopic(source, await from.topic(source.name, signal))
  }

  /** Records are sent to a name, so the broker would not notice either change. */
  async #checkDestination(): Promise<void> {
    const { to, destination, signal } = this.#job
    const topic = await to.topic(destination.name, signal)
    checkSameTopic(destination, topic)
    if (topic.partitions.length > this.#queues.length) throw this.#grown()
  }

  #grown(): KeyfoldError {
    const { destination, startOver } = this.#job
    const message = `"${destination.name}" has been given more partitions.`
    return new KeyfoldError('DESTINATION_MISMATCH', { message, remedy: startOver })
  }
}
