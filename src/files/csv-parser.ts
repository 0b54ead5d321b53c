import { isUtf8 } from 'node:buffer'
import { type CsvError, type Parser, parse } from 'csv-parse'
import { decodeBase64 } from '../codecs/base64.js'
import { CSV_OPTIONS, findHeader, isBlank } from './csv-header.js'
import { badRow, listNames, notUtf8, rowTooLong } from './errors.js'
import type { Format } from './format.js'
import { HEADER_SEARCH_BYTES, MAX_COLUMNS, MAX_ROW_BYTES } from './limits.js'
import { type FieldLayout, findName, type Row, type RowOptions, type RowParser, recordLayout } from './rows.js'

interface CsvRecord {
  record: string[]
  /** The record as the file has it, quotes included. */
  raw: string
}

type RowMaker = (cells: string[]) => Omit<Row, 'line'>

/** Reads CSV and TSV. Every cell is text: nothing is guessed to be a number or a date. */
export class CsvParser implements RowParser {
  line = 1
  private readonly options: RowOptions
  private head: Buffer[] = []
  private parser: Parser | undefined
  private records: CsvRecord[] = []
  private bytesSinceRecord = 0
  private table: { header: string[]; keyIndex: number; makeRow: RowMaker } | undefined

  constructor(options: RowOptions) {
    this.options = options
  }

  async parse(chunk: Buffer | undefined, rows: Row[]): Promise<void> {
    if (this.parser) return this.feed(this.parser, chunk, rows)
    if (chunk) this.head.push(chunk)
    if (chunk && this.head.reduce((sum, { length }) => sum + length, 0) < HEADER_SEARCH_BYTES) return
    const head = Buffer.concat(this.head)
    this.head = []
    const { keyField, keyFormat, valueFormat } = this.options
    const { offset, line, delimiter } = findHeader(head, keyField === undefined ? ['key', 'key_base64'] : [keyField])
    await keyFormat.schemas?.prepare(undefined)
    await valueFormat.schemas?.prepare(undefined)
    this.line = line
    const collect = (record: unknown): null => {
      this.records.push(record as CsvRecord)
      return null
    }
    // Whatever follows the last column that is allowed becomes one cell, which `read` refuses.
    const options = { ...CSV_OPTIONS, delimiter, raw: true, ignore_last_delimiters: MAX_COLUMNS + 1 }
    // Failures arrive through the callbacks of write and end.
    this.parser = parse({ ...options, on_record: collect }).on('error', () => {})
    await this.feed(this.parser, head.subarray(offset), rows)
    if (!chunk) await this.feed(this.parser, undefined, rows)
  }

  private async feed(parser: Parser, chunk: Buffer | undefined, rows: Row[]): Promise<void> {
    const failure = await new Promise<Error | null | undefined>((resolve) => {
      if (chunk) parser.write(chunk, resolve)
      else parser.end(resolve as () => void)
    })
    const { records } = this
    this.records = []
    for (const record of records) this.read(record, rows)
    if (failure) throw (failure as CsvError).code === 'CSV_QUOTE_NOT_CLOSED' ? unclosedQuote() : failure
    this.bytesSinceRecord = records.length > 0 ? 0 : this.bytesSinceRecord + (chunk?.length ?? 0)
    if (this.bytesSinceRecord > MAX_ROW_BYTES) throw rowTooLong(MAX_ROW_BYTES)
  }

  private read({ record, raw }: CsvRecord, rows: Row[]): void {
    if (record.length > MAX_COLUMNS) {
      throw badRow(`The row has more than ${MAX_COLUMNS} cells.`, 'Check its delimiters, or use JSON Lines.')
    }
    let lines = 1
    for (const cell of record) {
      const breaks = cell.match(/\r\n|\n|\r/g)
      if (!breaks) continue
      // A stray quote takes in every line up to the next one.
      if (!isQuoted(cell, raw)) throw unclosedQuote()
      lines += breaks.length
    }
    const cells = /[\x80-\xff]/.test(raw) ? record.map(decodeCell) : record
    if (!this.table) this.table = this.readHeader(cells)
    else if (!cells.every(isBlank)) {
      const { header, keyIndex, makeRow } = this.table
      checkShape(cells, header)
      if (this.options.keyFormat.name !== 'json') checkKey(cells, keyIndex, () => isQuoted(record[keyIndex], raw))
      const { key, value } = makeRow(cells)
      rows.push({ line: this.line, key, value })
    }
    this.line += lines
  }

  private readHeader(cells: string[]): { header: string[]; keyIndex: number; makeRow: RowMaker } {
    const { keyField, keyFormat, valueFormat } = this.options
    const header = cells.map((cell) => cell.trim())
    const columns = header.flatMap((name, index) => (name ? [index] : []))
    const names = columns.map((index) => header[index])
    const repeated = names.filter((name, index) => names.indexOf(name) < index)
    if (repeated.length > 0)
      throw badRow(`The header has ${listNames(repeated)} more than once.`, 'Rename one of the columns.')

    if (keyField === undefined) {
      const { key, value, headers } = recordLayout(names)
      if (Math.max(key.schema, value.schema, headers) >= 0) {
        throw badRow('CSV cannot carry schema ids or headers.', 'Remove those columns, or use JSON Lines.')
      }
      const bytesOf = ({ index, isBase64 }: FieldLayout, format: Format, row: string[]): Buffer =>
        isBase64 ? decodeBase64(row[columns[index]]) : format.fromText(row[columns[index]])
      const holdsJson = !value.isBase64 && (valueFormat.name === 'json' || valueFormat.schemas !== undefined)
      const makeRow: RowMaker = (row) => ({
        key: bytesOf(key, keyFormat, row),
        value: holdsJson && row[columns[value.index]].trim() === 'null' ? null : bytesOf(value, valueFormat, row),
      })
      return { header, keyIndex: columns[key.index], makeRow }
    }

    const keyIndex = columns[findName(names, keyField)]
    // The key column takes the spelling that was asked for, so that all values have one shape.
    const labels = columns.map((index) => `${JSON.stringify(index === keyIndex ? keyField : header[index])}:`)
    const makeRow: RowMaker = (row) => {
      const json = `{${columns.map((index, i) => labels[i] + JSON.stringify(row[index])).join(',')}}`
      return {
        key: keyFormat.fromText(row[keyIndex]),
        value: valueFormat.schemas ? valueFormat.fromText(json) : Buffer.from(json),
      }
    }
    return { header, keyIndex, makeRow }
  }
}

function decodeCell(cell: string): string {
  const bytes = Buffer.from(cell, 'latin1')
  if (!isUtf8(bytes)) throw notUtf8()
  return bytes.toString()
}

function isQuoted(cell: string, raw: string): boolean {
  return raw.includes(`"${cell.replaceAll('"', '""')}"`)
}

function unclosedQuote(): Error {
  return badRow(
    'A quote is opened and never properly closed.',
    'Put the cell in quotes, and double each quote inside it.',
  )
}

function checkShape(cells: string[], header: string[]): void {
  const width = header.findLastIndex(Boolean) + 1
  const stray = cells.findIndex((cell, index) => !header[index] && !isBlank(cell))
  if (cells.length < width || stray >= width) {
    throw badRow(
      `The row has ${cells.length} ${cells.length === 1 ? 'cell' : 'cells'}, but the header has ${width}.`,
      'Put quotes around cells that hold the delimiter, and remove lines that are not data.',
    )
  }
  if (stray >= 0) throw badRow(`Column ${stray + 1} has data, but no name in the header.`, 'Name or remove it.')
  if (header.every((name, index) => !name || cells[index].trim() === name)) {
    throw badRow('The row repeats the header.', 'Remove it, or load the joined files one by one.')
  }
}

/** Refuses what is more likely an accident than a key. In quotes it is taken as meant. */
function checkKey(cells: string[], keyIndex: number, isInQuotes: () => boolean): void {
  const key = cells[keyIndex]
  if (key === '') throw badRow('The key cell is empty.', 'Give the row a key, or remove it.')
  if (key !== key.trim() && !isInQuotes()) {
    throw badRow(
      `The key ${listNames([key])} has space around it.`,
      'Remove the space, or put the key in quotes to keep it.',
    )
  }
  if (/^(Grand [Tt]otal|Totals?|TOTAL|Subtotal):?$/.test(key) && cells.some(isBlank) && !isInQuotes()) {
    throw badRow(
      `The row with the key ${key} looks like a sum, not data.`,
      'Remove it, or put the key in quotes to keep it.',
    )
  }
  if (/^\d([.,]\d+)?E\+\d\d$/.test(key) && !isInQuotes()) {
    throw badRow(
      `The key ${key} looks like a long number that a spreadsheet has rounded.`,
      'Export the column as text, or put the key in quotes if it is right.',
    )
  }
}
