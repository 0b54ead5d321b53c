// Text for people.
import { lazyModule } from '../../base/lazy.js'

const tables = lazyModule<typeof import('cli-table3')>('cli-table3')

const BORDERS = [
  ...['top', 'bottom'].flatMap((edge) => [edge, `${edge}-mid`, `${edge}-left`, `${edge}-right`]),
  ...['left', 'left-mid', 'mid', 'mid-mid', 'right', 'right-mid'],
]

/** Columns without borders. Numbers are set to the right. */
export function columns(head: string[], rows: (string | number)[][]): string {
  const table = new (tables())({
    head,
    chars: { ...Object.fromEntries(BORDERS.map((name) => [name, ''])), middle: '  ' },
    colAligns: head.map((_, index) => (typeof rows[0]?.[index] === 'number' ? 'right' : 'left')),
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  })
  for (const row of rows) table.push(row.map((cell) => withoutControls(String(cell))))
  return table.toString().replace(/ +$/gm, '')
}

/** Spells out the control characters with which a record or a broker could drive the terminal. */
export function withoutControls(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`)
}
