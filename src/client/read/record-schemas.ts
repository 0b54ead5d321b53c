// The Schema Registry's side of fetched records. A serializer may put the schema id in a header, not before the bytes.
import type { Codec, CodecContext } from '../../codecs/codec.js'
import { withSchemaIdHeader } from '../../codecs/registry/frame.js'
import type { RecordGroup } from '../../protocol/records.js'

export type Role = CodecContext['role']
type Preparer = Pick<Codec<unknown>, 'prepareDecode'>

/** The key or value behind the schema id from its header, if it has one and the codec takes schemas. */
export function framedByHeader(codec: Preparer, group: RecordGroup, index: number, role: Role): Buffer | undefined {
  if (!codec.prepareDecode || !group.hasHeaders(index)) return undefined
  return withSchemaIdHeader(group[role](index), group.headers(index), role)
}

/** The key or value as the codec has to be given it. */
export function bytesFor(codec: Preparer, group: RecordGroup, index: number, role: Role): Buffer | null {
  return framedByHeader(codec, group, index, role) ?? group[role](index)
}

/** Has the codecs load the schemas of a group's records, or only of those that have a key. */
export function prepareGroup(
  group: RecordGroup,
  key: Preparer,
  value: Preparer,
  records: 'all' | 'keyed' = 'all',
): Promise<void> | undefined {
  if (!key.prepareDecode && !value.prepareDecode) return undefined
  const { buffer, keyStart, keyLength, valueStart, valueLength } = group
  const loads = new Set<Promise<void>>()
  const prepare = (codec: Preparer, i: number, role: Role, start: number, length: number): void => {
    if (length < 0) return
    const framed = framedByHeader(codec, group, i, role)
    const loading = framed
      ? codec.prepareDecode?.(framed, 0, framed.length)
      : codec.prepareDecode?.(buffer, start, start + length)
    if (loading) loads.add(loading)
  }
  for (let i = 0; i < group.count; i++) {
    if (records === 'keyed' && keyLength[i] < 0) continue
    prepare(key, i, 'key', keyStart[i], keyLength[i])
    prepare(value, i, 'value', valueStart[i], valueLength[i])
  }
  return loads.size > 0 ? Promise.all(loads).then(() => {}) : undefined
}
