import { isUtf8 } from 'node:buffer'
import {
  BACKSLASH,
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COLON,
  COMMA,
  isNullAt,
  isSpace,
  MINUS,
  NEWLINE,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
  RETURN,
  SPACE,
  UNFIT,
  ZERO,
} from './json-text.js'
import { MAX_JSON_DEPTH, MAX_JSON_FIELDS } from './limits.js'

const PLUS = 0x2b
const POINT = 0x2e
const LOWER_E = 0x65
const LOWER_U = 0x75
const LOWER_CASE_BIT = 0x20
const END = -1
/** Fewer bytes, such as a key's, are read one by one: making a view of them costs more than it spares. */
const WORDS_FROM_BYTES = 64

const TRUE = Buffer.from('true')
const FALSE = Buffer.from('false')
const NULL = Buffer.from('null')
const ESCAPES = new Set(Buffer.from('"\\/bfnrt'))
const HEX_DIGITS = new Set(Buffer.from('0123456789abcdefABCDEF'))

/**
 * Of four bytes, sets the top bit of the first that is a quote, a backslash, a control character or not ASCII, and
 * perhaps of later ones. Flipping bit 1 moves the quote to just above the control characters, so one test finds both.
 */
function markSpecial(word: number): number {
  return (word | ((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & 0x80808080
}

/**
 * Validates JSON in place and finds the fields of the outer object, without building anything. Files are loaded and
 * printed by slicing their source with it, which is both faster than parsing and keeps every value's spelling.
 */
export class JsonScanner {
  /** Of the outer object, up to one past `MAX_JSON_FIELDS`. */
  fieldCount = 0
  newlines = 0
  hasReturn = false
  hasSpace = false
  /** Whether a string had bytes above 127, whose UTF-8 the caller has to check. */
  hasNonAscii = false
  hasEscape = false
  /** After a failure: where it was, and what should have been there. At the end of the bytes, more may mend it. */
  failedAt = 0
  expected = ''
  /** What was scanned last. */
  bytes: Buffer = NULL
  /** For each outer field: the start and end of its quoted name, then of its value. */
  private readonly fields: number[] = []
  private view: DataView | undefined
  private end = 0
  private maxDepth = 0
  private wantedName: Buffer | undefined
  private scalarEdges: number[] | undefined

  /** Returns the end of the value at `start`, or `UNFIT`. `wrappers` outer levels do not count as nesting. */
  scan(bytes: Buffer, start: number, end = bytes.length, wrappers = 0): number {
    this.open(bytes, end, wrappers)
    return this.value(start, 0)
  }

  /** Whether the bytes are one value, with nothing but space around it. */
  scanWhole(bytes: Buffer): boolean {
    this.open(bytes, bytes.length, 0)
    const end = this.value(this.space(0), 0)
    return end !== UNFIT && this.space(end) === bytes.length
  }

  /** Scans an object only as far as the field with this quoted name. Returns that field's number, or -1. */
  findField(bytes: Buffer, start: number, end: number, name: Buffer): number {
    this.open(bytes, end, 0)
    this.wantedName = name
    this.value(this.space(start), 0)
    this.wantedName = undefined
    const last = this.fieldCount - 1
    return last >= 0 && this.isNamed(last, name) ? last : -1
  }

  /**
   * Cuts JSON into pieces of Latin-1, of which every second is a string or a number, at any depth. Names and all else
   * are in the pieces around those. Undefined if it is not JSON.
   */
  split(bytes: Buffer): string[] | undefined {
    const edges = [0]
    this.scalarEdges = edges
    const isJson = this.scanWhole(bytes)
    this.scalarEdges = undefined
    const text = bytes.toString('latin1')
    return isJson ? edges.map((start, i) => text.slice(start, edges[i + 1])) : undefined
  }

  /**
   * Whether `bytes[start..end)` is a value that a line keeps exactly. A line cannot keep line breaks or space around
   * the value, and on it `null` means a tombstone.
   */
  fitsLine(bytes: Buffer, start: number, end: number): boolean {
    if (this.scan(bytes, start, end) !== end || this.newlines > 0 || this.hasReturn) return false
    return !isNullAt(bytes, start) && (!this.hasNonAscii || isUtf8(bytes.subarray(start, end)))
  }

  nameStart(field: number): number {
    return this.fields[4 * field]
  }

  nameEnd(field: number): number {
    return this.fields[4 * field + 1]
  }

  valueStart(field: number): number {
    return this.fields[4 * field + 2]
  }

  valueEnd(field: number): number {
    return this.fields[4 * field + 3]
  }

  isNamed(field: number, quoted: Buffer): boolean {
    const start = this.nameStart(field)
    if (this.nameEnd(field) - start !== quoted.length) return false
    for (let i = 1; i < quoted.length; i++) if (this.bytes[start + i] !== quoted[i]) return false
    return true
  }

  names(): string[] {
    return Array.from({ length: this.fieldCount }, (_, field) =>
      JSON.parse(this.bytes.toString('utf8', this.nameStart(field), this.nameEnd(field))),
    )
  }

  /** A field's value, as it is spelled. */
  textOf(field: number): string {
    return this.bytes.toString('utf8', this.valueStart(field), this.valueEnd(field))
  }

  private open(bytes: Buffer, end: number, wrappers: number): void {
    if (bytes.length < WORDS_FROM_BYTES) this.view = undefined
    else if (bytes !== this.bytes) this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    this.bytes = bytes
    this.end = end
    this.maxDepth = MAX_JSON_DEPTH + wrappers
    this.fieldCount = this.newlines = 0
    this.hasSpace = this.hasReturn = this.hasNonAscii = this.hasEscape = false
  }

  private peek(at: number): number {
    return at < this.end ? this.bytes[at] : END
  }

  private fail(at: number, expected: string): number {
    this.failedAt = at
    this.expected = expected
    return UNFIT
  }

  /** Short enough to be compiled into its callers. There is seldom any space. */
  private space(at: number): number {
    return this.peek(at) > SPACE ? at : this.skipSpace(at)
  }

  private skipSpace(start: number): number {
    let at = start
    for (let byte = this.peek(at); isSpace(byte); byte = this.peek(++at)) {
      this.hasSpace = true
      if (byte === NEWLINE) this.newlines++
      else if (byte === RETURN) this.hasReturn = true
    }
    return at
  }

  private value(at: number, depth: number): number {
    const byte = this.peek(at)
    if (byte === OPEN_BRACE || byte === OPEN_BRACKET) return this.container(at, depth + 1, byte === OPEN_BRACE)
    if (byte > OPEN_BRACKET) return this.word(at, byte)
    const end = byte === QUOTE ? this.string(at) : this.number(at)
    this.scalarEdges?.push(at, end)
    return end
  }

  /** An object or an array. The wanted field ends the scan as a failure does. */
  private container(start: number, depth: number, isObject: boolean): number {
    if (depth > this.maxDepth) return this.fail(start, `nesting no more than ${MAX_JSON_DEPTH} deep`)
    const close = isObject ? CLOSE_BRACE : CLOSE_BRACKET
    let at = this.space(start + 1)
    if (this.peek(at) === close) return at + 1
    for (;;) {
      let nameEnd = at
      let valueStart = at
      if (isObject) {
        if (this.peek(at) !== QUOTE) return this.fail(at, 'a field name in double quotes')
        nameEnd = this.string(at)
        if (nameEnd === UNFIT) return UNFIT
        const colon = this.space(nameEnd)
        if (this.peek(colon) !== COLON) return this.fail(colon, 'a colon')
        valueStart = this.space(colon + 1)
      }
      const end = this.value(valueStart, depth)
      if (end === UNFIT) return UNFIT
      if (isObject && depth === 1 && this.fieldCount <= MAX_JSON_FIELDS) {
        const { fields, wantedName } = this
        const field = this.fieldCount++
        fields[4 * field] = at
        fields[4 * field + 1] = nameEnd
        fields[4 * field + 2] = valueStart
        fields[4 * field + 3] = end
        if (wantedName !== undefined && this.isNamed(field, wantedName)) return UNFIT
      }
      at = this.space(end)
      const next = this.peek(at)
      if (next === close) return at + 1
      if (next !== COMMA) return this.fail(at, isObject ? 'a comma or }' : 'a comma or ]')
      at = this.space(at + 1)
    }
  }

  private string(start: number): number {
    const { bytes, view, end } = this
    let at = start + 1
    while (at < end) {
      if (view !== undefined && at + 4 <= end) {
        const marks = markSpecial(view.getInt32(at, true))
        if (marks === 0) {
          at += 4
          continue
        }
        at += (31 - Math.clz32(marks & -marks)) >> 3
      }
      const byte = bytes[at++]
      if (byte === QUOTE) return at
      if (byte === BACKSLASH) {
        at = this.escape(at)
        if (at === UNFIT) return UNFIT
      } else if (byte < SPACE) return this.fail(at - 1, 'a closing quote')
      else if (byte > 0x7f) this.hasNonAscii = true
    }
    return this.fail(at, 'a closing quote')
  }

  private escape(at: number): number {
    this.hasEscape = true
    const byte = this.peek(at)
    if (byte !== LOWER_U) return ESCAPES.has(byte) ? at + 1 : this.fail(at, 'an escape such as \\n or \\\\')
    for (let digit = at + 1; digit <= at + 4; digit++) {
      if (!HEX_DIGITS.has(this.peek(digit))) return this.fail(digit, 'a hexadecimal digit')
    }
    return at + 5
  }

  private word(start: number, first: number): number {
    const word = first === TRUE[0] ? TRUE : first === FALSE[0] ? FALSE : NULL
    if (first !== word[0]) return this.fail(start, 'a value')
    for (let i = 1; i < word.length; i++)
      if (this.peek(start + i) !== word[i]) return this.fail(start + i, word.toString())
    return start + word.length
  }

  private number(start: number): number {
    let at = this.peek(start) === MINUS ? start + 1 : start
    at = this.peek(at) === ZERO ? at + 1 : this.digits(at, 'a value')
    if (at !== UNFIT && this.peek(at) === POINT) at = this.digits(at + 1, 'a digit')
    if (at !== UNFIT && (this.peek(at) | LOWER_CASE_BIT) === LOWER_E) {
      const sign = this.peek(at + 1)
      at = this.digits(sign === PLUS || sign === MINUS ? at + 2 : at + 1, 'a digit')
    }
    return at
  }

  private digits(start: number, expected: string): number {
    let at = start
    while ((this.peek(at) - ZERO) >>> 0 < 10) at++
    return at > start ? at : this.fail(at, expected)
  }
}
