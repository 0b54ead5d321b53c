import { isDeepStrictEqual } from 'node:util'
import { invalidOption } from '../../base/options.js'
import { canonicalJson } from '../../codecs/exact-json.js'
import { TOAST_ROW_BYTES } from '../limits.js'
import { isFields } from '../merge-patch.js'
import type { State } from '../state.js'
import type { DebeziumOptions } from '../types.js'
import { decimalInDoubt, invalidEvent, settingNeeded } from './errors.js'
import { type Cells, CutRow, cellValue } from './layout.js'
import { type Placeholder, placeholderOf } from './placeholder.js'
import type { Column, Columns } from './schema.js'
import { COMPOSITE, MARKED, TEXT, Traits } from './traits.js'
import {
  type Convert,
  decimal,
  isLikelyDecimal,
  isVariableDecimal,
  isWord,
  mayBeDecimal,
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
  doubtful: Doubt[] | undefined
}

interface Doubt {
  name: string
  newName: string
  /** Whether only an earlier state of the row can clear it. */
  needsEarlier: boolean
}

/** A row as an event has it. */
export interface RowImage {
  after: unknown
  columns: Columns | undefined
  /** Whether unchanged values may be left out. Those that `before` has are not. */
  mayOmit: boolean
  before: unknown
}

/** In `types`: every column that is not named. */
const OTHERS = '*'
/** Types that leave a value as it is. `nullable` also says that its null means NULL. */
const PLAIN_TYPES = ['plain', 'nullable']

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

function parseType(column: string, type: string): Convert | undefined {
  if (PLAIN_TYPES.includes(type)) return undefined
  if (column === OTHERS) {
    throw invalidOption(`All other columns are given the type "${type}".`, `Use ${PLAIN_TYPES.join(' or ')} for "*".`)
  }
  const scale = /^decimal\((-?\d{1,5})\)$/.exec(type)?.[1]
  const convert = scale ? decimal(Number(scale)) : TEMPORAL_TYPES.get(type)
  if (convert)
    return (value) =>
      Array.isArray(value) ? value.map((item) => (item === null ? null : convert(item))) : convert(value)
  const names = ['decimal(SCALE)', ...TEMPORAL_TYPES.keys(), ...PLAIN_TYPES]
  throw invalidOption(`The column "${column}" is given the type "${type}".`, `Use one of ${names.join(', ')}.`)
}

/** Turns an event's key and row into the destination's. */
export class Rows {
  readonly traits = new Traits()
  readonly #picks: Pick[] | undefined
  readonly #types = new Map<string, Convert>()
  readonly #nullable = new Set<string>()
  readonly #areOthersPlain: boolean
  readonly #trustsDefaults: boolean
  readonly #placeholder: Placeholder

  constructor({ columns, types = {}, trustDefaults = false, placeholder }: DebeziumOptions) {
    if (placeholder === '' || placeholder === 'hex:') {
      throw invalidOption('The placeholder is empty.', "Give the connector's unavailable.value.placeholder.")
    }
    this.#picks = columns && parsePicks(columns)
    for (const [column, type] of Object.entries(types)) {
      const convert = parseType(column, type)
      if (type === 'nullable') this.#nullable.add(column)
      if (column !== OTHERS && type !== 'nullable') this.#types.set(column, convert ?? ((value) => value))
    }
    this.#areOthersPlain = Object.hasOwn(types, OTHERS)
    this.#trustsDefaults = trustDefaults
    this.#placeholder = placeholderOf(placeholder)
  }

  /** The one column's value, or canonical JSON of several. A transform may have taken the value out of its struct. */
  key(payload: unknown, columns: Columns | undefined): string {
    const names = isFields(payload) ? Object.keys(payload) : []
    const fields = payload as Fields
    for (const name of names) {
      if (this.#placeholder.test(fields[name])) {
        throw settingNeeded(
          `The key column "${name}" holds Debezium's placeholder.`,
          'Set REPLICA IDENTITY FULL on the table.',
        )
      }
      fields[name] = this.#convert(name, fields[name], columns?.get(name), columns)
    }
    const key = names.length === 1 ? fields[names[0]] : payload
    if (key === null) throw keyMissing()
    if (typeof key !== 'string') return Number.isSafeInteger(key) ? String(key) : canonicalJson(key)
    if (!key.isWellFormed()) throw invalidEvent('Its key is not valid Unicode.')
    return key
  }

  /** Whether the key is one whole number, and any other in its place would be taken as it is. */
  isPlainNumber(payload: unknown, columns: Columns | undefined): boolean {
    const [name, ...others] = isFields(payload) ? Object.keys(payload) : []
    if (name === undefined || others.length > 0 || this.#types.has(name)) return false
    const column = columns?.get(name)
    return Number.isSafeInteger((payload as Fields)[name]) && !column?.convert && column?.standIn === undefined
  }

  /**
   * The destination's value, just as `row` and `fillIn` would give it. Undefined if there is anything to decide, which
   * is left to them. The earlier state of the row is at `key` in `state`.
   */
  quickText({ after, mayOmit }: RowImage, state: State, key: Buffer): string | undefined {
    if (!(after instanceof CutRow) || this.#picks || this.#types.size > 0) return undefined
    const { layout, cells } = after
    const { slots } = layout
    let earlier: Cells | null = null
    let text = ''
    for (let at = 0; at < slots.length; at++) {
      const { name, lead, convert, standIn, nullDoubt } = slots[at]
      let cell = cells[at + 1]
      const isNull = cell === 'null'
      const isUnchanged = cell[0] === '"' && this.#placeholder.cells.includes(cell)
      if (isUnchanged || (isNull && mayOmit && nullDoubt !== 'never')) {
        earlier ??= state.seek(key) ? layout.cut(state.text(), 0) : null
        // A character takes up to three bytes.
        if (!earlier || (isNull && 3 * earlier[0].length >= TOAST_ROW_BYTES)) return undefined
        if (isUnchanged) {
          this.traits.add(name, MARKED)
          cell = earlier[at + 1]
        }
      } else if (!isNull) {
        if (standIn !== undefined && !this.#trustsDefaults && cellValue(cell) === standIn) return undefined
        // What a plain value is converted to is text that needs no escapes.
        if (convert) cell = `"${convert(cellValue(cell))}"`
        else if (cell[0] !== '"' && cell.includes('.')) cell = String(Number(cell))
      }
      text += lead + cell
    }
    return `${text}}`
  }

  /** It reuses `after`. */
  row(image: RowImage): Row {
    const after: unknown = image.after instanceof CutRow ? JSON.parse(image.after.cells[0]) : image.after
    if (!isFields(after)) throw invalidEvent('It has no row.')
    const row: Row = { fields: this.#picks ? {} : after, unchanged: undefined, doubtful: undefined }
    if (!this.#picks) for (const name in after) this.#put(row, name, name, after[name], image)
    for (const { name, newName, isOptional } of this.#picks ?? []) {
      if (Object.hasOwn(after, name)) this.#put(row, name, newName, after[name], image)
      else if (!isOptional) {
        throw settingNeeded(
          `It has no column "${name}", only ${Object.keys(after).join(', ')}.`,
          `Check the name and the connector's column.include.list, or write "${name}?" for a column that was added later.`,
        )
      }
    }
    return row
  }

  /** Notes which columns of a schemaless row are text. */
  learn({ after, columns }: RowImage): void {
    if (columns || !isFields(after)) return
    for (const name in after) {
      for (const item of [after[name]].flat()) {
        if (typeof item === 'string' && !mayBeDecimal(item)) this.traits.add(name, TEXT)
      }
    }
  }

  #put(row: Row, name: string, newName: string, value: unknown, image: RowImage): void {
    const column = image.columns?.get(name)
    if (this.#placeholder.test(value)) {
      this.traits.add(name, MARKED)
      row.unchanged ??= []
      row.unchanged.push(newName)
      row.fields[newName] = null
      return
    }
    if (value === null && image.mayOmit) this.#doubt(row, name, newName, column, image.before)
    else if (!column && typeof value === 'object' && value !== null && !isVariableDecimal(value)) {
      this.traits.add(name, COMPOSITE)
    }
    const converted = this.#convert(name, value, column, image.columns)
    if (converted !== value || this.#picks) row.fields[newName] = converted
  }

  #doubt(row: Row, name: string, newName: string, column: Column | undefined, before: unknown): void {
    const doubt = column?.nullDoubt ?? (this.traits.has(name, COMPOSITE) ? 'always' : 'if-large')
    if (doubt === 'never' || this.traits.has(name, MARKED)) return
    // Short of REPLICA IDENTITY FULL, an old row comes only now and then, and with null for all but its key.
    const hasBefore = isFields(before)
    if ((hasBefore && (before[name] ?? null) !== null) || this.#isNullable(name)) return
    row.doubtful ??= []
    row.doubtful.push({ name, newName, needsEarlier: doubt === 'always' && !hasBefore })
  }

  #isNullable(name: string): boolean {
    return this.#nullable.has(name) || this.#nullable.has(OTHERS)
  }

  #convert(name: string, value: unknown, column: Column | undefined, columns: Columns | undefined): unknown {
    if (value === null) return null
    if (column?.standIn !== undefined && !this.#trustsDefaults && isDeepStrictEqual(value, column.standIn)) {
      throw mayBeNull(name)
    }
    const convert = (this.#types.size > 0 && this.#types.get(name)) || column?.convert
    if (convert) return convert(value)
    return columns ? value : this.#untyped(name, value)
  }

  #untyped(name: string, value: unknown): unknown {
    if (Array.isArray(value)) return value.map((item) => this.#untyped(name, item))
    if (typeof value !== 'string') return isVariableDecimal(value) ? variableDecimal(value) : value
    if (this.#areOthersPlain || this.#nullable.has(name)) return value
    if (!mayBeDecimal(value)) this.traits.add(name, TEXT)
    // The column's type may have been altered since it held text.
    else if (isLikelyDecimal(value) || !(this.traits.has(name, TEXT) || isWord(value))) throw decimalInDoubt(name)
    return value
  }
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
