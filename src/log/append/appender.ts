import { setImmediate } from 'node:timers/promises'
import {
  At,
  Attribute,
  attributes,
  baseOffset,
  baseSequence,
  maxTimestamp,
  nextOffset,
  producerEpoch,
  producerId,
} from '../../protocol/batch.js'
import type { TopicConfig } from '../../protocol/topic-config.js'
import { setInt64, viewOf } from '../../protocol/wire.js'
import { rollsBefore } from '../cleaner/plan.js'
import { writeFully } from '../disk/disk.js'
import { MAX_PRODUCERS } from '../limits.js'
import type { PartitionState } from '../partition-state.js'
import type { AppendResult } from '../types.js'
import { afterBatch, checkBatch, outOfOrder, type ProducerStateEntry, type RememberedBatch } from './producers.js'

interface Write {
  batch: Buffer
  view: DataView
  sizeBytes: number
  maxTimestamp: number
  appendMs: number
  producer: ProducerStateEntry | undefined
}

/** A place in the queue. One with neither a write nor a roll just waits for those before it. */
interface Entry {
  write?: Write
  roll?: boolean
  resolve(): void
  reject(error: unknown): void
}

/** Gives batches their offsets at once, and makes them durable in groups: one gathers while the last one syncs. */
export class Appender {
  /** The active segment's file may hold bytes of a failed write. */
  isFailed = false
  readonly #state: PartitionState
  readonly #topic: { config: TopicConfig }
  readonly #leaderEpoch: number
  readonly #onDurable: () => void
  #queue: Entry[] = []
  #isDraining = false
  #nextOffset: number
  /** Producers as they will be once the queue is durable. */
  readonly #queuedProducers = new Map<number, ProducerStateEntry>()
  /** The first sequence of new producers whose write failed. Their later batches must not overtake its retry. */
  readonly #failedStarts = new Map<number, { epoch: number; sequence: number }>()

  constructor(state: PartitionState, topic: { config: TopicConfig }, leaderEpoch: number, onDurable: () => void) {
    this.#state = state
    this.#topic = topic
    this.#leaderEpoch = leaderEpoch
    this.#onDurable = onDurable
    this.#nextOffset = state.endOffset
  }

  /** Including what is queued. */
  producers(): ProducerStateEntry[] {
    const settled = this.#state.producers.all().filter(({ id }) => !this.#queuedProducers.has(id))
    return [...settled, ...this.#queuedProducers.values()]
  }

  /** Takes a valid batch. Throws if it does not follow its producer's last. */
  append(batch: Buffer, appendMs: number): Promise<AppendResult> {
    const view = viewOf(batch)
    const id = producerId(view, 0)
    const before = id < 0 ? undefined : (this.#queuedProducers.get(id) ?? this.#state.producers.get(id))
    const original = before ? checkBatch(before, view) : undefined
    if (original) return this.#enqueueAppend(view, original)
    if (id >= 0 && !before) this.#checkNewProducer(view)

    setInt64(view, At.baseOffset, this.#nextOffset)
    view.setInt32(At.leaderEpoch, this.#leaderEpoch)
    const place = { baseOffset: this.#nextOffset, timestamp: maxTimestamp(view, 0) }
    const producer = id < 0 ? undefined : afterBatch(before, view, 0, appendMs)
    if (producer) this.#queuedProducers.set(id, producer)
    this.#nextOffset = nextOffset(view, 0)
    const write = { batch, view, sizeBytes: batch.length, maxTimestamp: place.timestamp, appendMs, producer }
    return this.#enqueueAppend(view, place, write)
  }

  /** Closes the active segment, unless it is empty, after what is queued. */
  roll(): Promise<void> {
    return new Promise((resolve, reject) => this.#enqueue({ roll: true, resolve, reject }))
  }

  /** Waits for what is queued, and recovers from a failed write. */
  flush(): Promise<void> {
    if (!this.#isDraining && !this.isFailed) return Promise.resolve()
    return new Promise((resolve, reject) => this.#enqueue({ resolve, reject }))
  }

  /** An unknown producer may have been forgotten, so any sequence goes, unless an earlier one must be missing. */
  #checkNewProducer(view: DataView): void {
    const failed = this.#failedStarts.get(producerId(view, 0))
    const sequence = baseSequence(view, 0)
    if (failed?.epoch === producerEpoch(view, 0) && sequence > failed.sequence) throw outOfOrder(view, failed.sequence)
    if (this.#nextOffset === 0 && sequence > 0) throw outOfOrder(view, 0)
  }

  #enqueueAppend(
    view: DataView,
    place: Pick<RememberedBatch, 'baseOffset' | 'timestamp'>,
    write?: Write,
  ): Promise<AppendResult> {
    const logAppendTimeMs = attributes(view, 0) & Attribute.logAppendTime ? place.timestamp : -1
    return new Promise((resolve, reject) => {
      const answer = (): void =>
        resolve({ baseOffset: place.baseOffset, logAppendTimeMs, logStartOffset: this.#state.logStartOffset })
      this.#enqueue({ write, resolve: answer, reject })
    })
  }

  #enqueue(entry: Entry): void {
    this.#queue.push(entry)
    if (!this.#isDraining) void this.#drain()
  }

  async #drain(): Promise<void> {
    const { disk } = this.#state.context
    this.#isDraining = true
    disk.busyAppenders++
    // Requests that have arrived together share one fsync.
    await setImmediate()
    while (this.#queue.length > 0) {
      try {
        if (this.isFailed) await this.#repair()
        const count = await this.#nextGroup()
        const writes = this.#queue.slice(0, count).flatMap(({ write }) => write ?? [])
        if (writes.length > 0) await this.#write(writes)
        for (const entry of this.#queue.splice(0, count)) entry.resolve()
      } catch (error) {
        await this.#fail(error)
      }
    }
    disk.busyAppenders--
    this.#isDraining = false
  }

  /** Rolls if the first entry calls for it, and returns how many entries go into the active segment. */
  async #nextGroup(): Promise<number> {
    let { sizeBytes, firstTimestamp, firstAppendMs } = this.#state.active.record
    for (const [count, { write, roll }] of this.#queue.entries()) {
      const { config } = this.#topic
      if (write ? rollsBefore({ sizeBytes, firstTimestamp, firstAppendMs }, write, config) : roll && sizeBytes > 0) {
        if (count > 0) return count
        this.#state.roll()
        await this.#state.save()
        return 0
      }
      if (!write) continue
      if (sizeBytes === 0) [firstTimestamp, firstAppendMs] = [write.maxTimestamp, write.appendMs]
      sizeBytes += write.sizeBytes
    }
    return this.#queue.length
  }

  async #write(writes: Write[]): Promise<void> {
    const state = this.#state
    const { active, counters } = state
    const { disk, onFsync } = this.#state.context
    if (!active.isListed) await state.save()
    if (active.record.sizeBytes === 0) {
      await disk.create(active.path)
      await disk.syncDir(state.dir)
    }
    const batches = writes.map(({ batch }) => batch)
    await active.use(async (file) => {
      try {
        const startMs = performance.now()
        await writeFully(file, batches, active.record.sizeBytes)
        await file.datasync()
        onFsync?.(performance.now() - startMs)
      } catch (error) {
        this.isFailed = true
        throw error
      }
    })
    disk.fullError = undefined
    for (const { batch, view, appendMs, producer } of writes) {
      state.add(batch, view, 0, appendMs)
      counters.messagesAppended += nextOffset(view, 0) - baseOffset(view, 0)
      counters.bytesAppended += batch.length
      if (!producer) continue
      this.#failedStarts.delete(producer.id)
      if (this.#queuedProducers.get(producer.id) === producer) this.#queuedProducers.delete(producer.id)
    }
    this.#onDurable()
  }

  /** After a failed fsync the kernel may call pages clean that never reached the disk, so they are not trusted. */
  async #repair(): Promise<void> {
    await this.#state.active.trim()
    this.#state.isUnsaved = true
    this.isFailed = false
  }

  /** Refuses everything queued, since its offsets and sequences follow the lost ones. */
  async #fail(cause: unknown): Promise<void> {
    const { dir, producers, endOffset } = this.#state
    this.#state.context.logger.error({ err: cause, dir }, 'a write failed')
    // If this fails too, the next write tries again first.
    if (this.isFailed) await this.#repair().catch(() => {})
    const error = this.#state.context.disk.writeFailed(`write to ${dir}`, cause)
    const refused = this.#queue
    this.#queue = []
    this.#nextOffset = endOffset
    this.#queuedProducers.clear()
    for (const { write } of refused.toReversed()) {
      const producer = write?.producer
      const sequence = producer?.batches.at(-1)?.firstSequence
      if (!producer || sequence === undefined || producers.get(producer.id)) continue
      if (this.#failedStarts.size < MAX_PRODUCERS)
        this.#failedStarts.set(producer.id, { epoch: producer.epoch, sequence })
    }
    for (const entry of refused) entry.reject(error)
  }
}
