import { isDeepStrictEqual } from 'node:util'
import { isKeyfoldError, KeyfoldError } from '../../../base/errors.js'
import { invalidOption } from '../../../base/options.js'
import { canonicalJson, parseJson } from '../../../codecs/exact-json.js'
import { withoutSpaces } from '../../../codecs/json-text.js'
import type { DebeziumOptions } from '../../types.js'
import {
  decimalsInDoubt,
  defaultInDoubt,
  documentMissing,
  invalidEvent,
  keyMissing,
  settingNeeded,
  valueUnknown,
} from '../errors.js'
import { MAX_COLUMNS } from '../limits.js'
import type { Column, Columns } from '../read/schema.js'
import { ColumnTypes } from './column-types.js'
import { Cells, textOf } from './layout.js'
import { type OutputField, Picks } from './picks.js'
import { placeholderTest } from './placeholder.js'
import { type HeldRow, type RowImage, UnchangedValues } from './toast.js'
import { ColumnTraits, DOCUMENT_ID, MARKED, TEXT, UNSIGNED, UndecidedColumns } from './traits.js'
import {
  isPaddedAndShort,
  isSpelledNumber,
  isVariableDecimal,
  mayBeDecimal,
  unsignedLong,
  variableDecimal,
} from './values.js'

/** The field of a document's key. */
const ID = 'id'
/** A decimal has no placeholder. */
const NO_DECIMAL = TEXT | MARKED

/** Turns an event's key and row into the destination's. */
export class Rows {
  readonly traits = new ColumnTraits()
  readonly types: ColumnTypes
  readonly unchanged: UnchangedValues
  readonly #picks: Picks
  readonly #trustsDefaults: boolean
  readonly #isPlaceholder: (value: unknown) => boolean
  /** The schemaless columns that have held what may be a decimal, and whether other text can't clear them. */
  readonly #suspects = new Map<string, boolean>()

  constructor({ columns, types, trustDefaults = false, placeholder }: DebeziumOptions) {
    if (placeholder === '' || placeholder === 'hex:') {
      throw invalidOption('The placeholder is empty.', "Give the connector's unavailable.value.placeholder.")
    }
    this.#picks = new Picks(columns)
    this.types = new ColumnTypes(types)
    this.unchanged = new UnchangedValues(this.traits, this.types)
    this.#trustsDefaults = trustDefaults
    this.#isPlaceholder = placeholderTest(placeholder)
  }

  /**
   * The one column's value, or canonical JSON of several. A transform may have taken the value out of its struct.
   * `image` is missing for a tombstone.
   */
  key(payload: unknown, columns: Columns | undefined, image: RowImage | undefined): string {
    const cells = Cells.of(payload)
    const { names = [], values = [] } = cells ?? {}
    const hasId = image ? isDocument(image) : this.traits.has(ID, DOCUMENT_ID)
    for (let at = 0; at < names.length; at++) {
      const name = names[at]
      const value = values[at]
      // The order of an id's fields counts, so it is kept.
      if (hasId && typeof value === 'string')
        values[at] = name === ID ? withoutSpaces(Buffer.from(value)).toString() : value
      else if (this.#isPlaceholder(value)) throw keyUnknown(name)
      else if (value !== null) values[at] = this.#keyValue(name, value, columns, image)
    }
    if (hasId) this.traits.add(ID, DOCUMENT_ID | TEXT)
    this.unchanged.keyColumns = names
    if (cells && names.length !== 1)
      return canonicalJson(Object.fromEntries(names.map((name, at) => [name, values[at]])))
    const key = cells ? values[0] : payload
    if (key === null) throw keyMissing()
    if (typeof key !== 'string') return Number.isSafeInteger(key) ? String(key) : canonicalJson(key)
    if (key.isWellFormed()) return key
    throw invalidEvent('Its key is not valid Unicode.', 'Name a dead-letter topic to set such records aside.')
  }

  row(image: RowImage): HeldRow {
    const after = Cells.of(isDocument(image) ? documentOf(image) : image.after)
    if (!after) throw invalidEvent('It has no row.')
    const { slots, layout } = this.#picks.plan(after.names, image.columns)
    const row: HeldRow = { slots, layout, texts: new Array(slots.length), unchanged: undefined, nulls: undefined }
    // A document has no types to convert, and nothing left out.
    const isFinal = isDocument(image)
    for (let at = 0; at < slots.length; at++) {
      const { from } = slots[at]
      const value = after.values[from]
      const result = isFinal ? value : this.#valueOf(row, at, slots[at], value, image)
      // What a value is converted to needs no escapes.
      row.texts[at] =
        result === value ? after.textAt(from) : typeof result === 'string' ? `"${result}"` : textOf(result)
    }
    return row
  }

  /** Stops if the event and the row's JSON differ in a column that has held the placeholder. */
  checkLate(image: RowImage, text: string): void {
    const { slots, layout, texts, unchanged } = this.row(image)
    const large = [...slots.keys()].filter((at) => this.traits.has(slots[at].name, MARKED) && !unchanged?.includes(at))
    const kept = layout.pick(text, large)
    const columns = large.filter((at, i) => texts[at] !== kept[i]).map((at) => slots[at].name)
    if (columns.length === 0) return
    const why = "a later event in another partition was applied first, and may have had Debezium's placeholder for it"
    throw valueUnknown(columns, why, image.database.wholeRows)
  }

  /** Notes what an event that is yet to be applied shows about the columns. */
  learn(key: Cells | undefined, keyColumns: Columns | undefined, image: RowImage): void {
    const { columns, database } = image
    if (isDocument(image)) this.traits.add(ID, DOCUMENT_ID | TEXT)
    else if (key && !keyColumns) for (const [at, name] of key.names.entries()) this.#learnText(name, key.values[at])
    const after = Cells.of(image.after)
    if (!after) return
    for (const { name, from, column } of this.#picks.plan(after.names, columns).slots) {
      const value = after.values[from]
      if (this.#isPlaceholder(value)) this.traits.add(name, MARKED)
      else if (value !== null) {
        this.unchanged.observe(name, value, column, database)
        if (!columns) this.#learnText(name, value)
      }
    }
  }

  #keyValue(name: string, value: unknown, columns: Columns | undefined, image: RowImage | undefined): unknown {
    const converted = this.#convert(name, value, columns?.get(name), columns, false)
    if (typeof converted === 'string' || !((converted as number) < 0)) return converted
    const isUnsigned = image ? image.columns?.get(name)?.convert === unsignedLong : this.traits.has(name, UNSIGNED)
    if (!isUnsigned) return converted
    this.traits.add(name, UNSIGNED)
    return unsignedLong(converted)
  }

  /** Converts a value, or notes in `row` that the earlier state must be asked about it. */
  #valueOf(row: HeldRow, at: number, slot: OutputField, value: unknown, image: RowImage): unknown {
    const { name, column } = slot
    if (value === null) {
      const question = image.mayOmit && this.unchanged.question(slot, image)
      if (question) {
        row.nulls ??= []
        row.nulls.push(question)
      }
      return value
    }
    if (this.#isPlaceholder(value)) {
      this.traits.add(name, MARKED)
      row.unchanged ??= []
      row.unchanged.push(at)
      return value
    }
    this.unchanged.observe(name, value, column, image.database)
    return this.#convert(name, value, column, image.columns, image.isFlattened)
  }

  /** Not for a null. */
  #convert(
    name: string,
    value: unknown,
    column: Column | undefined,
    columns: Columns | undefined,
    isFlattened: boolean,
  ): unknown {
    if (column?.standIn !== undefined && !this.#trustsDefaults && isDeepStrictEqual(value, column.standIn)) {
      throw defaultInDoubt(name, isFlattened)
    }
    const convert = this.types.convertOf(name, columns !== undefined) ?? column?.convert
    if (!convert) return columns ? value : this.#untyped(name, value)
    try {
      return convert(value)
    } catch (error) {
      throw isKeyfoldError(error) ? inColumn(name, error) : error
    }
  }

  #untyped(name: string, value: unknown): unknown {
    if (Array.isArray(value)) return value.map((item) => this.#untyped(name, item))
    if (typeof value !== 'string') return isVariableDecimal(value) ? variableDecimal(value) : value
    if (this.#isText(name, value)) return value
    // No trait clears a value that other text of its column doesn't. The source is still read, for the other columns.
    throw new UndecidedColumns([name], isPaddedAndShort(value) ? 0 : NO_DECIMAL, () => this.#decimalsInDoubt(name))
  }

  #learnText(name: string, value: unknown): void {
    if (typeof value === 'string') this.#isText(name, value)
    else if (Array.isArray(value)) for (const item of value) this.#learnText(name, item)
  }

  /** Whether a schemaless string is known to be no decimal in base64. Notes what it shows about its column. */
  #isText(name: string, text: string): boolean {
    if (this.types.hasType(name)) return true
    if (!mayBeDecimal(text)) {
      // Digits show nothing: they are what a decimal becomes when the connector's decimal.handling.mode changes.
      if (!this.traits.has(name, TEXT) && !isSpelledNumber(text)) this.traits.add(name, TEXT)
      return true
    }
    // The column's type may have been altered since it held text.
    const isLasting = isPaddedAndShort(text)
    if (!isLasting && this.traits.has(name, NO_DECIMAL)) return true
    if (this.#suspects.size < MAX_COLUMNS && !this.#suspects.get(name)) this.#suspects.set(name, isLasting)
    return false
  }

  #decimalsInDoubt(first: string): KeyfoldError {
    const isOpen = ([name, isLasting]: [string, boolean]): boolean =>
      name !== first && (isLasting || !this.traits.has(name, NO_DECIMAL))
    return decimalsInDoubt([first, ...[...this.#suspects].filter(isOpen).map(([name]) => name)], this.types)
  }
}

const isDocument = ({ database, isFlattened }: RowImage): boolean => database.hasDocuments === true && !isFlattened

function documentOf({ after, database }: RowImage): unknown {
  if (typeof after === 'string') return parseJson(after)
  throw documentMissing(database.wholeRows)
}

function inColumn(column: string, { code, problem, remedy }: KeyfoldError): KeyfoldError {
  return new KeyfoldError(code, { message: `In the column "${column}": ${problem}`, remedy, details: { column } })
}

function keyUnknown(column: string): KeyfoldError {
  return settingNeeded(
    `The key column "${column}" holds Debezium's placeholder.`,
    'Set REPLICA IDENTITY FULL on the table.',
  )
}
