// Splits CSV text into records with Papa Parse, and mends the lines that it would refuse but people write.
import Papa, { type ParseResult } from 'papaparse'
import { badRow } from './errors.js'
import { MAX_COLUMNS, READ_BYTES } from './limits.js'

export interface CsvDialect {
  delimiter: string
  /** A space after the delimiter belongs to it. */
  isSpaced: boolean
  /** With `\n`, any `\r` before it belongs to it. */
  newline: '\n' | '\r'
}

/** `raw` is the record as the file has it, with its quotes and its line's end. */
export type RecordVisitor = (cells: string[], raw: string) => void

/** After a stray quote the parser runs on to the end of what it was given, so it is given little for a while. */
const SMALL_WINDOW = 256

/** The first record of `text`, or undefined if its quotes are amiss. */
export function firstRecord(text: string, delimiter: string, newline: CsvDialect['newline']): string[] | undefined {
  const parser = new Papa.Parser({ delimiter, newline, preview: 1, fastMode: false })
  const { data, errors }: ParseResult<string[]> = parser.parse(text, 0, false)
  return errors.length > 0 ? undefined : data[0]
}

export function isQuoted(cell: string, raw: string): boolean {
  return raw.includes(quoted(cell))
}

function quoted(cell: string): string {
  return `"${cell.replaceAll('"', '""')}"`
}

export function unclosedQuote(): Error {
  return badRow(
    'A quote is opened and never properly closed.',
    'Put the cell in quotes, and double each quote inside it.',
  )
}

export class CsvSplitter {
  private readonly dialect: CsvDialect
  private readonly separator: string
  private readonly visit: RecordVisitor
  /** Finds a cell that starts with a quote, with what follows its closing quote, or a delimiter that lacks its space. */
  private readonly quotedOrBare: RegExp
  private readonly otherLineEnd: RegExp

  constructor(dialect: CsvDialect, visit: RecordVisitor) {
    const { delimiter, isSpaced, newline } = dialect
    this.dialect = dialect
    this.separator = isSpaced ? `${delimiter} ` : delimiter
    this.visit = visit
    const cell = `(?<=^|[${delimiter}]${isSpaced ? ' ?' : ''})"[^"]*(?:""[^"]*)*"(?!")([^${delimiter}\\r\\n]*)`
    this.quotedOrBare = new RegExp(isSpaced ? `${cell}|[${delimiter}](?! )` : cell, 'g')
    this.otherLineEnd = newline === '\n' ? /\r[^\r\n]/ : /\n[^\r\n]/
  }

  /** `text` is whole lines. Returns what is left: a record whose quote is still open. */
  split(text: string): string {
    let at = 0
    let size = READ_BYTES
    while (at < text.length) {
      const end = Math.min(at + size, text.length)
      const { length, isAmiss } = this.splitWindow(text.slice(at, end))
      at += length
      const line = isAmiss ? text.slice(at, text.indexOf(this.dialect.newline, at) + 1) : ''
      const cells = isAmiss && this.mended(line)
      if (cells) {
        this.emit(cells, line, true)
        at += line.length
        size = SMALL_WINDOW
      } else if (isAmiss && end === text.length) throw unclosedQuote()
      else if (end === text.length) break
      // Growing by steps finds a row of endless cells before they fill the memory.
      else size = length === 0 ? 2 * size : Math.min(2 * size, READ_BYTES)
    }
    return text.slice(at)
  }

  /** Visits the records up to one that is cut off, or that has text after a closing quote. */
  private splitWindow(text: string): { length: number; isAmiss: boolean } {
    const { delimiter, isSpaced, newline } = this.dialect
    const mayMixLineEnds = this.otherLineEnd.test(text)
    let length = 0
    let isAmiss = false
    const step = ({ data: [cells], errors, meta: { cursor } }: ParseResult<string[]>): void => {
      checkWidth(cells)
      if (errors.length > 0 || cursor === length || text[cursor - 1] !== newline) {
        isAmiss = errors[0]?.code === 'InvalidQuotes'
        parser.abort()
        return
      }
      const raw = text.slice(length, cursor)
      const row = isSpaced && cells.some((cell) => cell.includes(delimiter)) ? this.mended(raw) : cells
      if (!row) throw unclosedQuote()
      this.emit(row, raw, mayMixLineEnds)
      length = cursor
    }
    const parser = new Papa.Parser({ delimiter: this.separator, newline, fastMode: false, step: step as never })
    parser.parse(text, 0, false)
    return { length, isAmiss }
  }

  /** Takes a cell such as `"Big" Joe` as it stands, and a delimiter for one even without its space. */
  private mended(line: string): string[] | undefined {
    const regular = line.replace(this.quotedOrBare, (found: string, after: string | undefined) => {
      if (after === undefined) return this.separator
      return after.trim() === '' ? found : quoted(found)
    })
    const cells = firstRecord(regular, this.separator, this.dialect.newline)
    if (cells) checkWidth(cells)
    return cells
  }

  private emit(cells: string[], raw: string, mayMixLineEnds: boolean): void {
    const last = cells[cells.length - 1]
    let end = last.length
    while (end > 0 && isLineEnd(last.charCodeAt(end - 1))) end--
    if (end < last.length && !(raw.trimEnd().endsWith('"') && isQuoted(last, raw))) {
      cells[cells.length - 1] = last.slice(0, end)
    }
    if (mayMixLineEnds && cells.some((cell) => /[\r\n]/.test(cell) && !isQuoted(cell, raw))) {
      throw badRow(
        'The line ends in another way than the header does.',
        'Save the file with one kind of line end, and put quotes around cells that hold one.',
      )
    }
    this.visit(cells, raw)
  }
}

function isLineEnd(code: number): boolean {
  return code === 0x0d || code === 0x0a
}

function checkWidth(cells: string[]): void {
  if (cells.length <= MAX_COLUMNS) return
  throw badRow(`The row has more than ${MAX_COLUMNS} cells.`, 'Check its delimiters, or use JSON Lines.')
}
