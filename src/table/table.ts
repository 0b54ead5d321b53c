import { abortable } from '../base/async.js'
import { isKeyfoldError } from '../base/errors.js'
import { between, checkOptions, invalidOption, type Rules, rule } from '../base/options.js'
import { type CloseOptions, closeDeadline } from '../client/closing.js'
import type { TopicMetadata } from '../client/cluster.js'
import { encodeHeaders, type Headers, type WriteResult } from '../client/write/producer.js'
import type { RecordHeader } from '../protocol/records.js'
import type { Work } from './conditional/call.js'
import { Committer } from './conditional/committer.js'
import {
  type Conditions,
  checkConditionGiven,
  checkConditions,
  checkValue,
  conditionCount,
  synchronous,
} from './conditional/conditions.js'
import { type KeyRef, keyRef } from './conditional/round.js'
import { Turns } from './conditional/turns.js'
import type { Decoder } from './decoder.js'
import { type OpenedParts, ReadonlyTable } from './readonly-table.js'
import type { WriteQueue, WritingOptions } from './write/write-queue.js'
import type { TableWriter } from './write/writer.js'

export interface UpdateOptions {
  /** Written with the record, for its other readers. A table doesn't keep them. */
  headers?: Headers
  /** Stops the waiting. A write without a condition may still happen. */
  signal?: AbortSignal
}

/** Where a condition doesn't hold, the write rejects with `CONFLICT`. */
export interface WriteOptions extends UpdateOptions, Conditions {}

const UPDATE_RULES: Rules<UpdateOptions> = { headers: rule.object, signal: rule.signal }
const DELETE_RULES: Rules<Omit<WriteOptions, 'ifAbsent'>> = {
  ifOffset: between(0),
  ifEntry: rule.object,
  ...UPDATE_RULES,
}
const SET_RULES: Rules<WriteOptions> = { ifAbsent: rule.flag, ...DELETE_RULES }

function checkWriteOptions(owner: string, options: WriteOptions, rules: typeof DELETE_RULES): void {
  checkOptions(owner, options, rules)
  checkConditionGiven(options)
}

/** A table that can be written to. Writes take effect in the order of their calls, and concurrent ones are batched. */
export class Table<
  K = string,
  V = unknown,
  Sync extends boolean = true,
  Input = never,
  I extends string = string,
> extends ReadonlyTable<K, V, Sync, I> {
  readonly #queue: WriteQueue
  readonly #turns = new Turns()

  /** @internal */
  constructor(parts: OpenedParts<K, V>, topic: TopicMetadata, options: WritingOptions) {
    super(parts)
    this.#queue = this.participant.openQueue(topic, options)
  }

  /** Resolves when the value is durable, and visible to `get`. */
  set(key: K, value: V | Input, options?: WriteOptions): Promise<WriteResult> {
    // Not async, since each frame that a waiting write keeps takes 600 bytes of the heap.
    try {
      if (options !== undefined) checkWriteOptions('set()', options, SET_RULES)
      const { keyCodec, valueCodec } = this.participant.decoder
      return this.#write(keyCodec.encode(key), valueCodec.encode(checkValue(value)), options)
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** Writes a tombstone wherever the key has a record. Resolves when that is durable, and visible to `get`. */
  async delete(key: K, options?: Omit<WriteOptions, 'ifAbsent'>): Promise<WriteResult> {
    if (options !== undefined) checkWriteOptions('delete()', options, DELETE_RULES)
    return this.#write(this.participant.decoder.keyCodec.encode(key), null, options)
  }

  /**
   * Replaces the key's value with what `change` makes of it, exactly once, whoever else writes. Null deletes the key,
   * and undefined leaves it. `change` may be called several times. Resolves to the key's value afterwards.
   */
  update(key: K, change: (value: V | undefined) => V | Input, options?: UpdateOptions): Promise<V>
  update(
    key: K,
    change: (value: V | undefined) => V | Input | null | undefined,
    options?: UpdateOptions,
  ): Promise<V | undefined>
  async update(key: K, change: (value: V | undefined) => unknown, options: UpdateOptions = {}): Promise<V | undefined> {
    rule.callback("update()'s second argument", change)
    checkOptions('update()', options, UPDATE_RULES)
    const decoder = this.participant.decoder as Decoder<K, V>
    const ref = keyRef(this.participant, decoder.keyCodec.encode(key))
    const headers = options.headers && encodeHeaders(options.headers)
    const { value } = await this.#conditional(ref, 0, options.signal, (draft) => {
      const found = draft.read(ref)
      const changed = synchronous('update()', change(found && decoder.value(found)))
      // Decoded anew, as `get` would: the function may have changed its argument, and a codec may add to a value.
      if (changed === undefined) return found && decoder.value(found)
      const bytes = changed === null ? null : decoder.valueCodec.encode(changed as V)
      draft.write(ref, bytes, headers)
      return bytes ? decoder.valueCodec.decode(bytes) : undefined
    })
    return value
  }

  /** Delivers the writes that were started, then stops following. */
  override async close(options?: CloseOptions): Promise<void> {
    const signal = closeDeadline(options)
    await abortable(this.#turns.allEnded(), signal).catch(() => {})
    await Committer.drain(this.supervisor.cluster, signal, this.participant)
    await this.#queue.close(signal)
    await super.close()
  }

  /** @internal For a tool, to which a durable write is done even if the table doesn't show it yet. */
  async writeDurably(...write: [Buffer, Buffer | null, WriteOptions, RecordHeader[]?]): Promise<WriteResult> {
    return this.#write(...write).catch((error) =>
      isKeyfoldError(error, 'NOT_YET_VISIBLE') ? (error.details as unknown as WriteResult) : Promise.reject(error),
    )
  }

  #write(
    key: Buffer,
    value: Buffer | null,
    options: WriteOptions = {},
    headers: RecordHeader[] | undefined = options.headers && encodeHeaders(options.headers),
  ): Promise<WriteResult> {
    const { ifAbsent, ifOffset, ifEntry, signal } = options
    const bytes = key.length + (value?.length ?? 0)
    const conditions = conditionCount(options)
    if (conditions > 1) throw invalidOption('ifAbsent, ifOffset and ifEntry exclude each other.', 'Give one of them.')
    if (conditions === 0) {
      const write = { key, identity: this.participant.decoder.identity(key), value, headers, signal }
      return this.#turns.run(write.identity, false, bytes, signal, this.#queue.write.bind(this.#queue, write))
    }
    const ref = keyRef(this.participant, key)
    const topicId = this.#queue.writer.topic.id
    return this.#conditional(ref, bytes, signal, (draft) => {
      checkConditions(draft, ref, { ifAbsent, ifOffset, ifEntry }, topicId)
      draft.write(ref, value, headers)
    }).then(({ place }) => place as WriteResult)
  }

  /** @internal Waits until writing is safe. Bulk loads then use the writer directly. */
  async prepareWriter(signal?: AbortSignal): Promise<TableWriter> {
    await this.#queue.prepare(signal)
    return this.#queue.writer
  }

  #conditional<T>(
    ref: KeyRef,
    bytes: number,
    signal: AbortSignal | undefined,
    work: Work<T>,
  ): Promise<{ value: T; place?: WriteResult }> {
    return this.#turns.run(ref.identity, true, bytes, signal, () =>
      Committer.of(this.supervisor.cluster).run(work, signal, ref),
    )
  }
}
