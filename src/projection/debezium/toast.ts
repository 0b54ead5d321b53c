// PostgreSQL's log leaves out a large value that an update didn't change. Debezium writes a placeholder for it, or,
// where the column's type can't hold one, null.
import { parseJson } from '../../codecs/exact-json.js'
import { TOAST_ROW_BYTES, TOAST_VALUE_BYTES } from '../limits.js'
import { nullInDoubt, valueUnknown } from './errors.js'
import type { Row } from './rows.js'

type Fields = Record<string, unknown>

/** Where the unchanged values of a row are looked for. */
export interface Earlier {
  /** The row's JSON. Missing or empty if it is not known. */
  bytes: Buffer | undefined
  /** It was under another key. */
  isMoved: boolean
  /** It is from a snapshot that may be newer than the key change, and so may be another row. */
  isSuspect: boolean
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

/** Decimals, bit strings and, with `binary.handling.mode=base64`, bytes. Other text, hex too, has a placeholder. */
const UNMARKED_TEXT = /^(?:-?\d+(?:\.\d+)?|(?![\da-f]+$)[\w+/-]+={0,2})$/

/** The largest values are moved out first, until the row fits. They stay out if the row shrinks later. */
function mayBeOutOfLine(value: unknown, row: Fields): boolean {
  const isComposite = typeof value === 'object' && value !== null
  if (!isComposite && !(typeof value === 'string' && UNMARKED_TEXT.test(value))) return false
  const bytes = storedBytes(value)
  if (isComposite && bytes >= TOAST_VALUE_BYTES) return true
  const rest = Object.values(row).reduce((sum: number, other) => sum + Math.min(bytes, storedBytes(other)), 0)
  return rest >= TOAST_ROW_BYTES
}

/** Spares parsing for the many rows that have a null and nothing that could be large. */
function isSmallAndFlat(bytes: Buffer): boolean {
  return 2 * bytes.length < TOAST_ROW_BYTES && !bytes.includes('[') && !bytes.includes('{', 1)
}

/** Copies the unchanged fields from an earlier state of the row, or throws. */
export function fillIn({ fields, unchanged = [], doubtful = [] }: Row, { bytes, isMoved, isSuspect }: Earlier): void {
  if (unchanged.length === 0 && !isSuspect && bytes?.length && isSmallAndFlat(bytes)) return
  const known = bytes?.length && !isSuspect ? (parseJson(bytes.toString()) as Fields) : {}
  const lack = isSuspect
    ? "its key changed in log that was sent after a newer snapshot, so its old key may hold another row's values"
    : isMoved
      ? "its old key's row was not found"
      : 'no earlier state of the row has it'
  for (const name of unchanged) {
    if (!Object.hasOwn(known, name)) {
      throw valueUnknown(name, `the event holds Debezium's placeholder for an unchanged value, and ${lack}`)
    }
    fields[name] = known[name]
  }
  for (const { name, newName, needsEarlier } of doubtful) {
    if (Object.hasOwn(known, newName)) {
      if (mayBeOutOfLine(known[newName], known)) throw nullInDoubt(name, 'it held a large value')
    } else if (needsEarlier && (isSuspect || !bytes?.length)) throw nullInDoubt(name, lack)
  }
}
