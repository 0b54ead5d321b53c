import { KeyfoldError } from '../../base/errors.js'
import { type Cluster, partitionsOf } from '../../client/cluster.js'
import { GroupMember } from '../../client/groups/member.js'
import type { PartitionCallbacks } from '../../client/groups/ownership.js'
import { listOffsets, type Offsets } from '../../client/offsets.js'
import type { Position } from '../../client/read/position.js'
import type { PartitionQueue } from '../../client/write/partition-queue.js'
import { TransactionalWriter } from '../../client/write/transactions.js'
import { PARTITION_HASHES } from '../../keys/partitioners.js'
import { isSameTopology, lookUp, type ProjectionJob, type Topology } from '../job.js'
import { FENCES_IN_FLIGHT, SESSION_TIMEOUT_MS } from '../limits.js'
import { encodeBookmark, type Sharing } from '../resume/bookmark.js'
import type { DeadLetter } from './processor.js'

export function joinGroup(cluster: Cluster, job: ProjectionJob, callbacks: PartitionCallbacks): GroupMember {
  const { group, from, instanceId, sessionTimeoutMs = SESSION_TIMEOUT_MS } = job
  const membership = { groupId: group, topic: from, groupInstanceId: instanceId, sessionTimeoutMs }
  return new GroupMember(cluster, { ...membership, ...callbacks })
}

/** An instance's hold on some source partitions. */
export interface OwnedPartitions {
  member: GroupMember
  /** The member's `lost`, as of the time when it was given the partitions. */
  lost: AbortSignal
  topology: Topology
  partitions: readonly number[]
}

/** The transactions for one set of owned partitions. After any error it must be closed. */
export class Output {
  readonly #cluster: Cluster
  readonly #job: ProjectionJob
  readonly #owned: OwnedPartitions
  readonly #writer: TransactionalWriter
  readonly #queues: PartitionQueue[]
  /** By destination partition: whether it has had a record. */
  readonly #isWritten: boolean[]

  /**
   * Each source partition has a transactional id, and an instance writes under that of its first. Taking a partition
   * fences its id, which at once aborts whatever the former owner left open.
   */
  static async open(
    cluster: Cluster,
    job: ProjectionJob,
    owned: OwnedPartitions,
    timeoutMs: number,
    signal: AbortSignal,
  ): Promise<Output> {
    const { compression } = job
    const fence = (partition: number): Promise<TransactionalWriter> =>
      TransactionalWriter.open(
        cluster,
        { transactionalId: `${job.group}-${partition}`, timeoutMs, compression, isCumulative: true },
        signal,
      )
    const [first, ...others] = owned.partitions
    for (let at = 0; at < others.length; at += FENCES_IN_FLIGHT) {
      await Promise.all(
        others.slice(at, at + FENCES_IN_FLIGHT).map(async (partition) => (await fence(partition)).close()),
      )
    }
    const ends = await listOffsets(cluster, job.to, partitionsOf(owned.topology.target), 'end', signal)
    return new Output(cluster, job, owned, await fence(first), [...ends.values()])
  }

  private constructor(
    cluster: Cluster,
    job: ProjectionJob,
    owned: OwnedPartitions,
    writer: TransactionalWriter,
    ends: number[],
  ) {
    this.#isWritten = ends.map((end) => end > 0)
    this.#cluster = cluster
    this.#job = job
    this.#owned = owned
    this.#writer = writer
    this.#queues = partitionsOf(owned.topology.target).map((partition) => writer.sender.queue(job.to, partition))
  }

  partitionOf(key: Buffer): number {
    return PARTITION_HASHES.java(key) % this.#queues.length
  }

  /** Like the other writes, it copies the bytes, and returns a promise when the caller should pause. */
  writeState(
    key: Buffer,
    value: Buffer | null,
    timestamp: number,
    partition = this.partitionOf(key),
  ): Promise<void> | undefined {
    this.#queues[partition].append(key, value, timestamp)
    this.#isWritten[partition] = true
    return this.#room()
  }

  writeLedger(key: Buffer, value: Buffer | null, timestamp: number): Promise<void> | undefined {
    this.#writer.sender.queue(this.#job.ledger, 0).append(key, value, timestamp)
    return this.#room()
  }

  async writeDeadLetters(letters: readonly DeadLetter[], timestamp: number): Promise<void> {
    const topic = this.#job.deadLetter
    if (topic === undefined || letters.length === 0) return
    await this.#cluster.topic(topic)
    for (const { key, value, headers } of letters) {
      this.#writer.sender.queue(topic, 0).append(key, value, timestamp, headers)
      await this.#room()
    }
  }

  /** The group refuses a member that it has replaced. A rebalance that leaves this one its place only delays it. */
  async commit(
    positions: ReadonlyMap<number, Position>,
    { since, ...run }: { layout: Sharing; ledgerId: string | undefined; since: Offsets; isOwing?: boolean },
  ): Promise<void> {
    const { member, lost, topology } = this.#owned
    const { source, target } = topology
    const facts = {
      kind: this.#job.logic.kind,
      ...run,
      sourceId: source.id,
      sourcePartitions: source.partitions.length,
      targetId: target.id,
      targetPartitions: target.partitions.length,
    }
    const isAnyWritten = this.#isWritten.includes(true)
    const partitions = [...positions].map(([index, position]) => {
      const isWritten = run.layout === 'single' ? isAnyWritten : this.#isWritten[index]
      const metadata = encodeBookmark({ ...facts, since: since.get(index) ?? 0, isWritten }, position)
      return { index, offset: position.offset, metadata }
    })
    await Promise.all([this.#writer.sender.flush(), this.#checkTopology()])
    const offsets = { groupId: this.#job.group, topic: this.#job.from, partitions }
    await member.throughRebalances((membership) => this.#writer.commit({ ...offsets, ...membership }), lost)
  }

  /** Aborts an open transaction. */
  close(): Promise<void> {
    return this.#writer.close()
  }

  /** A new partition of the source may have records that are older than those in this transaction. */
  async #checkTopology(): Promise<void> {
    const { topology, lost } = this.#owned
    if (isSameTopology(await lookUp(this.#cluster, this.#job, lost), topology)) return
    throw new KeyfoldError('PARTITIONS_ADDED', {
      message: `"${this.#job.from}" or "${this.#job.to}" has been given more partitions, or was created again.`,
      remedy: 'Run it again.',
    })
  }

  #room(): Promise<void> | undefined {
    const { sender } = this.#writer
    return sender.isBacklogged ? sender.drain() : undefined
  }
}
