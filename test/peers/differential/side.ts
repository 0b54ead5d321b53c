import { ListOffsets } from '../../../src/protocol/messages/index.js'
import type { Properties } from '../../support/java.js'
import type { JavaClient, JavaProducer } from '../../support/java-client.js'
import { uniqueName } from '../../support/names.js'
import { linesOf, type RawClient, rawClient } from '../../support/raw-client.js'
import { waitFor } from '../../support/wait.js'
import { isTransactional, type Step, type Writer } from './history.js'

/** One topic of one partition on one broker, written and read by Kafka's Java client. */
export class Side implements AsyncDisposable {
  readonly #java: JavaClient
  readonly #raw: RawClient
  readonly #topic: string
  readonly #producers = new Map<Writer, JavaProducer>()
  readonly #inTransaction = new Set<Writer>()
  /** The offset that the next record should get. */
  end = 0

  constructor(java: JavaClient, raw: RawClient, topic: string) {
    this.#java = java
    this.#raw = raw
    this.#topic = topic
  }

  static async create(java: JavaClient, address: string, config: Properties): Promise<Side> {
    const topic = uniqueName('differential')
    await java.at(address).createTopic(topic, { config })
    return new Side(java.at(address), await rawClient(address), topic)
  }

  async apply(steps: Step[]): Promise<void> {
    for (const step of steps) {
      const producer = await this.#producer(step.writer)
      if ('end' in step) {
        await producer[step.end]()
        this.#inTransaction.delete(step.writer)
        this.end++
        // A marker can trail the reply, and the next batch would overtake it.
        await waitFor(async () => (await this.#highWatermark()) === this.end, { intervalMs: 2 })
        continue
      }
      if (isTransactional(step.writer) && !this.#inTransaction.has(step.writer)) {
        this.#inTransaction.add(step.writer)
        await producer.begin()
      }
      await producer.send(this.#topic, step.records)
      this.end += step.records.length
    }
  }

  alterConfig(config: Properties): Promise<void> {
    return this.#java.alterConfig(this.#topic, config)
  }

  deleteRecords(before: number): Promise<void> {
    return this.#java.deleteRecords(this.#topic, 0, before)
  }

  async waitUntilCleanedAway(offset: number): Promise<void> {
    const isGone = async () => {
      const { errorCode, records } = await this.#raw.fetch(this.#topic, offset)
      return errorCode === 0 && !linesOf(records).some((line) => line.startsWith(`${offset} `))
    }
    await waitFor(isGone, { what: `the cleaner to remove offset ${offset} of ${this.#topic}` })
  }

  /** All that consumers can see. */
  async view() {
    const read = async (isolation: 'read_committed' | 'read_uncommitted') =>
      (await this.#java.read(this.#topic, { isolation })).map(({ offset, timestamp, key, value, headers }) => ({
        offset,
        timestamp,
        key: String(key),
        value: value?.toString() ?? null,
        headers: headers.map((header) => [header.key, header.value?.toString() ?? null]),
      }))
    const [{ start, stable, end }] = await this.#java.offsets(this.#topic)
    return { start, stable, end, committed: await read('read_committed'), uncommitted: await read('read_uncommitted') }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#raw[Symbol.dispose]()
    for (const producer of this.#producers.values()) await producer.close()
    await this.#java.deleteTopic(this.#topic)
  }

  async #highWatermark(): Promise<number> {
    const topics = [{ name: this.#topic, partitions: [{ index: 0, timestamp: -1 }] }]
    return (await this.#raw.request(ListOffsets, { topics })).topics[0].partitions[0].offset
  }

  async #producer(writer: Writer): Promise<JavaProducer> {
    const options = {
      t1: { transactionalId: `${this.#topic}-1` },
      t2: { transactionalId: `${this.#topic}-2`, compression: 'lz4' },
    }[writer] ?? { compression: writer }
    const producer = this.#producers.get(writer) ?? (await this.#java.producer(options))
    this.#producers.set(writer, producer)
    return producer
  }
}
