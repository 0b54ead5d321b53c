import type { Options } from 'csv-parse'
import { parse } from 'csv-parse/sync'
import { badRow, listNames } from './errors.js'
import { MAX_TITLE_ROWS } from './limits.js'
import { isSameName } from './rows.js'

const DELIMITERS = [',', ';', '\t', '|']

/** Latin-1 keeps every byte, so that each cell can be checked for UTF-8 on its own line. */
export const CSV_OPTIONS: Options = {
  encoding: 'latin1',
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
}

export interface CsvHeader {
  /** Where the header starts in the file. */
  offset: number
  line: number
  /** Includes the space, in a file that has one after every delimiter. */
  delimiter: string[]
}

export function isBlank(cell: string): boolean {
  return cell.trim() === ''
}

/** The header is the first line that names the key column, and the delimiter is the one that makes it do so. */
export function findHeader(head: Buffer, keyNames: string[]): CsvHeader {
  let loneName: CsvHeader | undefined
  let widest: string[] = []
  let line = 0
  const linesAbove: Buffer[] = []
  for (const match of head.toString('latin1').matchAll(/([^\r\n]*)(?:\r\n|\n|\r|$)/g)) {
    line++
    if (isBlank(match[1])) continue
    if (linesAbove.length > MAX_TITLE_ROWS) break
    const rest = head.subarray(match.index)
    for (const delimiter of DELIMITERS) {
      const cells = firstRecord(rest, delimiter)
      const names = cells.filter((cell) => !isBlank(cell))
      if (widest.length < 2 && names.length > widest.length) widest = names
      if (!names.some((name) => keyNames.some((keyName) => isSameName(unquoted(name), keyName)))) continue
      const isSpaced =
        cells.length > 1 && !cells[0].startsWith(' ') && cells.slice(1).every((cell) => /^ .*[^ ]$|^ [^ ]$/s.test(cell))
      const header = { offset: match.index, line, delimiter: isSpaced ? [`${delimiter} `, delimiter] : [delimiter] }
      if (names.length > 1) {
        if (!isTable(linesAbove, delimiter, names.length)) return header
        throw badRow(
          `${JSON.stringify(keyNames[0])} is named on line ${line}, but the lines above it look like a table of their own, with the columns ${listNames(widest)}.`,
          'Name one of those with --key, or remove the lines above the header.',
        )
      }
      // It may be a title that happens to be the column's name, or the header of a list of keys.
      loneName ??= header
    }
    linesAbove.push(rest)
  }
  if (loneName) return loneName
  throw badRow(
    `No header names a column ${JSON.stringify(keyNames[0])}. The columns seem to be ${listNames(widest)}.`,
    'Name the key column with --key.',
  )
}

/** Whether lines are as full as the supposed header, which then may be a data row that holds the column's name. */
function isTable(lines: Buffer[], delimiter: string, width: number): boolean {
  const isFull = (line: Buffer): boolean =>
    firstRecord(line, delimiter).filter((cell) => !isBlank(cell)).length >= width
  return lines.length > 1 && lines.every(isFull)
}

/** A name in quotes after a space is not a quoted cell to a CSV parser. */
function unquoted(name: string): string {
  return name.replace(/^ "(.*)"$/, '$1')
}

function firstRecord(text: Buffer, delimiter: string): string[] {
  const options = { ...CSV_OPTIONS, encoding: 'utf8', delimiter, to: 1, skip_records_with_error: true } as const
  return (parse(text, options) as string[][])[0] ?? []
}
