import { invalidOption } from '../../base/options.js'
import { canonicalJson, parseJson, stringifyJson } from '../../codecs/exact-json.js'
import { TOAST_ARRAY_ITEMS, TOAST_ROW_BYTES } from '../limits.js'
import { isFields } from '../merge-patch.js'
import type { DebeziumOptions } from '../types.js'
import { invalidEvent, settingNeeded, valueUnknown } from './errors.js'
import { placeholderTest } from './placeholder.js'
import type { Columns } from './schema.js'
import {
  type Convert,
  decimal,
  isVariableDecimal,
  looksLikeDecimal,
  TEMPORAL_TYPES,
  variableDecimal,
} from './values.js'

type Fields = Record<string, unknown>

interface Pick {
  name: string
  newName: string
  isOptional: boolean
}

export interface Row {
  fields: Fields
  /** The fields that hold the placeholder. */
  unchanged: string[] | undefined
  /** The fields that hold a null which may mean the same. */
  doubtful: string[] | undefined
}

function parsePicks(columns: readonly string[]): Pick[] {
  const remedy = 'List each as name or name:newName, and give no new name twice.'
  if (columns.length === 0) throw invalidOption('The list of columns is empty.', remedy)
  const picks = columns.map((column) => {
    const [, name, optional, newName = name] = /^([^:?]+)(\?)?(?::([^:]+))?$/.exec(column) ?? []
    if (name === undefined || newName === '__proto__')
      throw invalidOption(`The column "${column}" can't be read.`, remedy)
    return { name, newName, isOptional: optional !== undefined }
  })
  if (new Set(picks.map(({ newName }) => newName)).size < picks.length)
    throw invalidOption('Two columns have one name.', remedy)
  return picks
}

function parseType(column: string, type: string): Convert {
  const scale = /^decimal\((-?\d{1,5})\)$/.exec(type)?.[1]
  const convert =
    type === 'plain' ? (value: unknown) => value : scale ? decimal(Number(scale)) : TEMPORAL_TYPES.get(type)
  if (convert)
    return (value) =>
      Array.isArray(value) ? value.map((item) => (item === null ? null : convert(item))) : convert(value)
  const names = ['decimal(SCALE)', ...TEMPORAL_TYPES.keys(), 'plain']
  throw invalidOption(`The column "${column}" is given the type "${type}".`, `Use one of ${names.join(', ')}.`)
}

/** Turns an event's key and row into the destination's. */
export class Rows {
  readonly #picks: Pick[] | undefined
  readonly #types: Map<string, Convert>
  readonly #trustsDefaults: boolean
  readonly #isPlaceholder: (value: unknown) => boolean

  constructor({ columns, types = {}, trustDefaults = false, placeholder }: DebeziumOptions) {
    if (placeholder === '' || placeholder === 'hex:') {
      throw invalidOption('The placeholder is empty.', "Give the connector's unavailable.value.placeholder.")
    }
    this.#picks = columns && parsePicks(columns)
    this.#types = new Map(Object.entries(types).map(([column, type]) => [column, parseType(column, type)]))
    this.#trustsDefaults = trustDefaults
    this.#isPlaceholder = placeholderTest(placeholder)
  }

  /** The one column's value, or canonical JSON of several. A transform may have taken the value out of its struct. */
  key(payload: unknown, columns: Columns | undefined): string {
    const names = isFields(payload) ? Object.keys(payload) : []
    const fields = payload as Fields
    for (const name of names) {
      if (this.#isPlaceholder(fields[name])) {
        throw settingNeeded(
          `The key column "${name}" holds Debezium's placeholder.`,
          'Set REPLICA IDENTITY FULL on the table.',
        )
      }
      fields[name] = this.#convert(name, fields[name], columns)
    }
    const key = names.length === 1 ? fields[names[0]] : payload
    if (key === null) throw keyMissing()
    if (typeof key !== 'string') return Number.isSafeInteger(key) ? String(key) : canonicalJson(key)
    if (!key.isWellFormed()) throw invalidEvent('Its key is not valid Unicode.')
    return key
  }

  /** It reuses `after`. */
  row(after: unknown, columns: Columns | undefined): Row {
    if (!isFields(after)) throw invalidEvent('It has no row.')
    const row: Row = { fields: this.#picks ? {} : after, unchanged: undefined, doubtful: undefined }
    if (!this.#picks) for (const name in after) this.#put(row, name, name, after[name], columns)
    for (const { name, newName, isOptional } of this.#picks ?? []) {
      if (Object.hasOwn(after, name)) this.#put(row, name, newName, after[name], columns)
      else if (!isOptional) {
        throw settingNeeded(
          `It has no column "${name}", only ${Object.keys(after).join(', ')}.`,
          `Check the name and the connector's column.include.list, or write "${name}?" for a column that was added later.`,
        )
      }
    }
    return row
  }

  #put(row: Row, name: string, newName: string, value: unknown, columns: Columns | undefined): void {
    if (this.#isPlaceholder(value)) {
      row.unchanged = [...(row.unchanged ?? []), newName]
      row.fields[newName] = null
      return
    }
    if (value === null && columns?.get(name)?.isNullIfUnchanged && !this.#types.has(name)) {
      row.doubtful = [...(row.doubtful ?? []), newName]
    }
    const converted = this.#convert(name, value, columns)
    if (converted !== value || this.#picks) row.fields[newName] = converted
  }

  #convert(name: string, value: unknown, columns: Columns | undefined): unknown {
    if (value === null) return null
    const column = columns?.get(name)
    if (column && value === column.standIn && !this.#trustsDefaults) throw mayBeNull(name)
    const convert = (this.#types.size > 0 && this.#types.get(name)) || column?.convert
    if (convert) return convert(value)
    return columns ? value : untyped(name, value)
  }
}

function untyped(name: string, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => untyped(name, item))
  if (typeof value !== 'string') return isVariableDecimal(value) ? variableDecimal(value) : value
  if (!looksLikeDecimal(value)) return value
  throw settingNeeded(
    `The column "${name}" looks like a decimal in base64, and without a schema its scale is unknown.`,
    `Set schemas.enable=true on the converters or decimal.handling.mode=string on the connector; or say what it is, with --type "${name}=decimal(2)" or --type "${name}=plain".`,
    { column: name },
  )
}

function mayBeNull(name: string): unknown {
  return settingNeeded(
    `The column "${name}" may be NULL and holds its default, which converters write in place of NULL.`,
    'Set value.converter.replace.null.with.default=false (for Avro, ignore.default.for.nullables=true), and confirm that with --trust-defaults.',
    { column: name },
  )
}

export function keyMissing(): unknown {
  return settingNeeded('It has no key.', "Give the table a primary key, or set the connector's message.key.columns.")
}

/** Copies the unchanged fields from an earlier state of the row, or throws. */
export function fillIn(
  { fields, unchanged = [], doubtful = [] }: Row,
  earlier: Buffer | undefined,
  isMoved: boolean,
): void {
  const known = earlier?.length ? (parseJson(earlier.toString()) as Fields) : {}
  for (const name of unchanged) {
    if (Object.hasOwn(known, name)) fields[name] = known[name]
    else {
      const lack = isMoved ? "its old key's row was not found" : 'no earlier state of the row has it'
      throw valueUnknown(name, `the event holds Debezium's placeholder for an unchanged value, and ${lack}`)
    }
  }
  const fewestItems = (earlier?.length ?? 0) >= TOAST_ROW_BYTES ? 1 : TOAST_ARRAY_ITEMS
  for (const name of doubtful) {
    const items = known[name]
    if (!Array.isArray(items) || items.length < fewestItems) continue
    throw valueUnknown(name, 'for a large array of this type, Debezium writes null both for NULL and for no change')
  }
}

export const rowText = ({ fields }: Row): string => stringifyJson(fields)
