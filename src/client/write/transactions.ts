import { groupBy } from '../../base/group-by.js'
import type { Api } from '../../protocol/api.js'
import { Code } from '../../protocol/codes.js'
import type { Compression } from '../../protocol/compression.js'
import { CoordinatorType } from '../../protocol/messages/cluster.js'
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  EndTxn,
  InitProducerId,
  TxnOffsetCommit,
} from '../../protocol/messages/transactions.js'
import type { Decoded, Encodable, Shape } from '../../protocol/schema.js'
import type { Cluster } from '../cluster.js'
import { kafkaError } from '../faults.js'
import type { Channel } from '../net/channel.js'
import type { Connection } from '../net/connection.js'
import { listOffsets } from '../offsets.js'
import type { PartitionQueue, ProducerIdentity } from './partition-queue.js'
import { Sender } from './sender.js'

export interface TransactionOptions {
  transactionalId: string
  /** How long a transaction may stay open, and so hold up readers, if this process dies. */
  timeoutMs?: number
  compression?: Compression
  /** Later transactions build on earlier ones, so none may commit once the log has lost what was written. */
  isCumulative?: boolean
}

/** A group's offsets, to commit with a transaction. With a generation, a member that has been replaced is refused. */
export interface TransactionOffsets {
  groupId: string
  generationId?: number
  memberId?: string
  groupInstanceId?: string | null
  topic: string
  partitions: readonly { index: number; offset: number; leaderEpoch?: number; metadata?: string | null }[]
}

/** Kafka Streams' choice for exactly-once. */
const DEFAULT_TIMEOUT_MS = 10_000

type Outcome = { errorCode: number } | { topics: { partitions: { errorCode: number }[] }[] }

function errorCodeOf(outcome: Outcome): number {
  if ('errorCode' in outcome) return outcome.errorCode
  const codes = outcome.topics.flatMap(({ partitions }) => partitions.map(({ errorCode }) => errorCode))
  return codes.find((code) => code !== Code.None && code !== Code.OperationNotAttempted) ?? Code.None
}

/**
 * Writes in Kafka transactions. Append to `sender`, which opens one, and then `commit`; append nothing until that has
 * resolved. After any error, close the writer and open another under the same id, which aborts what this one left.
 */
export class TransactionalWriter {
  readonly sender: Sender
  /** A request went unanswered. A broker may still act on it, and end a later transaction of this writer with it. */
  mayHaveStrayRequest = false
  readonly #cluster: Cluster
  readonly #channel: Channel
  readonly #transaction: ProducerIdentity & { transactionalId: string }
  readonly #enrolled = new Set<PartitionQueue>()
  /** For a cumulative writer: all that it has written to, and the connection over which that was last known to be whole. */
  readonly #written: Set<PartitionQueue> | undefined
  #trusted: Connection | undefined
  #isOpen = false

  /** Fences every earlier writer of this id, and settles the transaction that it left open. */
  static async open(cluster: Cluster, options: TransactionOptions, signal?: AbortSignal): Promise<TransactionalWriter> {
    const writer = new TransactionalWriter(cluster, options)
    const request = {
      transactionalId: options.transactionalId,
      transactionTimeoutMs: options.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    }
    try {
      const { producerId, producerEpoch } = await writer.#ask(InitProducerId, request, { signal })
      Object.assign(writer.#transaction, { producerId, producerEpoch })
      return writer
    } catch (error) {
      await writer.close()
      throw error
    }
  }

  private constructor(cluster: Cluster, { transactionalId, compression, isCumulative }: TransactionOptions) {
    this.#cluster = cluster
    this.#written = isCumulative ? new Set() : undefined
    this.#transaction = { transactionalId, producerId: -1, producerEpoch: -1 }
    const transaction = {
      transactionalId,
      identity: this.#transaction,
      enrolled: this.#enrolled,
      enrol: (queues: PartitionQueue[]) => this.#enrol(queues),
    }
    this.sender = new Sender(cluster, { compression, transaction })
    this.#channel = cluster.openChannel()
  }

  /** Makes what was appended, and the offsets, visible together. */
  async commit(...offsets: TransactionOffsets[]): Promise<void> {
    await this.sender.flush()
    for (const { topic, partitions, ...member } of offsets) {
      if (partitions.length === 0) continue
      this.#isOpen = true
      await this.#ask(AddOffsetsToTxn, { ...this.#transaction, groupId: member.groupId })
      const request = { ...this.#transaction, ...member, topics: [{ name: topic, partitions }] }
      await this.#ask(TxnOffsetCommit, request, { groupId: member.groupId })
    }
    await this.#end(true)
  }

  /** Undoes what was appended. The writer can then go on. */
  async abort(signal?: AbortSignal): Promise<void> {
    await this.sender.flush(signal)
    await this.#end(false, signal)
  }

  /** Aborts an open transaction if the coordinator answers at once. If not, its time-out will. */
  async close(): Promise<void> {
    this.sender.close()
    await this.#end(false, AbortSignal.timeout(2000)).catch(() => {})
    this.#channel.close()
  }

  async #end(committed: boolean, signal?: AbortSignal): Promise<void> {
    if (this.#isOpen) await this.#ask(EndTxn, { ...this.#transaction, committed }, { signal })
    this.#isOpen = false
    this.#enrolled.clear()
  }

  async #enrol(queues: PartitionQueue[]): Promise<void> {
    const topics = [...groupBy(queues, ({ topic }) => topic)].map(([name, own]) => ({
      name,
      partitions: own.map(({ partition }) => partition),
    }))
    this.#isOpen = true
    await this.#ask(AddPartitionsToTxn, { ...this.#transaction, topics })
    for (const queue of queues) {
      this.#enrolled.add(queue)
      this.#written?.add(queue)
    }
  }

  /** A broker that comes back on a backup of its folder may still know this writer, but not all that it acknowledged. */
  async #checkWritten(connection: Connection): Promise<void> {
    if (!this.#written || connection === this.#trusted) return
    for (const [topic, own] of groupBy(this.#written, ({ topic }) => topic)) {
      const partitions = own.map(({ partition }) => partition)
      const ends = await listOffsets(this.#cluster, topic, partitions, 'end')
      if (own.every(({ partition, acknowledgedEnd }) => (ends.get(partition) ?? 0) >= acknowledgedEnd)) continue
      throw kafkaError(Code.OutOfOrderSequenceNumber, `write to "${topic}"`, 'It has lost records that it had taken')
    }
    this.#trusted = connection
  }

  /** Asks the transaction's coordinator, or the group's. */
  #ask<Req extends Shape, Res extends Shape>(
    api: Api<Req, Res>,
    request: Encodable<Req>,
    { groupId, signal }: { groupId?: string; signal?: AbortSignal } = {},
  ): Promise<Decoded<Res>> {
    const { transactionalId } = this.#transaction
    return this.#cluster.askCoordinator(
      groupId === undefined ? CoordinatorType.Transaction : CoordinatorType.Group,
      groupId ?? transactionalId,
      async (coordinator) => {
        if (groupId === undefined && this.#written) await this.#checkWritten(await this.#channel.connect(coordinator))
        const response = await this.#channel.request(coordinator, api, request).catch((error) => {
          this.mayHaveStrayRequest = true
          throw error
        })
        const code = errorCodeOf(response as Outcome)
        if (code !== Code.None) throw kafkaError(code, `go on with the transaction of "${transactionalId}"`)
        return response
      },
      signal,
    )
  }
}
