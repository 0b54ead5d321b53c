import type { Address } from '../base/address.js'
import { abortable, sharedController, sleep } from '../base/async.js'
import { type Clock, systemClock } from '../base/clock.js'
import { isKeyfoldError, KeyfoldError, problemOf } from '../base/errors.js'
import { groupBy } from '../base/group-by.js'
import { type Logger, silentLogger } from '../base/logger.js'
import type { Api, ResponseOf } from '../protocol/api.js'
import { Code } from '../protocol/codes.js'
import { FindCoordinator, Metadata } from '../protocol/messages/cluster.js'
import { type Decoded, type Encodable, NO_UUID, type Shape } from '../protocol/schema.js'
import {
  backoffMs,
  check,
  checkTopicName,
  closedError,
  hasKafkaCode,
  isRetriable,
  kafkaError,
  partitionGone,
  topicNotFound,
} from './faults.js'
import {
  FETCH_BYTES,
  LINK_BYTES_PER_MS,
  MAX_COORDINATORS,
  MAX_FETCH_BYTES,
  METADATA_MAX_AGE_MS,
  RETRY_FOR_MS,
} from './limits.js'
import { Channel } from './net/channel.js'
import type { Connection } from './net/connection.js'
import type { ConnectionOptions } from './net/options.js'

interface ClusterOptions extends ConnectionOptions {
  seeds: Address[]
  clock?: Clock
  logger?: Logger
  retryForMs?: number
  /** For readers that name none. */
  fetchBytes?: number
  /** Of an embedded broker: why its last write failed, if for lack of space. */
  fullDiskError?: () => Error | undefined
}

export interface BrokerNode extends Address {
  nodeId: number
}

export interface PortableCluster {
  options: ClusterOptions
  brokers: BrokerNode[]
}

export type PartitionMetadata = ResponseOf<typeof Metadata>['topics'][number]['partitions'][number]

/** Tells one leader's log from another's. Where the cluster has no leader epochs, the broker's id stands in. */
export function termOf({ leaderEpoch, leaderId }: PartitionMetadata): number {
  return leaderEpoch >= 0 ? leaderEpoch : leaderId
}

export interface TopicMetadata {
  name: string
  id: string
  /** By index. */
  partitions: PartitionMetadata[]
  /** When it was asked for, by `performance.now()`. */
  askedAt: number
}

export const partitionsOf = (topic: TopicMetadata): number[] => topic.partitions.map(({ index }) => index)

/** A broker that has just started, or not yet heard of a new topic, calls it unknown for a moment. */
const UNKNOWN_TOPIC_ATTEMPTS = 5

/** A broker that is cut off from the controller keeps giving old answers, so a fault that lasts is taken to another. */
const FAILURES_PER_BROKER = 2

/** The brokers of one cluster, what they hold, and the way to each of them. */
export class Cluster {
  readonly clock: Clock
  readonly logger: Logger
  readonly retryForMs: number
  /** For requests that a broker answers at once. */
  readonly channel: Channel
  brokers: BrokerNode[] = []
  clusterId = ''
  controllerId = -1
  readonly #options: ClusterOptions
  readonly #channels = new Set<Channel>()
  readonly #topics = new Map<string, TopicMetadata>()
  readonly #coordinators = new Map<string, BrokerNode>()
  readonly #closing = sharedController()
  #lastReached: Address | undefined
  /** The shortest seen. */
  #roundTripMs: number | undefined

  /** Fails at once, without retries, if no seed answers. */
  static async connect(options: ClusterOptions, signal?: AbortSignal): Promise<Cluster> {
    const cluster = new Cluster(options)
    try {
      await abortable(cluster.metadata([]), signal)
      return cluster
    } catch (error) {
      cluster.close()
      throw error
    }
  }

  /** For another thread, which is told the brokers and so need not ask for them. */
  static ofPortable({ options, brokers }: PortableCluster): Cluster {
    return Object.assign(new Cluster(options), { brokers })
  }

  private constructor(options: ClusterOptions) {
    this.#options = options
    this.clock = options.clock ?? systemClock
    this.logger = options.logger ?? silentLogger
    this.retryForMs = options.retryForMs ?? RETRY_FOR_MS
    this.channel = this.openChannel()
  }

  /** A reader has one fetch under way per broker, so on a slow link that one has to be larger. */
  get fetchBytes(): number {
    const perRoundTrip = Math.round((this.#roundTripMs ?? 0) * LINK_BYTES_PER_MS)
    return this.#options.fetchBytes ?? Math.min(Math.max(FETCH_BYTES, perRoundTrip), MAX_FETCH_BYTES)
  }

  /** Aborts when the cluster is closed. */
  get closed(): AbortSignal {
    return this.#closing.signal
  }

  /** How another thread can reach this cluster, unless that takes what only this one has, such as an embedded broker. */
  get portable(): PortableCluster | undefined {
    const { seeds, clientId, tls, sasl, retryForMs, via, dial } = this.#options
    if (dial || this.clock !== systemClock || sasl?.mechanism === 'OAUTHBEARER') return undefined
    const { fetchBytes, brokers } = this
    return { options: { seeds, clientId, tls, sasl, retryForMs, fetchBytes, via }, brokers }
  }

  /** Connections of the caller's own. They close with the cluster at the latest. */
  openChannel(): Channel {
    this.closed.throwIfAborted()
    const channel = new Channel(this.#options, () => this.#channels.delete(channel))
    this.#channels.add(channel)
    return channel
  }

  /** Repeats `attempt`, with pauses, while it fails in a way that may pass. It is told how often it has failed. */
  async retry<T>(attempt: (failures: number) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const deadline = performance.now() + this.retryForMs
    for (let failures = 0; ; failures++) {
      try {
        signal?.throwIfAborted()
        return await abortable(attempt(failures), signal)
      } catch (error) {
        this.throwIfDiskIsFull(error)
        if (!isRetriable(error) || performance.now() > deadline) throw error
        this.logger.debug({ problem: problemOf(error) }, 'retrying')
        await this.backOff(failures)
        if (hasKafkaCode(error, Code.NotController)) await this.#turnToController()
      }
    }
  }

  /** On a cluster another broker may take over. An embedded one has no other, so waiting would only hide the cause. */
  throwIfDiskIsFull(fault: unknown): void {
    const error = this.#options.fullDiskError?.()
    if (error && hasKafkaCode(fault, Code.KafkaStorageError, Code.CoordinatorNotAvailable)) throw error
  }

  /** The pause before another attempt, given how many had failed before the last. */
  async backOff(failures: number, signal: AbortSignal = this.closed): Promise<void> {
    await sleep(backoffMs(failures), signal)
    const { brokers } = this
    if (failures < FAILURES_PER_BROKER || brokers.length < 2) return
    const last = this.#lastReached
    const at = brokers.findIndex(({ host, port }) => host === last?.host && port === last.port)
    this.#lastReached = brokers[(at + 1) % brokers.length]
  }

  /** Under ZooKeeper only the controller changes topics. Under KRaft any broker passes the request on. */
  async #turnToController(): Promise<void> {
    // If the brokers are away, the next attempt will say so.
    await this.metadata([]).catch(() => {})
    this.#lastReached = this.brokers.find(({ nodeId }) => nodeId === this.controllerId)
  }

  /** One attempt, on whichever broker can be reached. */
  async request<Req extends Shape, Res extends Shape>(api: Api<Req, Res>, body: Encodable<Req>): Promise<Decoded<Res>> {
    const connection = await this.anyConnection()
    const askedAt = performance.now()
    const response = await connection.request(api, body).catch((error) => {
      this.#lastReached = undefined
      throw error
    })
    this.#roundTripMs = Math.min(this.#roundTripMs ?? Number.POSITIVE_INFINITY, performance.now() - askedAt)
    return response
  }

  async anyConnection(): Promise<Connection> {
    const known = this.#lastReached && (await this.channel.connect(this.#lastReached).catch(() => undefined))
    if (known) return known
    // All at once, so that a host that drops packets delays nothing.
    const attempts = [...this.brokers, ...this.#options.seeds].map(async (address) => ({
      address,
      connection: await this.channel.connect(address),
    }))
    const first = await Promise.any(attempts).catch(({ errors }: AggregateError) => {
      throw errors.find((error) => !isKeyfoldError(error, 'BROKER_UNREACHABLE')) ?? noBrokerReached(errors)
    })
    this.#lastReached = first.address
    return first.connection
  }

  /** One attempt. Null asks for all topics. It never creates one. */
  async metadata(names: string[] | null): Promise<ResponseOf<typeof Metadata>> {
    const topics = names?.map((name) => ({ name })) ?? null
    const response = await this.request(Metadata, { topics, allowAutoTopicCreation: false })
    if (response.brokers.length > 0) this.brokers = response.brokers
    this.clusterId = response.clusterId ?? ''
    this.controllerId = response.controllerId
    return response
  }

  /** One attempt at the topic's present layout. */
  async refreshTopic(name: string): Promise<TopicMetadata> {
    checkTopicName(name)
    const askedAt = performance.now()
    for (let attempt = 1; ; attempt++) {
      const [found] = (await this.metadata([name])).topics
      if (found?.errorCode !== Code.UnknownTopicOrPartition) {
        const { topicId, partitions } = check(found, `look up the topic "${name}"`)
        const topic = { name, id: topicId, partitions: partitions.sort((a, b) => a.index - b.index), askedAt }
        const known = this.#topics.get(name)
        // Brokers learn of changes one by one. A topic never loses partitions, so this one is behind.
        if (known?.id === topic.id && topicId !== NO_UUID && (this.brokers.length > 1 || askedAt < known.askedAt))
          topic.partitions.push(...known.partitions.slice(partitions.length))
        // Or else, the topic was recreated without an id, or a lone broker's folder was put back. Only time tells.
        if (known?.id === topic.id && partitions.length < known.partitions.length && attempt < UNKNOWN_TOPIC_ATTEMPTS) {
          await this.backOff(attempt)
          continue
        }
        this.#topics.set(name, topic)
        return topic
      }
      this.#topics.delete(name)
      if (attempt === UNKNOWN_TOPIC_ATTEMPTS || this.#options.dial) throw topicNotFound(name)
      await this.backOff(attempt)
    }
  }

  /** The topic's present layout, with retries. */
  topic(name: string, signal?: AbortSignal): Promise<TopicMetadata> {
    return this.retry(() => this.refreshTopic(name), signal)
  }

  /** The layout as last seen. */
  knownTopic(name: string): TopicMetadata | undefined {
    return this.#topics.get(name)
  }

  /** The latest layout of a topic that was looked up before, without waiting. An old one is renewed for next time. */
  recentTopic(earlier: TopicMetadata, now: number = performance.now()): TopicMetadata {
    const topic = this.#topics.get(earlier.name) ?? earlier
    if (now - topic.askedAt > METADATA_MAX_AGE_MS) {
      topic.askedAt = now
      // If the brokers are away, the request that needs them will say so.
      this.refreshTopic(topic.name).catch(() => {})
    }
    return topic
  }

  /** Undefined while the partition has no leader. */
  leaderOf(topic: TopicMetadata | undefined, partition: number): BrokerNode | undefined {
    const leaderId = topic?.partitions[partition]?.leaderId
    return this.brokers.find(({ nodeId }) => nodeId === leaderId)
  }

  /** Calls `ask` once for each leader of `partitions`, and joins the answers. On a passing fault it starts over. */
  askLeaders<T>(
    name: string,
    partitions: readonly number[],
    ask: (leader: BrokerNode, partitions: PartitionMetadata[]) => Promise<T[]>,
    signal?: AbortSignal,
  ): Promise<T[]> {
    return this.retry(async (failures) => {
      const topic = (failures === 0 && this.knownTopic(name)) || (await this.refreshTopic(name))
      const byLeader = groupBy(partitions, (index) => {
        if (isGone(topic, index, failures)) throw partitionGone(name, index)
        const leader = this.leaderOf(topic, index)
        if (!leader) throw kafkaError(Code.LeaderNotAvailable, `reach partition ${index} of "${name}"`)
        return leader
      })
      const metadataOf = (index: number): PartitionMetadata => topic.partitions[index]
      return (await Promise.all([...byLeader].map(([leader, led]) => ask(leader, led.map(metadataOf))))).flat()
    }, signal)
  }

  /** One attempt. `keyType` is a `CoordinatorType`. */
  async coordinator(keyType: number, key: string, refresh = false): Promise<BrokerNode> {
    const name = `${keyType}:${key}`
    const known = this.#coordinators.get(name)
    if (known && !refresh) return known
    const found = check(await this.request(FindCoordinator, { key, keyType }), `find the coordinator of "${key}"`)
    if (this.#coordinators.size >= MAX_COORDINATORS) this.#coordinators.clear()
    this.#coordinators.set(name, found)
    return found
  }

  /** Calls `ask` with the coordinator, and on a passing fault looks it up and calls again. */
  askCoordinator<T>(
    keyType: number,
    key: string,
    ask: (broker: BrokerNode) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    return this.retry(async (failures) => ask(await this.coordinator(keyType, key, failures > 0)), signal)
  }

  close(): void {
    this.#closing.abort(closedError('connection'))
    for (const channel of this.#channels) channel.close()
  }
}

/** Whether a partition that was known is still missing after every broker has had time to hear of it. */
export function isGone(topic: TopicMetadata, partition: number, failures: number): boolean {
  return partition >= topic.partitions.length && failures >= UNKNOWN_TOPIC_ATTEMPTS
}

function noBrokerReached(errors: KeyfoldError[]): KeyfoldError {
  const [{ remedy, details, cause }] = errors
  const message = [...new Set(errors.map(problemOf))].join(' ')
  return new KeyfoldError('BROKER_UNREACHABLE', { message, remedy, details, cause })
}
