// Between the bytes of the engine and the values that a user's function sees.

import { KeyfoldError } from '../../base/errors.js'
import { bytesFor, copyHeaders, prepareGroup, type Role } from '../../client/read/record-schemas.js'
import { bindCodec, type Codec } from '../../codecs/codec.js'
import { parseJson, stringifyJson } from '../../codecs/exact-json.js'
import { json } from '../../codecs/json.js'
import { string, textAt } from '../../codecs/primitives.js'
import type { RecordGroup } from '../../protocol/records.js'
import { identityOf } from '../../table/key-rules.js'
import type { State } from '../run/state.js'
import type { CodecOptions, CommonProjectOptions, SourceRecord } from '../types.js'
import type { Cursor } from './logic.js'

type Options = Pick<CommonProjectOptions, 'from' | 'to'> & CodecOptions<unknown, unknown, unknown, unknown>

function decodePart(codec: Codec<unknown>, { group, index }: Cursor, role: Role): unknown {
  return codec.decode(bytesFor(codec, group, index, role) as Buffer)
}

/** A projection's four codecs. The default ones are passed by where text can go straight to and from the bytes. */
export class UserCodecs {
  readonly sourceKey: Codec<unknown>
  readonly sourceValue: Codec<unknown>
  readonly key: Codec<unknown>
  readonly value: Codec<unknown>
  readonly #options: Options
  readonly #hasDefaultKeys: boolean

  constructor(options: Options) {
    const { from, to, source = {} } = options
    const sourceKey = source.key ?? (string() as Codec<unknown>)
    this.sourceKey = bindCodec(sourceKey, { topic: from, role: 'key' })
    this.sourceValue = bindCodec(source.value ?? json(), { topic: from, role: 'value' })
    this.key = bindCodec(options.key ?? sourceKey, { topic: to, role: 'key' })
    this.value = bindCodec(options.value ?? json(), { topic: to, role: 'value' })
    this.#options = { ...options, source }
    this.#hasDefaultKeys = !source.key && !options.key
  }

  readonly prepare = (group: RecordGroup): Promise<void> | undefined =>
    prepareGroup(group, this.sourceKey, this.sourceValue)

  /** The same for all spellings of the source record's key. It may be a view of the record. */
  readonly sourceIdentity = ({ group, index }: Cursor): Buffer | undefined => {
    const key = group.key(index)
    return key ? identityOf(this.sourceKey, key) : undefined
  }

  decodeSourceValue(bytes: Buffer): unknown {
    return this.#options.source?.value ? this.sourceValue.decode(bytes) : parseJson(textAt(bytes, 0, bytes.length))
  }

  /** Not for a tombstone. */
  record(cursor: Cursor): SourceRecord<unknown, unknown> {
    const { group, index, partition } = cursor
    return {
      key: group.keyLength[index] < 0 ? null : this.#sourceKeyOf(cursor),
      value: this.#options.source?.value
        ? decodePart(this.sourceValue, cursor, 'value')
        : parseJson(textAt(group.buffer, group.valueStart[index], group.valueLength[index])),
      topic: this.#options.from,
      partition,
      offset: group.offset[index],
      timestamp: group.timestamp[index],
      headers: copyHeaders(group, index),
    }
  }

  /** The source record's key, as the destination spells it. */
  keptKey(cursor: Cursor): Buffer {
    const key = cursor.group.key(cursor.index)
    if (key) return this.#hasDefaultKeys ? key : this.key.encode(this.#sourceKeyOf(cursor))
    throw new KeyfoldError('KEY_MISSING', {
      message: 'It has no key.',
      remedy: 'Choose one from its value: return a key from map, or give the fold a keyBy.',
    })
  }

  /** Leaves `state` pointing at the key. */
  readState(state: State, key: Buffer): unknown {
    if (!this.#options.value) return state.seek(key) ? parseJson(state.text()) : undefined
    const stored = state.get(key)
    return stored && this.value.decode(stored)
  }

  encodeState(value: unknown): Buffer | string | null {
    if (value === null) return null
    return this.#options.value ? this.value.encode(value) : stringifyJson(value)
  }

  #sourceKeyOf(cursor: Cursor): unknown {
    if (this.#options.source?.key) return decodePart(this.sourceKey, cursor, 'key')
    const { group, index } = cursor
    return textAt(group.buffer, group.keyStart[index], group.keyLength[index])
  }
}

export async function bindCodecs(options: Options): Promise<UserCodecs> {
  const codecs = new UserCodecs(options)
  await Promise.all([codecs.key.prepareEncode?.(), codecs.value.prepareEncode?.()])
  return codecs
}

/** A fault of the function and not of the record, so a dead-letter topic would swallow the whole source. */
export class PromiseReturned extends KeyfoldError {
  constructor(name: string) {
    super('INVALID_RESULT', {
      message: `${name} returned a promise.`,
      remedy: 'Make it synchronous: a replay must give the same result from the record alone.',
    })
  }
}

/** For a second look at a record. One that fails gives nothing here, and is reported in its turn. */
export function unlessFailing<T>(attempt: () => T): T | undefined {
  try {
    return attempt()
  } catch {
    return undefined
  }
}

/** Refuses a result that is undefined or a promise. */
export function checkResult(name: string, result: unknown, remedy: string): void {
  if (result !== undefined && !(result instanceof Promise)) return
  if (result === undefined) throw new KeyfoldError('INVALID_RESULT', { message: `${name} gave no state.`, remedy })
  // Its rejection would otherwise end the process before this error is reported.
  result.catch(() => {})
  throw new PromiseReturned(name)
}
