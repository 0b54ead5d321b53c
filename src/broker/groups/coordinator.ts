import type { Marker } from '../../log/index.js'
import { Code } from '../../protocol/codes.js'
import { type Group, type Membership, newGroup, subscribedTopics } from './group.js'
import { checkGroupId, GroupRunner } from './group-runner.js'
import {
  EMPTY_GROUP_RETENTION_MS,
  MAX_GROUPS,
  MAX_OFFSET_METADATA_LENGTH,
  MAX_OFFSETS,
  MAX_TOTAL_METADATA_BYTES,
} from './limits.js'
import { checkCommit } from './membership.js'
import { OffsetTable } from './offset-table.js'
import { isGroupRecord, OFFSETS_TOPIC, type OffsetKey, offsetRecord, readOffsetRecord } from './records.js'
import { type CoordinatorServices, needsMarker, type Producer, StateLog, type StateRecord } from './state-log.js'

export interface TopicList<Partition> {
  name: string
  partitions: Partition[]
}

export type PartitionErrors = TopicList<{ index: number; errorCode: number }>[]

export interface CommitRequest extends Membership {
  groupId: string
  retentionTimeMs?: number
  topics: TopicList<{ index: number; offset: number; leaderEpoch: number; metadata: string | null }>[]
}

export interface FetchedOffset {
  index: number
  errorCode?: number
  offset?: number
  leaderEpoch?: number
  metadata?: string
}

export function partitionErrors<Partition extends { index: number }>(
  topics: readonly TopicList<Partition>[],
  errorCodeOf: (topic: string, partition: Partition) => number,
): PartitionErrors {
  return topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map((partition) => ({ index: partition.index, errorCode: errorCodeOf(name, partition) })),
  }))
}

/** Groups and their committed offsets. The offsets in memory are those on disk: a write shows once it is durable. */
export class GroupCoordinator {
  readonly members: GroupRunner
  readonly #offsets = new OffsetTable()
  readonly #log: StateLog
  readonly #services: CoordinatorServices
  /** The last write of each group that has one under way. */
  readonly #writing = new Map<string, Promise<number>>()

  constructor(services: CoordinatorServices, initialRebalanceDelayMs: number) {
    this.#services = services
    this.#log = new StateLog(OFFSETS_TOPIC, services)
    this.members = new GroupRunner(this.#log, services, initialRebalanceDelayMs)
  }

  async load(): Promise<void> {
    await this.#log.replay({
      record: (record, producerId) => {
        if (isGroupRecord(record)) this.members.restore(record)
        else this.#offsets.apply(...readOffsetRecord(record), producerId)
      },
      marker: (producerId, type) => this.#offsets.endTransaction(producerId, type),
    })
    // A crash may have come between the deletion of a topic and that of its offsets.
    await this.#deleteOffsetsWhere(({ topic }) => !this.#services.logs.topic(topic))
  }

  /** A group that only ever committed offsets is an empty one. */
  find(groupId: string): Group | undefined {
    return this.members.groups.get(groupId)?.group ?? (this.#offsets.hasGroup(groupId) ? newGroup(groupId) : undefined)
  }

  list(): Group[] {
    return this.#groupIds().flatMap((groupId) => this.find(groupId) ?? [])
  }

  /** With a `producer`, the offsets take effect if its transaction commits. */
  async commit(request: CommitRequest, producer?: Producer): Promise<PartitionErrors> {
    const { groupId, topics, retentionTimeMs = -1 } = request
    const refused = this.#checkCommitter(request, producer !== undefined)
    const committedMs = this.#services.clock.now()
    const expiresMs = retentionTimeMs < 0 ? -1 : committedMs + retentionTimeMs
    const room = {
      count: MAX_OFFSETS - this.#offsets.count,
      length: MAX_TOTAL_METADATA_BYTES - this.#offsets.metadataLength,
    }
    const records: StateRecord[] = []
    const errors = partitionErrors(topics, (topic, { index, offset, leaderEpoch, metadata: given }) => {
      const key = { groupId, topic, partition: index }
      const metadata = given ?? ''
      if (refused !== Code.None) return refused
      if (!this.#services.logs.partition(topic, index)) return Code.UnknownTopicOrPartition
      if (metadata.length > MAX_OFFSET_METADATA_LENGTH) return Code.OffsetMetadataTooLarge
      const replaced = this.#offsets.committed(key)
      const growth = metadata.length - (replaced?.metadata.length ?? 0)
      if ((!replaced && room.count-- <= 0) || (growth > 0 && growth > room.length)) return Code.InvalidCommitOffsetSize
      room.length -= growth
      records.push(offsetRecord(key, { offset, leaderEpoch, metadata, committedMs, expiresMs }))
      return Code.None
    })
    const failure = await this.#write(groupId, records, producer)
    return partitionErrors(errors, (_, { errorCode }) => errorCode || failure)
  }

  /** Null asks for every partition that has an offset. */
  async fetch(
    groupId: string,
    topics: TopicList<number>[] | null,
    requireStable: boolean,
  ): Promise<TopicList<FetchedOffset>[]> {
    // A partition's new owner must see what its last owner was allowed to commit, even if that is still being written.
    await this.#writing.get(groupId)
    // Each partition once, so that a short request can't ask for a huge response.
    const wanted = new Map<string, Set<number>>()
    for (const { name, partitions } of topics ?? this.#topicsOf(groupId, requireStable)) {
      const indexes = wanted.get(name) ?? new Set()
      for (const index of partitions) indexes.add(index)
      wanted.set(name, indexes)
    }
    return [...wanted].map(([name, indexes]) => ({
      name,
      partitions: [...indexes].map((index) => {
        const key = { groupId, topic: name, partition: index }
        if (requireStable && this.#offsets.isPending(key)) return { index, errorCode: Code.UnstableOffsetCommit }
        return { index, ...this.#offsets.committed(key) }
      }),
    }))
  }

  async deleteGroup(groupId: string): Promise<number> {
    await this.#writing.get(groupId)
    const group = this.find(groupId)
    if (!group) return checkGroupId(groupId) || Code.GroupIdNotFound
    if (group.state !== 'Empty') return Code.NonEmptyGroup
    return this.#write(groupId, [...tombstones(this.#offsets.keys(groupId)), this.members.forget(groupId)])
  }

  async deleteOffsets(
    groupId: string,
    topics: TopicList<{ index: number }>[],
  ): Promise<{ errorCode: number; topics?: PartitionErrors }> {
    const group = this.find(groupId)
    if (!group) return { errorCode: checkGroupId(groupId) || Code.GroupIdNotFound }
    const subscribed = subscribedTopics(group)
    if (!subscribed) return { errorCode: Code.NonEmptyGroup }
    const keys: OffsetKey[] = []
    const errors = partitionErrors(topics, (topic, { index }) => {
      if (!this.#services.logs.partition(topic, index)) return Code.UnknownTopicOrPartition
      if (subscribed.has(topic)) return Code.GroupSubscribedToTopic
      keys.push({ groupId, topic, partition: index })
      return Code.None
    })
    return { errorCode: await this.#write(groupId, tombstones(keys)), topics: errors }
  }

  /** Deletes the offsets that a deleted topic has left, if any. Resolves to false if that could not be written. */
  async forgetTopic(name: string): Promise<boolean> {
    await Promise.all(this.#writing.values())
    if (this.#services.logs.topic(name) || !this.#offsets.hasTopic(name)) return true
    return this.#deleteOffsetsWhere(({ topic }) => topic === name)
  }

  /** Settles the offsets of the producer's transaction, if it has any. */
  async endTransaction(marker: Marker): Promise<void> {
    if (!needsMarker(this.#log.partition, marker.producerId)) return
    await this.#log.writeMarker(marker, () => this.#offsets.endTransaction(marker.producerId, marker.type))
  }

  /** Drops the offsets and the empty groups whose time is up. */
  async expire(): Promise<void> {
    const nowMs = this.#services.clock.now()
    // A tombstone written behind a commit that is under way would delete that commit.
    const idle = this.#groupIds().filter((groupId) => !this.#writing.has(groupId))
    await Promise.all(
      idle.map((groupId) => {
        const running = this.members.groups.get(groupId)
        const records = tombstones(this.#offsets.expired(groupId, running, nowMs))
        const isAbandoned =
          running?.group.state === 'Empty' &&
          running.group.invited.size === 0 &&
          nowMs >= running.changedMs + EMPTY_GROUP_RETENTION_MS &&
          records.length === this.#offsets.keys(groupId).length
        return this.#write(groupId, isAbandoned ? [...records, this.members.forget(groupId)] : records)
      }),
    )
  }

  async close(): Promise<void> {
    await Promise.all([this.members.close(), ...this.#writing.values()])
  }

  async #deleteOffsetsWhere(matches: (key: OffsetKey) => boolean): Promise<boolean> {
    const writes = this.#offsets
      .groupIds()
      .map((id) => this.#write(id, tombstones(this.#offsets.keys(id).filter(matches))))
    return (await Promise.all(writes)).every((errorCode) => errorCode === Code.None)
  }

  #groupIds(): string[] {
    return [...new Set([...this.members.groups.keys(), ...this.#offsets.groupIds()])]
  }

  #checkCommitter(request: CommitRequest, inTransaction: boolean): number {
    const { groupId, generationId } = request
    const group = this.find(groupId)
    if (group) return checkCommit(group, request, inTransaction, performance.now())
    if (generationId >= 0) return Code.IllegalGeneration
    return checkGroupId(groupId) || (this.#offsets.groupCount >= MAX_GROUPS ? Code.InvalidCommitOffsetSize : Code.None)
  }

  #topicsOf(groupId: string, withPending: boolean): TopicList<number>[] {
    const keys = this.#offsets.keys(groupId).filter((key) => withPending || this.#offsets.committed(key))
    return keys.map(({ topic, partition }) => ({ name: topic, partitions: [partition] }))
  }

  /** Resolves to an error code. */
  async #write(groupId: string, records: StateRecord[], producer?: Producer): Promise<number> {
    if (records.length === 0) return Code.None
    const onDurable = (record: StateRecord): void => {
      if (!isGroupRecord(record)) this.#offsets.apply(...readOffsetRecord(record), producer?.producerId)
    }
    const writing = this.#log.write(records, { producer, onDurable }).then(
      () => Code.None,
      (err) => {
        this.#services.logger.error({ groupId, err }, "Could not save a group's offsets")
        return Code.CoordinatorNotAvailable
      },
    )
    this.#writing.set(groupId, writing)
    const errorCode = await writing
    if (this.#writing.get(groupId) === writing) this.#writing.delete(groupId)
    return errorCode
  }
}

function tombstones(keys: readonly OffsetKey[]): StateRecord[] {
  return keys.map((key) => offsetRecord(key, null))
}
