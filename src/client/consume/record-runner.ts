import { sleep } from '../../base/async.js'
import {
  describePlace,
  type ErrorCode,
  KeyfoldError,
  problemOf,
  type RecordPlace,
  reasonOf,
} from '../../base/errors.js'
import type { Logger } from '../../base/logger.js'
import type { Codec } from '../../codecs/codec.js'
import { parseJson } from '../../codecs/exact-json.js'
import { decodeJson } from '../../codecs/json.js'
import { decodeUtf8, textAt } from '../../codecs/primitives.js'
import { withSchemaIdHeader } from '../../codecs/registry/frame.js'
import type { RecordGroup } from '../../protocol/records.js'
import { bytesFor, copyHeaders, type Role } from '../read/record-schemas.js'
import { codecsOf } from '../topic-codecs.js'
import { ATTEMPTS, FIRST_RETRY_DELAY_MS, MAX_RETRY_DELAY_MS } from './limits.js'
import type { PartitionWork, RawRecord } from './partition-work.js'
import type { ConsumedRecord, ConsumeOptions } from './types.js'

export interface FailedAttempt {
  cause: unknown
}

const RESUME = 'Then start the consumer again: it resumes with that record. To set such records aside, pass onFailure.'

/** Takes one record through its codecs and the handler, with retries. */
export class RecordRunner<K, V> {
  readonly #options: ConsumeOptions<K, V>
  readonly #logger: Logger
  readonly #key: Codec<K>
  readonly #value: Codec<V>
  readonly #isJson: boolean

  constructor(topic: string, options: ConsumeOptions<K, V>, logger: Logger) {
    this.#options = options
    this.#logger = logger
    const { key, value } = codecsOf(topic, options)
    this.#key = key
    this.#value = value
    this.#isJson = value.decode === decodeJson && !value.prepareDecode
  }

  /** Loads what decoding the keys and `laneOf` need. */
  async prepareKeys(work: PartitionWork, group: RecordGroup): Promise<void> {
    const { topic, partition, stopped } = work
    for (let index = 0; this.#key.prepareDecode && index < group.count; index++) {
      const offset = group.offset[index]
      const key = work.needsHandling(offset) ? bytesFor(this.#key, group, index, 'key') : null
      const preparing = this.#prepare(this.#key, key, { topic, partition, offset }, stopped)
      if (preparing) await preparing
    }
  }

  /** The queue's next record. Undefined if it needs a schema or can't be decoded, both of which `run` deals with. */
  decodeHead(work: PartitionWork): ConsumedRecord<K, V> | undefined {
    const { topic, partition, index } = work
    const group = work.head as RecordGroup
    try {
      const key = decodeAt(this.#key, group, index, 'key', group.keyStart[index], group.keyLength[index])
      const start = group.valueStart[index]
      const length = group.valueLength[index]
      let value: V | null
      // Making a string of each value would cost half as much again as parsing it. The parser keeps no slice.
      if (this.#isJson && isAscii(group.view, start, length))
        value = parseJson(work.text.slice(start, start + length)) as V
      else if (this.#needsSchema(group, index)) return undefined
      else value = decodeAt(this.#value, group, index, 'value', start, length)
      const headers = copyHeaders(group, index)
      return { topic, partition, offset: group.offset[index], timestamp: group.timestamp[index], key, value, headers }
    } catch {
      return undefined
    }
  }

  handle(record: ConsumedRecord<K, V>, attempt: number, signal: AbortSignal): unknown {
    return this.#options.handler(record, { attempt, signal })
  }

  /** The same for all spellings of one key. */
  laneOf(record: RawRecord): string | null {
    const key = bytesOf(this.#key, record, 'key')
    if (!key) return null
    try {
      return (this.#key.canonical?.(key) ?? key).toString('latin1')
    } catch {
      // The key fails again when its turn comes, and is reported then.
      return key.toString('latin1')
    }
  }

  /**
   * Resolves when the record is done, going on from a first attempt that has `failed`, if there was one. What it throws
   * after `signal` has aborted means only that the record is not done.
   */
  async run(record: RawRecord, signal: AbortSignal, failed?: FailedAttempt): Promise<void> {
    const preparing = failed
      ? undefined
      : this.#prepare(this.#value, bytesOf(this.#value, record, 'value'), record, signal)
    if (preparing) await preparing
    for (let attempt = failed ? 1 : 0; ; ) {
      if (failed && !(await this.#pause(attempt, failed.cause, record, signal))) {
        const what = `The handler failed ${attempt === 1 ? 'once' : `${attempt} times`} on`
        return this.#giveUp(
          failure('HANDLER_FAILED', what, record, failed.cause, this.#remedy('Mend the cause.')),
          record,
        )
      }
      signal.throwIfAborted()
      // Anew for each attempt, in case the last one changed what it was given.
      const decoded = this.#decode(record)
      if (decoded instanceof KeyfoldError) return this.#giveUp(decoded, record)
      try {
        await this.handle(decoded, ++attempt, signal)
        return
      } catch (cause) {
        failed = { cause }
      }
    }
  }

  /** A load that fails here is tried again by `run`. */
  #needsSchema(group: RecordGroup, index: number): boolean {
    const bytes = this.#value.prepareDecode && bytesFor(this.#value, group, index, 'value')
    return Boolean(bytes && this.#value.prepareDecode?.(bytes, 0, bytes.length)?.catch(() => {}))
  }

  #decode(record: RawRecord): ConsumedRecord<K, V> | KeyfoldError {
    let role = 'key'
    try {
      const key = decodePart(this.#key, record, 'key')
      role = 'value'
      const { topic, partition, offset, timestamp, headers } = record
      return { topic, partition, offset, timestamp, key, value: decodePart(this.#value, record, 'value'), headers }
    } catch (cause) {
      const remedy = this.#remedy('Use the codec that it was written with.')
      return failure('DECODE_FAILED', `Could not decode the ${role} of`, record, cause, remedy)
    }
  }

  /** A fault here is the schema registry's and not the record's, so the record is never set aside for it. */
  #prepare(
    codec: Codec<unknown>,
    bytes: Buffer | null,
    place: RecordPlace,
    signal: AbortSignal,
    attempt = 1,
  ): Promise<void> | undefined {
    if (!bytes) return undefined
    return codec.prepareDecode?.(bytes, 0, bytes.length)?.catch(async (cause) => {
      if (await this.#pause(attempt, cause, place, signal))
        return this.#prepare(codec, bytes, place, signal, attempt + 1)
      const remedy = 'Check the schema registry, and start the consumer again: it resumes with that record.'
      throw failure('DECODE_FAILED', 'Could not load the schema of', place, cause, remedy)
    })
  }

  /** Waits for the next attempt, or returns false if that was the last. */
  async #pause(attempt: number, cause: unknown, place: RecordPlace, signal: AbortSignal): Promise<boolean> {
    const {
      attempts = ATTEMPTS,
      delayMs = FIRST_RETRY_DELAY_MS,
      maxDelayMs = MAX_RETRY_DELAY_MS,
    } = this.#options.retry ?? {}
    signal.throwIfAborted()
    if (attempt >= attempts) return false
    const { topic, partition, offset } = place
    this.#logger.warn({ topic, partition, offset, attempt, problem: problemOf(cause) }, 'retrying a record')
    // Spread out, so that the keys that failed together don't all come back together.
    await sleep(Math.min(maxDelayMs, delayMs * 2 ** Math.min(attempt - 1, 31)) * (1 - Math.random() / 4), signal)
    return true
  }

  /** With `onFailure` the consumer goes on. */
  #remedy(first: string): string {
    return this.#options.onFailure ? first : `${first} ${RESUME}`
  }

  async #giveUp(error: KeyfoldError, record: RawRecord): Promise<void> {
    if (!this.#options.onFailure) throw error
    try {
      await this.#options.onFailure(error, record)
    } catch (cause) {
      if (cause === error) throw error
      const remedy = 'Mend the cause and start the consumer again: it resumes with that record.'
      throw failure('HANDLER_FAILED', 'onFailure failed on', record, cause, remedy)
    }
  }
}

/** The record in memory of its own. */
export function copyRecord({ topic, partition }: PartitionWork, group: RecordGroup, index: number): RawRecord {
  const copy = (bytes: Buffer | null): Buffer | null => bytes && Buffer.from(bytes)
  return {
    topic,
    partition,
    offset: group.offset[index],
    timestamp: group.timestamp[index],
    key: copy(group.key(index)),
    value: copy(group.value(index)),
    headers: copyHeaders(group, index),
  }
}

function decodeAt<T>(
  codec: Codec<T>,
  group: RecordGroup,
  index: number,
  role: Role,
  start: number,
  length: number,
): T | null {
  if (length < 0) return null
  if ((codec.decode as unknown) === decodeUtf8 && !codec.prepareDecode) return textAt(group.buffer, start, length) as T
  return codec.decode(bytesFor(codec, group, index, role) as Buffer)
}

/** False also for fewer than four bytes. */
function isAscii(view: DataView, start: number, length: number): boolean {
  if (length < 4) return false
  const last = start + length - 4
  let bits = view.getInt32(last, true)
  for (let at = start; at < last; at += 4) bits |= view.getInt32(at, true)
  return (bits & 0x80808080) === 0
}

function bytesOf(codec: Codec<unknown>, record: RawRecord, role: Role): Buffer | null {
  return (codec.prepareDecode && withSchemaIdHeader(record[role], record.headers, role)) ?? record[role]
}

function decodePart<T>(codec: Codec<T>, record: RawRecord, role: Role): T | null {
  const bytes = bytesOf(codec, record, role)
  return bytes && codec.decode(bytes)
}

function failure(code: ErrorCode, what: string, place: RecordPlace, cause: unknown, remedy: string): KeyfoldError {
  const { topic, partition, offset } = place
  const message = `${what} the record at ${describePlace(place)}: ${reasonOf(cause)}.`
  return new KeyfoldError(code, { message, remedy, cause, details: { topic, partition, offset } })
}
