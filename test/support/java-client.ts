import { createInterface } from 'node:readline'
import { javaProgram, type Properties } from './java.js'
import { uniqueName } from './names.js'
import type { Child } from './process.js'

/** A string is written as UTF-8. */
type Bytes = string | Uint8Array | null

export interface RecordToSend {
  key: Bytes
  /** Null is a tombstone. */
  value: Bytes
  partition?: number
  timestamp?: number
  headers?: { key: string; value: Bytes }[]
}

export interface Position {
  partition: number
  offset: number
}

export interface ReadRecord<B = Buffer> extends Position {
  timestamp: number
  key: B | null
  value: B | null
  headers: { key: string; value: B | null }[]
}

export interface PartitionOffsets {
  partition: number
  leader: number
  start: number
  /** The last stable offset. */
  stable: number
  /** The high watermark. */
  end: number
}

export const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const

export interface ProducerOptions {
  compression?: (typeof CODECS)[number]
  /** Makes the producer transactional. */
  transactionalId?: string
  config?: Properties
}

export interface JavaProducer {
  /** Sends and flushes: one batch per partition, unless it passes `batch.size` (512 KiB here). */
  send(topic: string, records: RecordToSend[]): Promise<Position[]>
  begin(): Promise<void>
  /** Markers can trail the reply: wait on `offsets` for `stable` to reach `end`. */
  commit(): Promise<void>
  abort(): Promise<void>
  /** Closes at once, so that an open transaction stays open. */
  close(): Promise<void>
}

type Isolation = 'read_committed' | 'read_uncommitted'
type Reply = { id?: number; result?: unknown; error?: string }

const encode = (bytes: Bytes) => (bytes === null ? null : Buffer.from(bytes).toString('base64'))
const decode = (base64: string | null) => (base64 === null ? null : Buffer.from(base64, 'base64'))

/** Matches ScriptedClient's replies to their commands. */
class Jvm {
  readonly child: Child
  readonly #waiting = new Map<number | undefined, (reply: Reply) => void>()
  #lastId = 0

  constructor(child: Child) {
    this.child = child
    createInterface({ input: child.process.stdout }).on('line', (line) => {
      // Replies can be large, and nothing reads them a second time.
      child.stdout = ''
      const reply: Reply = JSON.parse(line)
      this.#waiting.get(reply.id)?.(reply)
    })
    child.exited.then(() => {
      for (const settle of this.#waiting.values()) settle({ error: `Ended: ${child.describe()}` })
    })
  }

  async call<T>(command: object): Promise<T> {
    if (!this.child.alive) throw new Error(`Ended: ${this.child.describe()}`)
    const id = ++this.#lastId
    this.child.process.stdin.write(`${JSON.stringify({ id, ...command })}\n`)
    const reply = await new Promise<Reply>((resolve) => this.#waiting.set(id, resolve))
    this.#waiting.delete(id)
    if (reply.error) throw new Error(reply.error)
    return reply.result as T
  }
}

/** Kafka's Java client in one JVM. Calls may overlap. A failure's message is Java's exception class and text. */
export class JavaClient implements AsyncDisposable {
  readonly #jvm: Jvm
  readonly #config: Properties

  constructor(jvm: Jvm, bootstrap: string, config: Properties) {
    this.#jvm = jvm
    this.#config = { 'bootstrap.servers': bootstrap, ...config }
  }

  /** A client of another cluster, or with other credentials, in the same JVM. */
  at(bootstrap: string, config: Properties = {}): JavaClient {
    return new JavaClient(this.#jvm, bootstrap, config)
  }

  #call<T = void>(op: string, fields: object, config: Properties = {}): Promise<T> {
    return this.#jvm.call({ op, ...fields, config: { ...this.#config, ...config } })
  }

  async producer({ compression = 'none', transactionalId, config }: ProducerOptions = {}): Promise<JavaProducer> {
    const producer = uniqueName('producer')
    const settings = {
      'compression.type': compression,
      // Only a flush ends a batch, so that a test decides where the boundaries are.
      'linger.ms': 60_000,
      'batch.size': 512 * 1024,
      ...(transactionalId && { 'transactional.id': transactionalId, 'transaction.timeout.ms': 600_000 }),
      ...config,
    }
    await this.#call('open', { producer }, settings)
    const wire = (record: RecordToSend) => ({
      ...record,
      key: encode(record.key),
      value: encode(record.value),
      headers: (record.headers ?? []).map(({ key, value }) => ({ key, value: encode(value) })),
    })
    return {
      send: (topic, records) => this.#call('send', { producer, topic, records: records.map(wire) }),
      begin: () => this.#call('begin', { producer }),
      commit: () => this.#call('commit', { producer }),
      abort: () => this.#call('abort', { producer }),
      close: () => this.#call('close', { producer }),
    }
  }

  /** One `send` by a new producer. */
  async produce(topic: string, records: RecordToSend[], options?: ProducerOptions): Promise<Position[]> {
    const producer = await this.producer(options)
    return producer.send(topic, records).finally(producer.close)
  }

  /** All records up to the end (when reading committed, the last stable offset), by partition and then offset. */
  async read(topic: string, { isolation = 'read_committed' }: { isolation?: Isolation } = {}): Promise<ReadRecord[]> {
    const config = {
      'isolation.level': isolation,
      'auto.offset.reset': 'earliest',
      'allow.auto.create.topics': false,
      'fetch.max.wait.ms': 20,
    }
    const records = await this.#call<ReadRecord<string>[]>('read', { topic }, config)
    return records
      .sort((a, b) => a.partition - b.partition)
      .map((record) => ({
        ...record,
        key: decode(record.key),
        value: decode(record.value),
        headers: record.headers.map(({ key, value }) => ({ key, value: decode(value) })),
      }))
  }

  /** Each live key's last committed value as text, for a topic that keeps each key in one partition. */
  async state(topic: string): Promise<Map<string, string>> {
    const state = new Map<string, string>()
    for (const { key, value } of await this.read(topic)) {
      if (key && value) state.set(key.toString(), value.toString())
      else if (key) state.delete(key.toString())
    }
    return state
  }

  /** Resolves once every partition has a leader that answers. */
  createTopic(
    topic: string,
    options: { partitions?: number; replicationFactor?: number; config?: Properties } = {},
  ): Promise<void> {
    const { partitions = 1, replicationFactor = 1, config = {} } = options
    return this.#call('createTopic', { topic, partitions, replicationFactor, topicConfig: config })
  }

  deleteTopic(topic: string): Promise<void> {
    return this.#call('deleteTopic', { topic })
  }

  /** Raises the partition count to `partitions`. */
  createPartitions(topic: string, partitions: number): Promise<void> {
    return this.#call('createPartitions', { topic, partitions })
  }

  alterConfig(topic: string, config: Properties): Promise<void> {
    return this.#call('alterConfig', { topic, topicConfig: config })
  }

  describeConfig(topic: string): Promise<Record<string, string | null>> {
    return this.#call('describeConfig', { topic })
  }

  deleteRecords(topic: string, partition: number, before: number): Promise<void> {
    return this.#call('deleteRecords', { topic, partition, before })
  }

  offsets(topic: string): Promise<PartitionOffsets[]> {
    return this.#call('offsets', { topic })
  }

  /** A group's committed offsets in one topic, by partition. */
  groupOffsets(group: string, topic: string): Promise<Record<number, number>> {
    return this.#call('groupOffsets', { group, topic })
  }

  /** Ends the JVM, with every client that `at` made. Open transactions stay open. */
  async close(): Promise<void> {
    await this.#jvm.child.stop('SIGKILL')
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}

/** `config` goes to every producer, consumer and admin client: TLS and SASL settings, for example. */
export async function startJavaClient(bootstrap: string, config: Properties = {}): Promise<JavaClient> {
  return new JavaClient(new Jvm((await javaProgram('ScriptedClient.java')).launch()), bootstrap, config)
}
