import type { ResponseOf } from '../../protocol/api.js'
import { Fetch, Isolation, OffsetForLeaderEpoch } from '../../protocol/messages/data.js'
import { NO_UUID } from '../../protocol/schema.js'
import { type BrokerNode, type Cluster, type TopicMetadata, termOf } from '../cluster.js'
import { check } from '../faults.js'
import type { Channel } from '../net/channel.js'
import type { Assignment } from './assignment.js'
import { Fetched, type PartitionAnswer, Workspace } from './fetched.js'

/** Later ones go by the topic's id. A broker offers them even if an old inter-broker protocol gives topics none. */
const LAST_FETCH_VERSION_BY_NAME = 12

/** What a look at a single record asks for. A batch that is larger comes whole if it is the answer's first. */
const PEEK_BYTES = 64 * 1024

interface Wanted {
  partition: number
  offset: number
}

interface FetchLimits {
  maxBytes: number
  partitionBytes: number
  maxWaitMs: number
  allocate?: (size: number) => Buffer
}

/** A reader's way to one broker, for the partitions that it leads in one view of a topic. */
export class LeaderLink {
  readonly cluster: Cluster
  readonly topic: TopicMetadata
  readonly leader: BrokerNode
  readonly #channel: Channel
  readonly #uncommitted: boolean

  constructor(cluster: Cluster, channel: Channel, topic: TopicMetadata, leader: BrokerNode, uncommitted: boolean) {
    this.cluster = cluster
    this.#channel = channel
    this.topic = topic
    this.leader = leader
    this.#uncommitted = uncommitted
  }

  epochOf(partition: number): number {
    return this.topic.partitions[partition].leaderEpoch
  }

  termOf(partition: number): number {
    return termOf(this.topic.partitions[partition])
  }

  /** Whether the broker can say where a leader epoch ended. */
  async hasEpochs(): Promise<boolean> {
    const connection = await this.#channel.connect(this.leader)
    return connection.supports(OffsetForLeaderEpoch) && this.epochOf(0) >= 0
  }

  /** After a change of leader: those for which this one lacks records that were read from the old (KIP-320). */
  async findTruncated(moved: readonly Assignment[]): Promise<Assignment[]> {
    const claims = moved.filter(({ countsOn }) => countsOn.term >= 0)
    if (claims.length === 0 || !(await this.hasEpochs())) return []
    const { name } = this.topic
    const partitions = claims.map(({ partition, countsOn }) => ({
      index: partition,
      currentLeaderEpoch: this.epochOf(partition),
      leaderEpoch: countsOn.term,
    }))
    const { topics } = await this.#channel.request(this.leader, OffsetForLeaderEpoch, {
      topics: [{ name, partitions }],
    })
    const answers = new Map(topics[0]?.partitions.map((answer) => [answer.index, answer]))
    return claims.filter(
      (claim) => check(answers.get(claim.partition), `check the log of "${name}"`).endOffset < claim.countsOn.offset,
    )
  }

  /** The offset up to which this reader may read. */
  endOf({ highWatermark, lastStableOffset }: Pick<PartitionAnswer, 'highWatermark' | 'lastStableOffset'>): number {
    return this.#uncommitted ? highWatermark : lastStableOffset
  }

  async fetch(wanted: readonly Wanted[], limits: FetchLimits): Promise<ResponseOf<typeof Fetch>> {
    const { name, id } = this.topic
    const { maxBytes, maxWaitMs, allocate } = limits
    const partitions = wanted.map(({ partition, offset }) => ({
      index: partition,
      currentLeaderEpoch: this.epochOf(partition),
      fetchOffset: offset,
      maxBytes: limits.partitionBytes,
    }))
    const isolationLevel = this.#uncommitted ? Isolation.ReadUncommitted : Isolation.ReadCommitted
    const request = { maxWaitMs, minBytes: 1, maxBytes, isolationLevel, topics: [{ name, topicId: id, partitions }] }
    const options = { allocate, maxVersion: id === NO_UUID ? LAST_FETCH_VERSION_BY_NAME : undefined }
    return check(await this.#channel.request(this.leader, Fetch, request, options), `read "${name}"`)
  }

  /** A few batches from each offset on, apart from the reading. A partition that the broker passes over is left out. */
  async peek(wanted: readonly Wanted[], partitionBytes = PEEK_BYTES): Promise<Fetched[]> {
    const { topics } = await this.fetch(wanted, { maxBytes: this.cluster.fetchBytes, partitionBytes, maxWaitMs: 0 })
    const offsets = new Map(wanted.map(({ partition, offset }) => [partition, offset]))
    const workspace = new Workspace()
    return (topics[0]?.partitions ?? []).map((answer) => {
      const context = { topic: this.topic.name, from: offsets.get(answer.index) ?? 0, term: this.termOf(answer.index) }
      return new Fetched(check(answer, `read "${this.topic.name}"`), { ...context, batchEpoch: -1 }, workspace)
    })
  }
}
