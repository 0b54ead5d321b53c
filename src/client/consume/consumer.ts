import { sleep } from '../../base/async.js'
import { isKeyfoldError, KeyfoldError, problemOf } from '../../base/errors.js'
import type { RecordGroup } from '../../protocol/records.js'
import { type Cluster, partitionsOf, type TopicMetadata } from '../cluster.js'
import { closedError, isRetriable } from '../faults.js'
import { GroupMember } from '../groups/member.js'
import { fetchCommitted, type GroupOffset } from '../groups/offsets.js'
import { listOffsets } from '../offsets.js'
import { OffsetCommitter } from './committer.js'
import { Feeder } from './feeder.js'
import { COMMIT_INTERVAL_MS, CONCURRENCY, MAX_BUFFERED_BYTES } from './limits.js'
import { PartitionWork } from './partition-work.js'
import { fromCommit, positionOf } from './progress.js'
import { RecordRunner } from './record-runner.js'
import { Scheduler } from './scheduler.js'
import type { ConsumeOptions, Consumer } from './types.js'

/** `isNew`: the group has handled nothing of the partition. */
type Start = GroupOffset & { isNew?: boolean }

/** Joins the group's partitions to the feeder, the scheduler and the committer. */
export class GroupConsumer<K, V> implements Consumer {
  readonly done: Promise<void>
  readonly joined: Promise<void>
  readonly #cluster: Cluster
  readonly #topic: TopicMetadata
  readonly #options: ConsumeOptions<K, V>
  readonly #member: GroupMember
  readonly #scheduler: Scheduler
  readonly #feeder: Feeder
  readonly #committer: OffsetCommitter
  /** Those that may be committed. */
  readonly #works = new Map<number, PartitionWork>()
  readonly #spares: RecordGroup[] = []
  readonly #closing = new AbortController()
  #failure: { error: unknown } | undefined
  #closed: Promise<void> | undefined

  constructor(cluster: Cluster, topic: TopicMetadata, options: ConsumeOptions<K, V>, onEnd: () => unknown) {
    this.#cluster = cluster
    this.#topic = topic
    this.#options = options
    const runner = new RecordRunner<unknown, unknown>(topic.name, options, cluster.logger)
    this.#member = new GroupMember(cluster, {
      groupId: options.group,
      topic: topic.name,
      groupInstanceId: options.instanceId,
      sessionTimeoutMs: options.sessionTimeoutMs,
      heartbeatIntervalMs: options.heartbeatIntervalMs,
      onAssigned: (partitions, signal) => this.#takeUp(partitions, signal),
      onRevoked: (partitions, signal) => this.#handOver(partitions, signal),
      onLost: (partitions) => this.#drop(partitions),
    })
    this.#committer = new OffsetCommitter(this.#member, this.#works)
    this.#scheduler = new Scheduler({
      concurrency: options.concurrency ?? CONCURRENCY,
      maxBufferedBytes: options.maxBufferedBytes ?? MAX_BUFFERED_BYTES,
      runner,
      lease: this.#member,
      onError: (error) => this.#fail(error),
      onBackedUp: (work, isBackedUp) => this.#feeder.setPaused(work, isBackedUp),
    })
    this.#feeder = new Feeder({ cluster, topic, works: this.#works, scheduler: this.#scheduler, runner, options })
    this.joined = this.#member.joined
    this.done = this.#live().finally(onEnd)
  }

  get partitions(): number[] {
    return this.#member.partitions
  }

  /** Rejects only for a fault in closing itself, such as a last commit that failed. `done` has the earlier ones. */
  close(): Promise<void> {
    const hadEnded = this.#closing.signal.aborted
    this.#closed ??= hadEnded ? this.done.catch(() => {}) : this.done
    this.#stop()
    return this.#closed
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #live(): Promise<void> {
    const { signal } = this.#closing
    const stop = (): void => this.#stop()
    this.#options.signal?.addEventListener('abort', stop)
    const loops = [this.#feeder.run(signal), this.#keepCommitting(signal)].map((loop) =>
      loop.catch((error) => signal.aborted || this.#fail(error)),
    )
    await this.#member.done.catch((error) => this.#fail(error))
    this.#stop()
    await Promise.all(loops)
    this.#options.signal?.removeEventListener('abort', stop)
    if (this.#failure) throw this.#failure.error
  }

  #stop(): void {
    const reason = closedError('consumer')
    this.#closing.abort(reason)
    for (const work of this.#works.values()) work.stop(reason)
    void this.#member.close()
  }

  #fail(error: unknown): void {
    if (!this.#failure && !this.#cluster.closed.aborted) {
      this.#failure = { error }
      this.#cluster.logger.error({ group: this.#options.group, problem: problemOf(error) }, 'the consumer is stopping')
    }
    this.#stop()
  }

  async #keepCommitting(signal: AbortSignal): Promise<never> {
    while (true) {
      await sleep(COMMIT_INTERVAL_MS, signal)
      const { lost } = this.#member
      await this.#committer.commit().catch((error) => {
        if (!lost.aborted && !isRetriable(error)) throw error
        this.#cluster.logger.warn({ group: this.#options.group, problem: problemOf(error) }, 'could not commit')
      })
    }
  }

  async #takeUp(partitions: number[], signal: AbortSignal): Promise<void> {
    let starts: Map<number, Start> | undefined
    while (!starts) {
      starts = await this.#startsOf(partitions, signal).catch((error) => {
        if (!isRetriable(error)) throw error
        this.#cluster.logger.warn({ group: this.#options.group, problem: problemOf(error) }, 'waiting to resume')
        return undefined
      })
    }
    signal.throwIfAborted()
    for (const [partition, { isNew, ...start }] of starts) {
      const { name, id } = this.#topic
      const work = new PartitionWork(name, partition, fromCommit(start), positionOf(start, id), this.#spares)
      this.#works.set(partition, work)
      this.#feeder.add(work, isNew)
    }
  }

  async #startsOf(partitions: number[], signal: AbortSignal): Promise<Map<number, Start>> {
    const cluster = this.#cluster
    const all = partitionsOf(await cluster.topic(this.#topic.name, signal))
    let committed: Map<number, GroupOffset> = await fetchCommitted(cluster, this.#options.group, this.#topic.name, {
      partitions: [...new Set([...all, ...partitions])],
      signal,
    })
    const isNewGroup = committed.size === 0
    const { id } = this.#topic
    // A commit can land just after its topic was deleted and created again. Its offset would skip the new one's records.
    committed = new Map([...committed].filter(([, commit]) => positionOf(commit, id).topicId === id))
    if (isNewGroup && this.#options.from === 'end') {
      // For all partitions, and only once: what is written after this, to a new partition too, is then never skipped.
      const ends = await listOffsets(cluster, this.#topic.name, all, 'stable', signal)
      committed = new Map([...ends].map(([partition, offset]) => [partition, { offset }]))
      await this.#member.commit(committed)
    }
    const unread = partitions.filter((partition) => !committed.has(partition))
    const logStarts = await listOffsets(cluster, this.#topic.name, unread, 'start', signal)
    return new Map(partitions.map((at) => [at, committed.get(at) ?? { offset: logStarts.get(at) ?? 0, isNew: true }]))
  }

  async #handOver(partitions: number[], lost: AbortSignal): Promise<void> {
    await this.#drain(partitions)
    try {
      const isTopicGone = isKeyfoldError(this.#failure?.error, 'TOPIC_NOT_FOUND', 'TOPIC_RECREATED')
      if (!isTopicGone) await this.#committer.commit()
    } catch (error) {
      // In a rebalance the next owner repeats some records. On closing, the caller is there to be told.
      if (this.#closing.signal.aborted || !(lost.aborted || isRetriable(error))) this.#fail(error)
    }
    for (const partition of partitions) this.#works.delete(partition)
  }

  async #drop(partitions: number[]): Promise<void> {
    const drained = this.#drain(partitions)
    for (const partition of partitions) this.#works.delete(partition)
    await drained
  }

  async #drain(partitions: number[]): Promise<void> {
    const works = partitions.flatMap((partition) => this.#works.get(partition) ?? [])
    const reason = new KeyfoldError('PARTITION_REVOKED', {
      message: 'The partition is going to another instance.',
      remedy: 'Finish the record, or throw to leave it to that instance.',
    })
    for (const { partition } of works) this.#feeder.remove(partition)
    await Promise.all(works.map((work) => this.#scheduler.drain(work, reason)))
  }
}
