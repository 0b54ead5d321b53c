import { problemOf } from '../../../base/errors.js'
import { framedByHeader, type Role } from '../../../client/read/record-schemas.js'
import { parseJson, stringifyJson } from '../../../codecs/exact-json.js'
import { CLOSE_BRACE } from '../../../codecs/json-text.js'
import { textAt } from '../../../codecs/primitives.js'
import type { SchemaRegistry } from '../../../codecs/registry/client.js'
import type { RegistryCodec } from '../../../codecs/registry/registry-codec.js'
import type { RecordGroup } from '../../../protocol/records.js'
import { isFields } from '../../logic/merge-patch.js'
import { invalidEvent, settingNeeded } from '../errors.js'
import { MAX_SCHEMAS } from '../limits.js'
import { Cells, type RowLayout } from '../rows/layout.js'
import { connectAvro, type DecodedAvro } from './avro.js'
import { type ConnectSchema, type EventSchema, shapeOf } from './schema.js'

const PAYLOAD_FIELD = ',"payload":'

/** Whether `JSON.parse` can't have rounded anything in it. Nested values are left to the exact parser. */
function isExact(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER
  if (typeof value !== 'object' || value === null) return true
  if (depth === 0) return false
  for (const name in value) if (!isExact((value as Record<string, unknown>)[name], depth - 1)) return false
  return true
}

const ENVELOPE_FIELD = /^(before|after|source|op|ts_[mun]s|transaction|updateDescription)$/

/** A flattened row of an audit table may have the columns `op`, `before` and `after`. They hold text, and it has a key. */
export function isEnvelope(value: unknown): value is Record<string, unknown> & { op: string } {
  if (!isFields(value) || typeof value.op !== 'string') return false
  if (isFields(value.source) || isFields(value.after) || isFields(value.before)) return true
  return ('after' in value || 'before' in value) && Object.keys(value).every((name) => ENVELOPE_FIELD.test(name))
}

const USUAL_START = /^\{"before":null,"after":/
const ROW_AT = '{"before":null,"after":'.length
const USUAL_END =
  /,"source":\{"version":"[^"]*","connector":"postgresql","name":"([^"\\]*)","ts_ms":(\d+),"snapshot":(?:null|"(\w+)"),"db":"([^"\\]*)",[^{}]*?"schema":"([^"\\]*)","table":"([^"\\]*)",[^{}]*?"lsn":(\d+),[^{}]*\},"transaction":(?:null|\{[^{}]*\}),"op":"(\w)"[^{}]*\}$/y

/** Most of PostgreSQL's envelopes are laid out alike, and only their row, a third of the text, needs parsing. */
function parseUsualEnvelope(text: string, layout: RowLayout | undefined): unknown {
  // `startsWith` takes several times as long.
  if (!USUAL_START.test(text)) return undefined
  const cells = layout?.cut(text, ROW_AT)
  const rowEnd = cells?.texts ? ROW_AT + cells.texts[0].length : text.indexOf(',"source":{"version":')
  USUAL_END.lastIndex = rowEnd
  const match = rowEnd > 0 && USUAL_END.exec(text)
  if (!match) return undefined
  // Destructuring would iterate.
  const source = {
    connector: 'postgresql',
    name: match[1],
    ts_ms: Number(match[2]),
    snapshot: match[3],
    db: match[4],
    schema: match[5],
    table: match[6],
    lsn: Number(match[7]),
  }
  return { before: null, after: cells ?? JSON.parse(text.slice(ROW_AT, rowEnd)), source, op: match[8] }
}

/** Every envelope has a time in nanoseconds, but only the row's numbers must be exact. */
function parsePayload(text: string, layout?: RowLayout): unknown {
  try {
    const value: unknown = parseUsualEnvelope(text, layout) ?? JSON.parse(text)
    const row = isEnvelope(value) ? value.after : value
    if (row instanceof Cells || isExact(row, 3)) return value
  } catch {
    // The exact parser says what is wrong.
  }
  try {
    return parseJson(text)
  } catch (error) {
    throw invalidEvent(problemOf(error))
  }
}

/** Reads the keys or the values of a topic: JSON with or without a schema, or Avro. */
export class Payloads {
  /** Of the last payload that was read. Undefined if it came without a schema. */
  shape: EventSchema | undefined
  readonly avro: RegistryCodec<DecodedAvro> | undefined
  readonly #role: Role
  readonly #shapes = new Map<string, EventSchema>()
  /** Each event repeats its schema, which is most of it. Comparing those bytes costs far less than parsing them. */
  #prefix: { bytes: Buffer; shape: EventSchema } | undefined

  constructor(role: Role, registry: SchemaRegistry | undefined) {
    this.#role = role
    this.avro = registry && connectAvro(registry, role)
  }

  /** Not for a null. A key, and an envelope's new row, may come as `Cells`. */
  read(group: RecordGroup, index: number): unknown {
    const framed = this.avro && framedByHeader(this.avro, group, index, this.#role)
    if (framed) return this.#readAvro(framed)
    const { buffer } = group
    const isKey = this.#role === 'key'
    const start = (isKey ? group.keyStart : group.valueStart)[index]
    const length = (isKey ? group.keyLength : group.valueLength)[index]
    const end = start + length
    if (length > 0 && buffer[start] === 0) return this.#readAvro(buffer.subarray(start, end))
    const prefix = this.#prefix
    const payloadAt = start + (prefix?.bytes.length ?? length)
    if (
      prefix &&
      payloadAt < end &&
      buffer[end - 1] === CLOSE_BRACE &&
      prefix.bytes.compare(buffer, start, payloadAt) === 0
    ) {
      this.shape = prefix.shape
      const text = textAt(buffer, payloadAt, end - 1 - payloadAt)
      const key = isKey ? prefix.shape.ownLayout.cut(text, 0) : undefined
      return key?.texts?.[0].length === text.length ? key : parsePayload(text, prefix.shape.afterLayout)
    }
    return this.#readWhole(textAt(buffer, start, length))
  }

  #readWhole(text: string): unknown {
    const value = parsePayload(text)
    this.shape = undefined
    const isWrapped = isFields(value) && 'payload' in value && Object.keys(value).length === 2
    if (!isWrapped || !(value.schema === null || (isFields(value.schema) && typeof value.schema.type === 'string')))
      return value
    // `parsePayload` took the wrapper for a row, and so has read all of it exactly.
    const { schema, payload } = value
    if (schema === null) return payload
    const shape = this.#shapeOf(schema as ConnectSchema)
    const prefix = text.slice(0, text.indexOf(PAYLOAD_FIELD) + PAYLOAD_FIELD.length)
    if (prefix.startsWith('{"schema":') && isWholePrefix(prefix)) this.#prefix = { bytes: Buffer.from(prefix), shape }
    this.shape = shape
    return payload
  }

  #readAvro(bytes: Buffer): unknown {
    if (!this.avro) {
      throw settingNeeded(
        'It is in the Schema Registry format, and no registry was named.',
        'Give --schema-registry, or debezium.registry.',
      )
    }
    const { payload, shape } = this.avro.decode(bytes)
    this.shape = shape
    return payload
  }

  #shapeOf(schema: ConnectSchema): EventSchema {
    const text = stringifyJson(schema)
    let shape = this.#shapes.get(text)
    if (!shape) {
      if (this.#shapes.size >= MAX_SCHEMAS) this.#shapes.clear()
      shape = shapeOf(schema)
      this.#shapes.set(text, shape)
    }
    return shape
  }
}

/** False if the `payload` that it ends with is a name inside the schema. */
function isWholePrefix(prefix: string): boolean {
  try {
    JSON.parse(`${prefix}null}`)
    return true
  } catch {
    return false
  }
}
