import { once } from 'node:events'
import { connect } from 'node:net'
import type { Duplex } from 'node:stream'
import { type Api, decodeResponse, encodeRequest } from '../../src/protocol/api.js'
import { Attribute, attributes, wholeBatchSize } from '../../src/protocol/batch.js'
import { BatchBuilder, type BatchHeader } from '../../src/protocol/batch-builder.js'
import { FrameReader } from '../../src/protocol/frames.js'
import { CreateTopics, Fetch, Produce } from '../../src/protocol/messages/index.js'
import { RecordCursor, RecordGroup } from '../../src/protocol/records.js'
import type { Decoded, Encodable, Shape } from '../../src/protocol/schema.js'
import { viewOf } from '../../src/protocol/wire.js'

export type Pair = [key: string | null, value: string | null]

export function batchOf(
  pairs: Pair[],
  { timestamp = Date.now(), ...header }: BatchHeader & { timestamp?: number } = {},
) {
  const bytes = (text: string | null) => (text === null ? null : Buffer.from(text))
  const builder = new BatchBuilder()
  for (const [key, value] of pairs) builder.append(bytes(key), bytes(value), timestamp)
  return builder.finish(header)
}

/** Each record but markers, as `offset key=value`. */
export function linesOf(records: Buffer | null): string[] {
  const buffer = records ?? Buffer.alloc(0)
  const [view, cursor, group] = [viewOf(buffer), new RecordCursor(), new RecordGroup()]
  const lines: string[] = []
  for (let at = 0; wholeBatchSize(view, at, buffer.length); at += wholeBatchSize(view, at, buffer.length)) {
    if (attributes(view, at) & Attribute.control) continue
    cursor.open(buffer, view, at)
    while (cursor.next(group)) {
      for (let i = 0; i < group.count; i++) lines.push(`${group.offset[i]} ${group.key(i)}=${group.value(i)}`)
    }
  }
  return lines
}

export const produceRequest = (name: string, records: Buffer | null, { acks = -1, index = 0 } = {}) => ({
  acks,
  timeoutMs: 30_000,
  topics: [{ name, partitions: [{ index, records }] }],
})

/** For version 12 and below, which name their topics. */
export const fetchRequest = (name: string, fetchOffset = 0, { maxBytes = 1 << 20, ...rest } = {}) => ({
  maxBytes,
  minBytes: 1,
  topics: [{ name, partitions: [{ index: 0, fetchOffset, maxBytes }] }],
  ...rest,
})

/** Sends exactly the requests, versions and bytes that a test chooses, and never retries. */
export class RawClient implements Disposable {
  readonly stream: Duplex
  readonly closed: Promise<void>
  readonly #waiting: ((frame: Buffer) => void)[] = []
  #correlationId = 0

  constructor(stream: Duplex) {
    this.stream = stream
    const frames = new FrameReader({
      maxFrameBytes: 2 ** 30,
      allocate: (size) => Buffer.alloc(size),
      onFrame: (frame) => this.#waiting.shift()?.(frame),
    })
    stream.on('data', (chunk) => frames.push(chunk)).on('error', () => {})
    this.closed = new Promise((resolve) => stream.on('close', () => resolve()))
  }

  /** The next frame that no earlier call waits for. Rejects with "closed" if none comes. */
  nextFrame(): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      this.#waiting.push(resolve)
      this.closed.then(() => reject(new Error('closed')))
    })
  }

  /** Sends a request without waiting for an answer, and returns its correlation id. */
  send<Req extends Shape, Res extends Shape>(api: Api<Req, Res>, body: Encodable<Req>, version = api.maxVersion) {
    const correlationId = ++this.#correlationId
    this.stream.write(Buffer.concat(encodeRequest(api, { version, correlationId, clientId: 'raw' }, body)))
    return correlationId
  }

  async request<Req extends Shape, Res extends Shape>(
    api: Api<Req, Res>,
    body: Encodable<Req>,
    version = api.maxVersion,
  ): Promise<Decoded<Res>> {
    const correlationId = this.send(api, body, version)
    const frame = await this.nextFrame()
    if (frame.readInt32BE(0) !== correlationId) throw new Error(`The answer to ${api.name} came out of order.`)
    return decodeResponse(api, version, frame)
  }

  async createTopic(name: string, configs: Record<string, string> = {}, partitionCount = 1): Promise<string> {
    const topic = { name, partitionCount, configs: Object.entries(configs).map(([name, value]) => ({ name, value })) }
    const [{ errorCode, errorMessage, topicId }] = (
      await this.request(CreateTopics, { topics: [topic], timeoutMs: 30_000 })
    ).topics
    if (errorCode !== 0) throw new Error(`${errorMessage}`)
    return topicId
  }

  async produce(topic: string, records: Buffer | null, { version = Produce.maxVersion, acks = -1, index = 0 } = {}) {
    return (await this.request(Produce, produceRequest(topic, records, { acks, index }), version)).topics[0]
      .partitions[0]
  }

  async fetch(topic: string, offset = 0, { version = 12, ...options }: Record<string, number> = {}) {
    return (await this.request(Fetch, fetchRequest(topic, offset, options), version)).topics[0].partitions[0]
  }

  /** All of partition 0, as `linesOf` gives it. Its last record must be visible. */
  async readAll(topic: string): Promise<string[]> {
    const lines: string[] = []
    for (let offset = 0; ; ) {
      const more = linesOf((await this.fetch(topic, offset)).records)
      if (more.length === 0) return lines
      lines.push(...more)
      offset = Number.parseInt(more[more.length - 1], 10) + 1
    }
  }

  [Symbol.dispose](): void {
    this.stream.destroy()
  }
}

/** `address` is an IPv4 `host:port`. */
export async function rawClient(address: string | undefined): Promise<RawClient> {
  const [host, port] = String(address).split(':')
  const socket = connect({ host, port: Number(port), noDelay: true })
  await once(socket, 'connect')
  return new RawClient(socket)
}
