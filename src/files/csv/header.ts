import { badRow, listNames, notUtf8 } from '../errors.js'
import { MAX_TITLE_ROWS } from '../limits.js'
import { isSameName } from '../rows.js'
import { ANY_RECORD, type CsvDialect, DELIMITERS, firstRecord, type Line } from './records.js'

interface CsvHeader {
  /** Where the header starts in the file. */
  offset: number
  line: number
  dialect: CsvDialect
}

export function isBlank(cell: string): boolean {
  return cell.trim() === ''
}

/** The header is the first line that names the key column, and the delimiter is the one that makes it do so. */
export function findHeader(head: Buffer, keyNames: string[]): CsvHeader {
  let loneName: CsvHeader | undefined
  let widest: string[] = []
  let nextLine = 1
  const linesAbove: Line[] = []
  for (const match of head.toString('latin1').matchAll(ANY_RECORD)) {
    const newline = match[2] === '\r' ? '\r' : '\n'
    const line = nextLine
    nextLine += match[1].split(newline).length
    if (isBlank(match[1])) continue
    if (linesAbove.length > MAX_TITLE_ROWS) break
    const rest: Line = { text: head.toString('utf8', match.index), newline }
    for (const delimiter of DELIMITERS) {
      const cells = firstRecord(rest, delimiter).map((cell) => cell.replace(/\r\r?$/, ''))
      const names = cells.filter((cell) => !isBlank(cell))
      if (widest.length < 2 && names.length > widest.length) widest = names
      if (!names.some((name) => keyNames.some((keyName) => isSameName(unquoted(name), keyName)))) continue
      const isSpaced =
        cells.length > 1 && !cells[0].startsWith(' ') && cells.slice(1).every((cell) => /^ .*[^ ]$|^ [^ ]$/s.test(cell))
      const header: CsvHeader = { offset: match.index, line, dialect: { delimiter, isSpaced, newline } }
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
  if (widest.some((name) => name.includes('\ufffd'))) throw notUtf8()
  throw badRow(
    `No header names a column ${JSON.stringify(keyNames[0])}. The columns seem to be ${listNames(widest)}.`,
    'Name the key column with --key.',
  )
}

/** Whether lines are as full as the supposed header, which then may be a data row that holds the column's name. */
function isTable(lines: Line[], delimiter: string, width: number): boolean {
  const isFull = (line: Line): boolean => firstRecord(line, delimiter).filter((cell) => !isBlank(cell)).length >= width
  return lines.length > 1 && lines.every(isFull)
}

/** A name in quotes after a space is not a quoted cell to a CSV parser. */
function unquoted(name: string): string {
  return name.replace(/^ "(.*)"$/, '$1')
}
