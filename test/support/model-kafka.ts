// A one-topic Kafka that a test can bend: hand-built logs, replicas that clean on their own, fetches let through one by one.
import { createPipe } from '../../src/broker/pipe.js'
import { connect } from '../../src/index.js'
import { decodeRequest, decodeRequestHeader, encodeResponse } from '../../src/protocol/api.js'
import { BatchBuilder, type BatchHeader } from '../../src/protocol/batch-builder.js'
import { Code } from '../../src/protocol/codes.js'
import { FrameReader } from '../../src/protocol/frames.js'
import * as messages from '../../src/protocol/messages/index.js'
import { WireReader } from '../../src/protocol/wire.js'

export interface ModelRecord {
  offset: number
  key: string
  value: string | null
  timestamp?: number
  /** When the cleaner may drop this tombstone. */
  horizon?: number
}

interface ModelBatch extends BatchHeader {
  baseOffset: number
  lastOffsetDelta: number
  records: ModelRecord[]
}

const { ApiVersions, DescribeConfigs, Fetch, ListOffsets, Metadata, OffsetForLeaderEpoch } = messages
const APIS = [ApiVersions, DescribeConfigs, Fetch, ListOffsets, Metadata, OffsetForLeaderEpoch]
const bytesOf = (text) => (text === null ? null : Buffer.from(text))

class ModelPartition {
  replicas: ModelBatch[][] = [[], []]
  leaderEpoch = 0
  epochStarts = [0]
  start = 0
  end = 0

  get log() {
    return this.replicas[this.leaderEpoch % 2]
  }

  /** Any batch at all, also one that only a cleaner could leave. */
  add(batch: ModelBatch) {
    for (const log of this.replicas) log.push(structuredClone({ leaderEpoch: this.leaderEpoch, ...batch }))
    this.end = batch.baseOffset + batch.lastOffsetDelta + 1
  }

  append(...records: Omit<ModelRecord, 'offset'>[]) {
    this.add({
      baseOffset: this.end,
      lastOffsetDelta: records.length - 1,
      records: records.map((record, i) => ({ ...record, offset: this.end + i })),
    })
  }

  /** One round of Kafka's cleaner, up to `end`. Like an old broker, it leaves no empty batch at the tail. */
  clean(replica: number, end: number, now: number, retentionMs: number) {
    const cleanable = this.replicas[replica].flatMap(({ records }) => records).filter(({ offset }) => offset < end)
    const latest = new Map(cleanable.map((record) => [record.key, record]))
    const gone = new Set(cleanable.filter((record) => latest.get(record.key) !== record || now >= record.horizon))
    for (const record of cleanable) if (record.value === null) record.horizon ??= now + retentionMs
    for (const batch of this.replicas[replica]) batch.records = batch.records.filter((record) => !gone.has(record))
    this.replicas[replica] = this.replicas[replica].filter(({ records }) => records.length > 0)
  }

  /** With `truncateTo`, the new leader lacks the records from there on, as after an unclean election. */
  changeLeader(truncateTo = this.end) {
    this.replicas = this.replicas.map((log) => log.filter(({ baseOffset }) => baseOffset < truncateTo))
    this.end = truncateTo
    this.epochStarts = [...this.epochStarts.map((start) => Math.min(start, truncateTo)), truncateTo]
    this.leaderEpoch++
  }

  read(offset: number, batches: number) {
    const due = this.log.filter(({ baseOffset, lastOffsetDelta }) => baseOffset + lastOffsetDelta >= offset)
    return due.slice(0, batches).map(({ records, ...header }) => {
      const builder = new BatchBuilder()
      for (const { key, value, timestamp = 0, offset } of records)
        builder.append(bytesOf(key), bytesOf(value), timestamp, [], offset - header.baseOffset)
      return builder.finish(header)
    })
  }
}

export class ModelKafka {
  readonly topic = 'model'
  readonly clock = { time: 1_000_000, now: () => this.clock.time }
  partitions: ModelPartition[]
  retentionMs = 86_400_000
  batchesPerFetch = 1000
  /** How many more fetches are answered. */
  allowance = Number.POSITIVE_INFINITY
  fetches = 0
  /** May change the batches that a fetch is about to return. */
  tamper = (_batches: Buffer[]) => {}

  constructor(partitions = 1) {
    this.partitions = Array.from({ length: partitions }, () => new ModelPartition())
  }

  connect() {
    return connect({ brokers: ['model:1'], clock: this.clock, dial: () => this.#accept() })
  }

  /** What a reader of the leaders' logs, as they are now, ends with. Each key must keep to one partition. */
  replay() {
    const records = this.partitions.flatMap(({ log, start }) =>
      log.flatMap(({ records }) => records).filter(({ offset }) => offset >= start),
    )
    return Object.fromEntries(
      [...new Map(records.map(({ key, value }) => [key, value]))].filter(([, value]) => value !== null),
    )
  }

  #accept() {
    const [near, far] = createPipe()
    let turn = Promise.resolve()
    const onFrame = (frame) => {
      const reader = new WireReader(frame)
      const header = decodeRequestHeader(reader)
      const api = APIS.find(({ key }) => key === header.apiKey)
      const request = decodeRequest(api, header.version, reader)
      turn = turn.then(async () => {
        const response = await this[api.name](request, far)
        if (!far.destroyed) far.write(Buffer.concat(encodeResponse(api, header, response)))
      })
    }
    const frames = new FrameReader({ maxFrameBytes: 1e6, allocate: Buffer.alloc, onFrame })
    far.on('data', (chunk) => frames.push(chunk)).on('error', () => {})
    return near
  }

  #answer({ topics: [topic] }, answer) {
    const partitions = topic.partitions.map((asked) => {
      const partition = this.partitions[asked.index]
      const isCurrent = asked.currentLeaderEpoch === partition.leaderEpoch
      return { index: asked.index, ...(isCurrent ? answer(partition, asked) : { errorCode: Code.FencedLeaderEpoch }) }
    })
    return { topics: [{ ...topic, partitions }] }
  }

  ApiVersions() {
    return { apis: APIS }
  }

  Metadata({ topics }) {
    const partitions = this.partitions.map(({ leaderEpoch }, index) => ({ index, leaderId: 1, leaderEpoch }))
    return {
      brokers: [{ nodeId: 1, host: 'model', port: 1 }],
      topics: topics.map(({ name }) => ({ name, topicId: 'bW9kZWwtdG9waWMtaWQhIQ', partitions })),
    }
  }

  DescribeConfigs() {
    return { results: [{ configs: [{ name: 'delete.retention.ms', value: String(this.retentionMs) }] }] }
  }

  ListOffsets(request) {
    return this.#answer(request, ({ start, end }, { timestamp }) => ({ offset: timestamp === -2 ? start : end }))
  }

  OffsetForLeaderEpoch(request) {
    return this.#answer(request, ({ epochStarts, end }, { leaderEpoch }) => ({
      leaderEpoch,
      endOffset: epochStarts[leaderEpoch + 1] ?? end,
    }))
  }

  async Fetch(request, stream) {
    do
      await new Promise((resolve) =>
        request.maxWaitMs > 0 || this.allowance <= 0 ? setTimeout(resolve, 1) : setImmediate(resolve),
      )
    while (this.allowance <= 0 && !stream.destroyed)
    if (stream.destroyed) return {}
    this.allowance--
    this.fetches++
    return this.#answer(request, (partition, { fetchOffset }) => {
      const { start, end } = partition
      if (fetchOffset < start || fetchOffset > end) return { errorCode: Code.OffsetOutOfRange }
      const records = partition.read(fetchOffset, this.batchesPerFetch)
      this.tamper(records)
      return { highWatermark: end, lastStableOffset: end, logStartOffset: start, records }
    })
  }
}
