// What a Kafka Connect schema says about a table's columns.
import { isFields } from '../merge-patch.js'
import { Layout } from './layout.js'
import { type Convert, decimal, TEMPORAL_TYPES, variableDecimal } from './values.js'

/** As JsonConverter writes it. */
export interface ConnectSchema {
  type?: string
  name?: string
  field?: string
  optional?: boolean
  default?: unknown
  parameters?: Record<string, string>
  fields?: ConnectSchema[]
  items?: ConnectSchema
}

export interface Column {
  convert: Convert | undefined
  /** The default of a column that may be NULL. By default, converters write it in place of NULL. */
  standIn: unknown
  nullDoubt: NullDoubt
}

/**
 * Whether a null may stand for an unchanged TOAST value, since the column's type may have no placeholder. `if-large`
 * is for schemas of which that is rare, and counts only where the row is known to have held a large value.
 */
export type NullDoubt = 'never' | 'if-large' | 'always'

/** By name. */
export type Columns = ReadonlyMap<string, Column>

export interface Shape {
  /** Of a key, or of a flattened event. */
  own: Columns
  /** Of an envelope's row. */
  after: Columns
  layout: Layout | undefined
}

const TYPE_NAMES = new Map([
  ['org.apache.kafka.connect.data.Date', 'date'],
  ['org.apache.kafka.connect.data.Time', 'time-ms'],
  ['org.apache.kafka.connect.data.Timestamp', 'timestamp-ms'],
  ['io.debezium.time.Date', 'date'],
  ['io.debezium.time.Time', 'time-ms'],
  ['io.debezium.time.MicroTime', 'time-us'],
  ['io.debezium.time.NanoTime', 'time-ns'],
  ['io.debezium.time.Timestamp', 'timestamp-ms'],
  ['io.debezium.time.MicroTimestamp', 'timestamp-us'],
  ['io.debezium.time.NanoTimestamp', 'timestamp-ns'],
])

function converterOf({ type, name = '', parameters, items }: ConnectSchema): Convert | undefined {
  if (name === 'org.apache.kafka.connect.data.Decimal') return decimal(Number(parameters?.scale))
  if (name === 'io.debezium.data.VariableScaleDecimal') return variableDecimal
  const convertItem = type === 'array' && items && converterOf(items)
  if (convertItem) return (list) => (list as unknown[]).map((item) => (item === null ? null : convertItem(item)))
  return TEMPORAL_TYPES.get(TYPE_NAMES.get(name) ?? '')
}

/** By PostgreSQL's names, which the connector's `column.propagate.source.type` adds to the schema. */
const MARKED_ARRAYS = /^_(text|varchar|bpchar|jsonb?|bytea|int[48]|date|uuid)$/i

/** A schema doesn't tell text[] from inet[] or citext[], nor bigint[] from oid[], nor any of them from a domain over it. */
function nullDoubtOf({ type, name = '', items, parameters }: ConnectSchema): NullDoubt {
  if (items) {
    const sourceType = parameters?.['__debezium.source.column.type']
    if (sourceType) return MARKED_ARRAYS.test(sourceType) ? 'never' : 'always'
    const isUsuallyMarked = items.name
      ? /\.(Json|Uuid|Date)$/.test(items.name)
      : /^(int(32|64)?|long|bytes)$/.test(String(items.type))
    return isUsuallyMarked ? 'if-large' : 'always'
  }
  if (/\.(Geometry|Geography|SparseDoubleVector)$/.test(name)) return 'always'
  return /(Decimal|\.Bits)$/.test(name) || (type === 'string' && name === '') ? 'if-large' : 'never'
}

function columnsOf(schema: ConnectSchema | undefined): Columns {
  const columns = new Map<string, Column>()
  for (const field of schema?.fields ?? []) {
    const standIn = field.optional ? (field.default ?? undefined) : undefined
    columns.set(String(field.field), { convert: converterOf(field), standIn, nullDoubt: nullDoubtOf(field) })
  }
  return columns
}

export function shapeOf(schema: ConnectSchema): Shape {
  const after = columnsOf(schema.fields?.find(({ field }) => field === 'after'))
  return { own: columnsOf(schema), after, layout: Layout.of(after) }
}

/** Undoes Connect's Avro converter. `named` collects the records that later fields may refer to. */
export function fromAvroSchema(avro: unknown, named = new Map<string, ConnectSchema>()): ConnectSchema {
  if (typeof avro === 'string') return named.get(avro.slice(avro.lastIndexOf('.') + 1)) ?? { type: avro }
  if (Array.isArray(avro)) {
    const branches = avro.filter((branch) => branch !== 'null').map((branch) => fromAvroSchema(branch, named))
    return { ...(branches.length === 1 && branches[0]), optional: branches.length < avro.length }
  }
  if (!isFields(avro)) return {}
  const schema: ConnectSchema = {
    type: avro['connect.type'] === 'int16' ? 'int16' : String(avro.type),
    name: avro['connect.name'] as string | undefined,
    parameters: avro['connect.parameters'] as Record<string, string> | undefined,
  }
  if (avro.items) schema.items = fromAvroSchema(avro.items, named)
  if (Array.isArray(avro.fields)) {
    schema.fields = avro.fields.map(({ name, type }) => ({ ...fromAvroSchema(type, named), field: name }))
    named.set(String(avro.name).split('.').at(-1) as string, schema)
  }
  schema.default = fromAvroDefault(avro['connect.default'], schema)
  return schema
}

/** Avro's JSON spells each byte as one character. */
function fromAvroDefault(value: unknown, { type, fields, items }: ConnectSchema): unknown {
  if (type === 'bytes' && typeof value === 'string') return Buffer.from(value, 'latin1').toString('base64')
  if (items && Array.isArray(value)) return value.map((item) => fromAvroDefault(item, items))
  if (!fields || !isFields(value)) return value
  return Object.fromEntries(fields.map((each) => [each.field, fromAvroDefault(value[String(each.field)], each)]))
}

/** The value as JsonConverter would have written it. */
export function fromAvroValue(value: unknown, schema: ConnectSchema | undefined): unknown {
  if (value instanceof Buffer) return value.toString('base64')
  if (Array.isArray(value)) return value.map((item) => fromAvroValue(item, schema?.items))
  if (isFields(value)) {
    if (!schema?.fields) return value
    for (const field of schema.fields) value[field.field as string] = fromAvroValue(value[field.field as string], field)
    return value
  }
  if (typeof value !== 'number') return value
  if (!Number.isFinite(value)) return String(value)
  for (let digits = 1; schema?.type === 'float' && digits < 10; digits++) {
    const short = Number(value.toPrecision(digits))
    if (Math.fround(short) === value) return short
  }
  return value
}
