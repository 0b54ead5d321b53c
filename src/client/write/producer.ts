import { abortable } from '../../base/async.js'
import { KeyfoldError } from '../../base/errors.js'
import { checkOptions, kindOf, type Rules, rule } from '../../base/options.js'
import type { Codec } from '../../codecs/codec.js'
import { type Partitioner, type PartitionerName, resolvePartitioner } from '../../keys/partitioners.js'
import type { Compression } from '../../protocol/compression.js'
import type { RecordHeader } from '../../protocol/records.js'
import { type CloseOptions, closeDeadline, closedMidWrite } from '../closing.js'
import type { Cluster, TopicMetadata } from '../cluster.js'
import { readTopicConfig } from '../configs.js'
import { checkTopicName } from '../faults.js'
import { METADATA_MAX_AGE_MS, STICKY_BYTES } from '../limits.js'
import { codecsOf } from '../topic-codecs.js'
import { Backlog } from './backlog.js'
import type { OffsetFinder, PendingBatch } from './pending-batch.js'
import { Sender } from './sender.js'

export interface ProducerOptions<K, V, Input = never> {
  /** Defaults to `string()`. */
  key?: Codec<K>
  /** Defaults to `json()`. */
  value?: Codec<V, Input>
  /** Defaults to Java's. */
  partitioner?: PartitionerName | Partitioner
  /** Spread records without regard to their keys. Refused on a compacted topic. */
  ignoreKeys?: boolean
  compression?: Compression
}

const RULES: Rules<ProducerOptions<unknown, unknown>> = {
  key: rule.codec,
  value: rule.codec,
  partitioner: rule.any,
  ignoreKeys: rule.flag,
  compression: rule.any,
}

export type Headers = Record<string, string | Uint8Array | null>

export interface ProducerRecord<K, V> {
  topic: string
  key?: K | null
  /** Null is a tombstone. */
  value: V | null
  headers?: Headers
  /** Overrides the partitioner. */
  partition?: number
  /** Milliseconds since the epoch. Defaults to now. */
  timestamp?: number
}

/** Their values are checked as they are encoded. */
const RECORD_RULES: Rules<ProducerRecord<unknown, unknown>> = {
  topic: rule.any,
  key: rule.any,
  value: rule.any,
  headers: rule.any,
  partition: rule.any,
  timestamp: rule.any,
}

/** Where a record was written. */
export interface WriteResult {
  partition: number
  offset: number
}

/** Gives the result of one record after another of a batch. */
type ResultTeller = (find: OffsetFinder) => WriteResult | Promise<WriteResult>

interface Encoded {
  key: Buffer | null
  value: Buffer | null
  headers: RecordHeader[] | undefined
  partition: number | undefined
}

interface Route<K, V> {
  key: Codec<K>
  value: Codec<V>
  ready: Promise<TopicMetadata>
  /** What `ready` gave. */
  layout: TopicMetadata | undefined
  /** Sends that await `ready`. Later ones line up behind them, which keeps the order of the calls. */
  waiting: number
  /** By `performance.now()`. */
  usedAt: number
  stickyPartition: number
  stickyBytes: number
}

/** Sends records: idempotent, with `acks=all`, in the order of the calls. Concurrent sends are batched. */
export class Producer<K = string, V = unknown> implements AsyncDisposable {
  readonly #cluster: Cluster
  readonly #options: ProducerOptions<K, V>
  readonly #partitioner: Partitioner
  readonly #sender: Sender
  readonly #routes = new Map<string, Route<K, V>>()
  readonly #backlog = new Backlog()
  readonly #tellers = new WeakMap<PendingBatch, ResultTeller>()
  readonly #onClose: () => void

  /** @internal */
  constructor(cluster: Cluster, options: ProducerOptions<K, V>, onClose: () => void) {
    checkOptions('producer()', options, RULES)
    this.#cluster = cluster
    this.#options = options
    this.#partitioner = resolvePartitioner(options.partitioner)
    this.#sender = new Sender(cluster, { compression: options.compression })
    this.#onClose = onClose
  }

  /** Resolves when the record is durable. */
  send(record: ProducerRecord<K, V>): Promise<WriteResult> {
    // Not async: a waiting call would keep its record and buffers alive, and collecting those doubles the cost.
    try {
      if (typeof record !== 'object' || !record)
        throw invalidRecord('it is not an object', 'Give { topic, key, value }.')
      checkOptions('send()', record, RECORD_RULES)
      const { topic, timestamp = this.#cluster.clock.now() } = record
      if (!Number.isSafeInteger(timestamp) || timestamp < 0) {
        throw invalidRecord(`its timestamp is ${timestamp}`, 'Give whole milliseconds since the epoch.')
      }
      const route = this.#route(topic)
      if (!route.layout || route.waiting > 0) return this.#appendWhenReady(route, record, timestamp)
      return this.#append(route, route.layout, encode(route, record), timestamp)
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** Waits until every send so far has been answered. Throws the first failure since the last flush. */
  async flush(signal?: AbortSignal): Promise<void> {
    if (signal !== undefined) rule.signal("flush()'s signal", signal)
    await abortable(Promise.allSettled([...this.#routes.values()].map(({ ready }) => ready)), signal)
    await this.#sender.flush(signal, performance.now())
  }

  /** Delivers what was sent, then disconnects. A failure goes to the `send` that it belongs to. */
  async close(options?: CloseOptions): Promise<void> {
    const signal = closeDeadline(options)
    await this.flush(signal).catch(() => {})
    // And what was sent meanwhile.
    await this.#sender.flush(signal).catch(() => {})
    this.#sender.close(signal.aborted ? closedMidWrite('producer') : undefined)
    this.#onClose()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #appendWhenReady(route: Route<K, V>, record: ProducerRecord<K, V>, timestamp: number): Promise<WriteResult> {
    // Encoded before any wait where the codecs allow, so that the caller may go on to change the value.
    const early = route.key.prepareEncode || route.value.prepareEncode ? undefined : encode(route, record)
    const bytes = (early?.key?.length ?? 0) + (early?.value?.length ?? 0)
    this.#backlog.admit(bytes)
    route.waiting++
    try {
      route.layout = await route.ready
    } finally {
      route.waiting--
      this.#backlog.release(bytes)
    }
    return this.#append(route, route.layout, early ?? encode(route, record), timestamp)
  }

  #append(route: Route<K, V>, layout: TopicMetadata, record: Encoded, timestamp: number): Promise<WriteResult> {
    const { key, value, headers } = record
    const partition = this.#place(route, this.#cluster.recentTopic(layout, route.usedAt), record.partition, key, value)
    this.#sender.checkOpen()
    // From here on the sender counts the bytes.
    this.#backlog.admit(0)
    try {
      const batch = this.#sender.queue(layout.name, partition).append(key, value, timestamp, headers)
      if (batch.builder.count === 1) this.#tellers.set(batch, this.#teller(partition))
      return batch.written.then(this.#tellers.get(batch), this.#onFailure)
    } catch (error) {
      return this.#onFailure(error)
    }
  }

  /** A promise's callbacks run in the order of the sends, so one serves a batch, and a send keeps no closure alive. */
  #teller(partition: number): ResultTeller {
    let index = 0
    const resultAt = (offset: number): WriteResult => {
      this.#backlog.release(0)
      return { partition, offset }
    }
    return (find) => {
      const offset = find(index++)
      return typeof offset === 'number' ? resultAt(offset) : offset.then(resultAt, this.#onFailure)
    }
  }

  readonly #onFailure = (error: unknown): never => {
    this.#backlog.release(0)
    throw error
  }

  #route(topic: string): Route<K, V> {
    const route = this.#routes.get(topic) ?? this.#newRoute(topic)
    const now = performance.now()
    // Only sending renews the layout, so after a pause it may be of any age.
    if (now - route.usedAt > METADATA_MAX_AGE_MS) {
      route.ready = route.ready.then((layout) => this.#cluster.refreshTopic(topic).catch(() => layout))
      route.ready.catch(() => {})
      route.layout = undefined
    }
    route.usedAt = now
    return route
  }

  #newRoute(topic: string): Route<K, V> {
    checkTopicName(topic)
    const { key, value } = codecsOf(topic, this.#options)
    const ready = this.#prepare(topic, key, value)
    const route = {
      key,
      value,
      ready,
      layout: undefined,
      waiting: 0,
      usedAt: performance.now(),
      stickyPartition: 0,
      stickyBytes: STICKY_BYTES,
    }
    this.#routes.set(topic, route)
    ready.catch(() => this.#routes.delete(topic))
    return route
  }

  async #prepare(topic: string, key: Codec<K>, value: Codec<V>): Promise<TopicMetadata> {
    const layout = await this.#cluster.topic(topic)
    await Promise.all([key.prepareEncode?.(), value.prepareEncode?.()])
    if (this.#options.ignoreKeys && (await readTopicConfig(this.#cluster, topic)).compact) {
      throw new KeyfoldError('IGNORE_KEYS_ON_COMPACTED_TOPIC', {
        message: `ignoreKeys would scatter each key over the partitions of "${topic}", which is compacted.`,
        remedy: 'Leave ignoreKeys out.',
      })
    }
    return layout
  }

  #place(
    route: Route<K, V>,
    topic: TopicMetadata,
    chosen: number | undefined,
    key: Buffer | null,
    value: Buffer | null,
  ): number {
    const count = topic.partitions.length
    if (chosen !== undefined) {
      if (Number.isInteger(chosen) && chosen >= 0 && chosen < count) return chosen
      throw invalidRecord(`"${topic.name}" has no partition ${chosen}`, `Choose one from 0 to ${count - 1}.`)
    }
    if (key && !this.#options.ignoreKeys) return this.#partitioner(key, count)
    if (route.stickyBytes >= STICKY_BYTES || route.stickyPartition >= count) {
      const led = topic.partitions.filter(({ leaderId }) => leaderId >= 0)
      route.stickyPartition = led[Math.floor(Math.random() * led.length)]?.index ?? 0
      route.stickyBytes = 0
    }
    route.stickyBytes += (key?.length ?? 0) + (value?.length ?? 0) + 8
    return route.stickyPartition
  }
}

function encode<K, V>(route: Route<K, V>, { key, value, headers, partition }: ProducerRecord<K, V>): Encoded {
  if (value === undefined) throw invalidRecord('its value is undefined', 'Give a value, or null for a tombstone.')
  return {
    key: key === undefined || key === null ? null : route.key.encode(key),
    value: value === null ? null : route.value.encode(value),
    headers: headers === undefined ? undefined : encodeHeaders(headers),
    partition,
  }
}

export function encodeHeaders(headers: Headers): RecordHeader[] {
  if (kindOf(headers) !== 'an object') throw invalidRecord(`its headers are ${kindOf(headers)}`, 'Give an object.')
  return Object.entries(headers).map(encodeHeader)
}

function encodeHeader([name, value]: [string, unknown]): RecordHeader {
  if (value === null) return { name, value }
  if (typeof value === 'string' || value instanceof Uint8Array) return { name, value: Buffer.from(value) }
  throw invalidRecord(`its header "${name}" is ${kindOf(value)}`, 'Give a string, bytes or null.')
}

function invalidRecord(problem: string, remedy: string): KeyfoldError {
  return new KeyfoldError('INVALID_RECORD', { message: `The record can't be sent: ${problem}.`, remedy })
}
