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
export function findHeader(head: Buffer, keyNames: string[], remedy: string): CsvHeader {
  let loneName: CsvHeader | undefined
  let widest: string[] = []
  let line = 0
  let linesWithText = 0
  for (const match of head.toString('latin1').matchAll(/([^\r\n]*)(?:\r\n|\n|\r|$)/g)) {
    line++
    if (isBlank(match[1])) continue
    if (++linesWithText > MAX_TITLE_ROWS) break
    const rest = head.subarray(match.index)
    for (const delimiter of DELIMITERS) {
      const cells = firstRecord(rest, delimiter)
      const names = cells.filter((cell) => !isBlank(cell))
      if (widest.length < 2 && names.length > widest.length) widest = names
      if (!names.some((name) => keyNames.some((keyName) => isSameName(unquoted(name), keyName)))) continue
      const isSpaced =
        cells.length > 1 && !cells[0].startsWith(' ') && cells.slice(1).every((cell) => /^ .*[^ ]$|^ [^ ]$/s.test(cell))
      const header = { offset: match.index, line, delimiter: isSpaced ? [`${delimiter} `, delimiter] : [delimiter] }
      if (names.length > 1) return header
      // It may be a title that happens to be the column's name, or the header of a list of keys.
      loneName ??= header
    }
  }
  if (loneName) return loneName
  throw badRow(
    `No header names a column ${JSON.stringify(keyNames[0])}. The columns seem to be ${listNames(widest)}.`,
    remedy,
  )
}

/** A name in quotes after a space is not a quoted cell to a CSV parser. */
function unquoted(name: string): string {
  return name.replace(/^ "(.*)"$/, '$1')
}

function firstRecord(text: Buffer, delimiter: string): string[] {
  const options = { ...CSV_OPTIONS, encoding: 'utf8', delimiter, to: 1, skip_records_with_error: true } as const
  return (parse(text, options) as string[][])[0] ?? []
}
