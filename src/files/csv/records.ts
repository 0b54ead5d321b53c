// Splits CSV text into records. Unlike a strict parser, it takes lines that break the rules for quotes as people mean them.
import { badRow } from '../errors.js'
import { MAX_COLUMNS } from '../limits.js'

const QUOTE = 0x22

export const DELIMITERS = [',', ';', '\t', '|']

/** A record and its end, under any of the delimiters. Line ends in a quoted cell say nothing about the file's. */
export const ANY_RECORD =
  /((?:(?<=(?:^|[,;\t|\r\n]) ?)"[^"]*(?:""[^"]*)*"(?= *(?:[,;\t|\r\n]|$))|[^"\r\n]+|")*)(\r{0,2}\n|\r|$)/g

export interface CsvDialect {
  delimiter: string
  /** A space after the delimiter belongs to it. */
  isSpaced: boolean
  /** With `\n`, any `\r` before it belongs to it. */
  newline: '\n' | '\r'
}

/** `raw` is the record as the file has it, with its quotes and its line's end. */
type RecordVisitor = (cells: string[], raw: string) => void

/** The text from the start of a line on, and how that line ends. */
export interface Line {
  text: string
  newline: CsvDialect['newline']
}

/** One whose quotes are amiss is cut at every delimiter, since a title need not follow the rules for quotes. */
export function firstRecord({ text, newline }: Line, delimiter: string): string[] {
  const cutter = new CellCutter(text, { delimiter, isSpaced: false, newline })
  const cells: string[] = []
  const isAmiss = cutter.cut(0, cells, Number.POSITIVE_INFINITY) < 0 || cutter.hasStrayQuote
  return isAmiss ? text.split(newline, 1)[0].split(delimiter) : cells
}

export function isQuoted(cell: string, raw: string): boolean {
  return raw.includes(`"${cell.replaceAll('"', '""')}"`)
}

export function unclosedQuote(): Error {
  return badRow(
    'A quote is opened and never properly closed.',
    'Put the cell in quotes, and double each quote inside it.',
  )
}

/** Cuts the records of one text into cells, from its start to its end. */
class CellCutter {
  /** A cell had text after its closing quote, as in `"Big" Joe`. Such a cell is taken as it stands. */
  hasStrayQuote = false
  /** Such a cell had a line end between its quotes, so the first of them was probably never closed. */
  hasRunOn = false
  readonly #text: string
  readonly #dialect: CsvDialect
  /** Kept from cell to cell, so that no part of the text is searched twice. */
  #nextDelimiter = -1
  #nextNewline = -1

  constructor(text: string, dialect: CsvDialect) {
    this.#text = text
    this.#dialect = dialect
  }

  /** Adds the cells of the record at `start`, up to one too many. Returns where they end, or -1 if a quote stays open. */
  cut(start: number, cells: string[], maxCells: number): number {
    const text = this.#text
    const { delimiter, isSpaced, newline } = this.#dialect
    for (let at = start; ; ) {
      const afterQuotes = text.charCodeAt(at) === QUOTE ? endOfQuotes(text, at) : at
      if (afterQuotes < 0) return -1
      if (this.#nextDelimiter < afterQuotes) this.#nextDelimiter = this.#find(delimiter, afterQuotes)
      if (this.#nextNewline < afterQuotes) this.#nextNewline = this.#find(newline, afterQuotes)
      const end = Math.min(this.#nextDelimiter, this.#nextNewline)
      cells.push(afterQuotes === at ? text.slice(at, end) : this.#quotedCell(at, afterQuotes, end))
      if (end === this.#nextNewline || cells.length > maxCells) return end
      at = isSpaced && text[end + 1] === ' ' ? end + 2 : end + 1
    }
  }

  #quotedCell(start: number, afterQuotes: number, end: number): string {
    const text = this.#text
    const inside = text.slice(start + 1, afterQuotes - 1)
    if (afterQuotes === end || (end < text.length && text.slice(afterQuotes, end).trim() === ''))
      return inside.includes('"') ? inside.replaceAll('""', '"') : inside
    this.hasStrayQuote = true
    this.hasRunOn ||= /[\r\n]/.test(inside)
    return text.slice(start, end)
  }

  #find(character: string, from: number): number {
    const at = this.#text.indexOf(character, from)
    return at < 0 ? this.#text.length : at
  }
}

/** `text` is whole lines. Returns what is left: a record whose quote is still open. */
export function splitRecords(text: string, dialect: CsvDialect, visit: RecordVisitor): string {
  const cutter = new CellCutter(text, dialect)
  const mayMixLineEnds = (dialect.newline === '\n' ? /\r[^\r\n]/ : /\n[^\r\n]/).test(text)
  for (let at = 0; at < text.length; ) {
    const cells: string[] = []
    const end = cutter.cut(at, cells, MAX_COLUMNS)
    if (cutter.hasRunOn) throw unclosedQuote()
    if (cells.length > MAX_COLUMNS)
      throw badRow(`The row has more than ${MAX_COLUMNS} cells.`, 'Check its delimiters, or use JSON Lines.')
    if (end < 0) return text.slice(at)
    const raw = text.slice(at, end + 1)
    dropLineEnd(cells, raw)
    if (mayMixLineEnds && hasBareLineEnd(cells, raw)) {
      throw badRow(
        'The line ends in another way than the header does.',
        'Save the file with one kind of line end, and put quotes around cells that hold one.',
      )
    }
    visit(cells, raw)
    at = end + 1
  }
  return ''
}

function hasBareLineEnd(cells: string[], raw: string): boolean {
  return cells.some((cell) => /[\r\n]/.test(cell) && !isQuoted(cell, raw))
}

function dropLineEnd(cells: string[], raw: string): void {
  const last = cells[cells.length - 1]
  let end = last.length
  while (end > 0 && isLineEnd(last.charCodeAt(end - 1))) end--
  if (end < last.length && !(raw.trimEnd().endsWith('"') && isQuoted(last, raw))) {
    cells[cells.length - 1] = last.slice(0, end)
  }
}

/** Past the quote that closes the one at `start`, or -1. A regular expression runs out of stack on a large cell. */
function endOfQuotes(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 2)) {
    if (text[at + 1] !== '"') return at + 1
  }
  return -1
}

function isLineEnd(code: number): boolean {
  return code === 0x0d || code === 0x0a
}
