// The sampled values, decoded once for all rules.
import { type Pace, Pacer } from '../../base/async.js'
import { problemOf } from '../../base/errors.js'
import type { Codec } from '../../codecs/codec.js'
import type { Labeller } from '../keys/key-label.js'
import type { SampledValues } from '../scan/value-sample.js'
import { type Fields, fieldsOf, unwrapped } from './fields.js'

export interface DecodedVersion {
  key: Buffer
  /** Empty if the key format can't read it. */
  keyText: string
  partition: number
  offset: number
  isTombstone: boolean
  /** Undefined for a tombstone and for an empty or unreadable value. */
  decoded: unknown
  /** Empty unless the value is an object. */
  fields: Fields
  /** Why it can't be decoded. */
  problem: string | undefined
}

export interface DecodedSample {
  /** One key in this many is here. */
  scale: number
  /** Each key's versions, in order. */
  histories: DecodedVersion[][]
  /** Those whose value is an object. */
  objects: DecodedVersion[]
  /** The last versions that are values, of keys that are not split. */
  live: DecodedVersion[]
  /** The commonest fields, with how many objects have each. */
  fieldCounts: Map<string, number>
}

const NO_FIELDS: Fields = new Map()
/** The commonest fields are enough for the rules, which are slow for each one. */
const MAX_COUNTED_FIELDS = 256

export async function decodeSample(
  { scale, histories: sampled }: SampledValues,
  codec: Codec<unknown>,
  label: Labeller,
  pace: Pace = new Pacer(),
): Promise<DecodedSample> {
  const histories: DecodedVersion[][] = []
  const live: DecodedVersion[] = []
  for (const { key, partition, isSplit, versions } of sampled) {
    const keyText = label(key).key ?? ''
    const history: DecodedVersion[] = []
    for (const { offset, value } of versions) {
      const loading = value && codec.prepareDecode?.(value, 0, value.length)
      if (loading) await loading
      const { decoded, problem } = decode(value, codec)
      const fields = fieldsOf(decoded) ?? NO_FIELDS
      history.push({ key, keyText, partition, offset, isTombstone: !value, decoded, fields, problem })
    }
    histories.push(history)
    const last = history[history.length - 1]
    if (!isSplit && !last.isTombstone) live.push(last)
    if (pace.due) await pace.rest()
  }
  const objects = histories.flat().filter(({ fields }) => fields.size > 0)
  return { scale, histories, objects, live, fieldCounts: countFields(objects) }
}

function decode(value: Buffer | null, codec: Codec<unknown>): { decoded?: unknown; problem?: string } {
  if (!value?.length) return {}
  // An error's stack would be most of the work on a topic of another format.
  const { stackTraceLimit } = Error
  Error.stackTraceLimit = 0
  try {
    return { decoded: unwrapped(codec.decode(value)) }
  } catch (error) {
    return { problem: problemOf(error) }
  } finally {
    Error.stackTraceLimit = stackTraceLimit
  }
}

function countFields(objects: readonly DecodedVersion[]): Map<string, number> {
  const counts = new Map<string, number>()
  for (const { fields } of objects) for (const name of fields.keys()) counts.set(name, (counts.get(name) ?? 0) + 1)
  return new Map([...counts].sort((a, b) => b[1] - a[1]).slice(0, MAX_COUNTED_FIELDS))
}
