// A database's log may leave out a large value that an update didn't change, as PostgreSQL's does with TOAST values.
// Debezium writes a placeholder for it or, where it has none, null. These are the rules for both.

import { parseJson } from '../../../codecs/exact-json.js'
import { type Fields, isFields } from '../../logic/merge-patch.js'
import { nullInDoubt, opMissing, valueUnknown } from '../errors.js'
import { TOAST_ROW_BYTES, TOAST_VALUE_BYTES } from '../limits.js'
import type { Database } from '../read/databases.js'
import type { Column, Columns } from '../read/schema.js'
import type { ColumnTypes } from './column-types.js'
import type { RowLayout } from './layout.js'
import type { OutputField } from './picks.js'
import { type ColumnTraits, MARKED, NEVER_HIDDEN, UndecidedColumns } from './traits.js'

export interface HeldRow {
  slots: readonly OutputField[]
  layout: RowLayout
  /** The JSON of each value. */
  texts: string[]
  /** The fields that hold the placeholder. */
  unchanged: number[] | undefined
  /** The fields that hold a null which may mean the same. */
  nulls: NullField[] | undefined
}

interface NullField {
  name: string
  newName: string
  /** Its type may be one that the log hides. */
  mayHide: boolean
  /** The event says that it was null before, too. */
  wasNull: boolean
}

/** A row as an event has it. */
export interface RowImage {
  database: Database
  after: unknown
  before: unknown
  columns: Columns | undefined
  /** It has no envelope, and so a deletion may come as a bare tombstone. */
  isFlattened: boolean
  /** Whether unchanged values may be left out. */
  mayOmit: boolean
}

/** Where the unchanged values of a row are looked for. */
interface Earlier {
  /** The row's JSON. Missing or empty if it is not known. */
  text: string | undefined
  /** It was under another key. */
  isMoved: boolean
  /** It is from a snapshot that may be newer than the key change, and so may be another row. */
  isSuspect: boolean
  /** It is surely from before the event, which is then no repeat. */
  isOlder: boolean
  /** The event doesn't say whether it is an update, so there may be no earlier state. */
  mayBeNew: boolean
}

const ARRAY_HEADER_BYTES = 24
/** What a number takes, and what a length and padding add to text. */
const ITEM_BYTES = 8

/** No less than PostgreSQL takes for the value. */
function storedBytes(value: unknown): number {
  if (value === null) return 0
  if (typeof value === 'string') return Buffer.byteLength(value) + ITEM_BYTES
  if (typeof value !== 'object') return ITEM_BYTES
  return Object.values(value).reduce((sum: number, item) => sum + storedBytes(item), ARRAY_HEADER_BYTES)
}

/** The largest values are moved out first, until the row fits. They stay out if the row shrinks later. */
function mayBeOutOfLine(value: unknown, row: Fields): boolean {
  const bytes = storedBytes(value)
  if (typeof value === 'object' && bytes >= TOAST_VALUE_BYTES) return true
  const rest = Object.values(row).reduce((sum: number, other) => sum + Math.min(bytes, storedBytes(other)), 0)
  return rest >= TOAST_ROW_BYTES
}

/** Spares parsing for the many rows that have a null and nothing that could be large. */
function isSmallAndFlat(text: string): boolean {
  return 2 * Buffer.byteLength(text) < TOAST_ROW_BYTES && !text.includes('[') && !text.includes('{', 1)
}

/** In an old row that has only its key, Debezium fills NOT NULL columns with zero, in whatever way their type spells it. */
function isFiller(value: unknown): boolean {
  if (typeof value === 'object' && value !== null) return Object.values(value).every(isFiller)
  return !value || (typeof value === 'string' && /^(AA==|0(\.0+)?|\{\}|1970-01-01.*|00:00:00.*|P0Y.*)$/.test(value))
}

export class UnchangedValues {
  /** The names of the last key's fields. */
  keyColumns: readonly string[] = []
  readonly #traits: ColumnTraits
  readonly #types: ColumnTypes

  constructor(traits: ColumnTraits, types: ColumnTypes) {
    this.#traits = traits
    this.#types = types
  }

  /** Notes what a value, which is neither null nor the placeholder, shows about the nulls of its column. */
  observe(name: string, value: unknown, column: Column | undefined, database: Database): void {
    if (!database.mayHideIn(column) || this.#traits.has(name, NEVER_HIDDEN)) return
    if (!database.mayHide(value)) this.#traits.add(name, NEVER_HIDDEN)
  }

  /** Undefined if this null of an update is NULL, whatever the row held. */
  question({ name, newName, column }: OutputField, image: RowImage): NullField | undefined {
    const { before, database } = image
    const hasBefore = isFields(before)
    if (this.#types.isNullable(name) || (hasBefore && (before[name] ?? null) !== null)) return undefined
    const wasNull = hasBefore && before[name] === null && (database.before !== 'whole-or-key' || this.#isWhole(before))
    const mayHide = database.mayHideIn(column) && !this.#traits.has(name, MARKED)
    return wasNull || mayHide ? { name, newName, mayHide, wasNull } : undefined
  }

  /** The columns whose null only an earlier state of the row can show to be NULL. */
  needingEarlier({ nulls = [] }: HeldRow, database: Database): string[] {
    const isProven = ({ name, wasNull }: NullField): boolean =>
      (wasNull && database.before !== 'as-after') || this.#traits.has(name, NEVER_HIDDEN)
    return nulls.filter((field) => field.mayHide && !isProven(field)).map(({ name }) => name)
  }

  /** Copies the unchanged fields from an earlier state of the row, and checks the nulls against it. */
  fillIn(row: HeldRow, earlier: Earlier, database: Database): void {
    const { layout, texts, unchanged, nulls } = row
    const { text, isSuspect } = earlier
    if (!text || isSuspect) {
      this.#doWithout(row, earlier, database)
      return
    }
    if (unchanged) {
      for (const [i, kept] of layout.pick(text, unchanged).entries()) {
        if (kept === undefined) throw placeholderAlone([layout.names[unchanged[i]]], earlier, database)
        texts[unchanged[i]] = kept
      }
    }
    if (nulls && ((earlier.isOlder && nulls.some(({ wasNull }) => wasNull)) || !isSmallAndFlat(text))) {
      this.#checkNulls(nulls, parseJson(text) as Fields, earlier, database)
    }
  }

  #checkNulls(nulls: NullField[], known: Fields, { isOlder }: Earlier, database: Database): void {
    for (const { name, newName, mayHide, wasNull } of nulls) {
      const value = Object.hasOwn(known, newName) ? known[newName] : null
      if (value === null) continue
      // A repeated event contradicts the state too, and harmlessly, since the later ones follow it again.
      if (wasNull && isOlder) {
        throw nullInDoubt([name], 'the old row in the event lacks the value that the state has', database, this.#types)
      }
      if (mayHide && database.mayHide(value) && mayBeOutOfLine(value, known)) {
        throw nullInDoubt([name], 'it held a large value', database, this.#types)
      }
    }
  }

  #doWithout(row: HeldRow, earlier: Earlier, database: Database): void {
    const unchanged = row.unchanged?.map((at) => row.layout.names[at])
    if (unchanged) throw placeholderAlone(unchanged, earlier, database)
    const columns = this.needingEarlier(row, database)
    if (columns.length === 0) return
    const stop = (): Error =>
      earlier.mayBeNew && !earlier.isMoved
        ? opMissing(columns, this.#types)
        : nullInDoubt(columns, whatLacks(earlier), database, this.#types)
    throw new UndecidedColumns(columns, MARKED | NEVER_HIDDEN, stop)
  }

  /** Short of REPLICA IDENTITY FULL, an old row comes only now and then, and with nothing but its key. */
  #isWhole(before: Fields): boolean {
    for (const name in before) if (!isFiller(before[name]) && !this.keyColumns.includes(name)) return true
    return false
  }
}

function whatLacks({ isSuspect, isMoved }: Earlier): string {
  if (isSuspect) {
    return "its key changed in log that was sent after a newer snapshot, so its old key may hold another row's values"
  }
  return isMoved ? "its old key's row was not found" : 'no earlier state of the row has it'
}

function placeholderAlone(columns: string[], earlier: Earlier, database: Database): Error {
  const why = `the event holds Debezium's placeholder for an unchanged value, and ${whatLacks(earlier)}`
  return valueUnknown(columns, why, database.wholeRows)
}
