// Most rows are flat, and most of their values are spelled just as the destination spells them. Such a row is cut into
// the texts of its values and put together again, which costs far less than parsing it and writing it out.
import type { Column, Columns } from './schema.js'

/** Only strings that `JSON.stringify` spells the same way, and numbers that it doesn't round. */
const CELL = String.raw`("[^"\\\x00-\x1f]*(?:\\["\\nrt][^"\\\x00-\x1f]*)*"|(?:0|-?[1-9]\d{0,14})|-?(?:0|[1-9]\d{0,14})\.\d+|null|true|false)`
/** Others would need escaping, or would change their place in an object. */
const USUAL_NAME = /^(?!__proto__$)[\p{L}_][\p{L}\d_ -]*$/u
/** Far below what a regular expression may capture. */
const MAX_CELLS = 256

/** The row's text, and then each column's. */
export type Cells = RegExpExecArray

export interface Slot extends Column {
  name: string
  /** What comes before the value. */
  lead: string
}

export class Layout {
  readonly slots: Slot[]
  readonly #pattern: RegExp

  static of(columns: Columns): Layout | undefined {
    const isUsual =
      columns.size > 0 && columns.size <= MAX_CELLS && [...columns.keys()].every((name) => USUAL_NAME.test(name))
    return isUsual ? new Layout(columns) : undefined
  }

  private constructor(columns: Columns) {
    this.slots = [...columns].map(([name, column], at) => ({ ...column, name, lead: `${at ? ',' : '{'}"${name}":` }))
    this.#pattern = new RegExp(`\\${this.slots.map(({ lead }) => lead + CELL).join('')}\\}`, 'y')
  }

  /** Null unless a row of just these columns, all with plain values, starts there. */
  cut(text: string, at: number): Cells | null {
    this.#pattern.lastIndex = at
    return this.#pattern.exec(text)
  }
}

/** A row that has not been parsed. */
export class CutRow {
  readonly layout: Layout
  readonly cells: Cells

  constructor(layout: Layout, cells: Cells) {
    this.layout = layout
    this.cells = cells
  }
}

/** Of a cell that is not null. */
export function cellValue(cell: string): unknown {
  if (cell[0] === '"') return cell.includes('\\') ? JSON.parse(cell) : cell.slice(1, -1)
  return cell === 'true' ? true : cell === 'false' ? false : Number(cell)
}
