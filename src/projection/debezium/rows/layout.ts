// A row is held as the list of its values, with the JSON text of each. Most values are spelled just as the destination
// spells them, so cutting a row's text apart and joining it again costs far less than parsing it and writing it out.
import { parseJson, stringifyJson } from '../../../codecs/exact-json.js'
import { isFields } from '../../logic/merge-patch.js'

/** Only strings that `JSON.stringify` spells the same way, and numbers that it doesn't round. */
const CELL = String.raw`("[^"\\\x00-\x1f]*(?:\\["\\nrt][^"\\\x00-\x1f]*)*"|(?:0|-?[1-9]\d{0,14})|-?(?:0|[1-9]\d{0,14})\.\d+|null|true|false)`
/** Others would need escaping, or would change their place in an object. */
const USUAL_NAME = /^(?!__proto__$)[\p{L}_][\p{L}\d_ -]*$/u
/** Far below what a regular expression may capture. */
const MAX_CELLS = 256
/** What `JSON.stringify` escapes. */
const NOT_VERBATIM = /[^ !#-[\]-\ud7ff\ue000-\uffff]/

/** A row as an event has it. */
export class Cells {
  readonly names: readonly string[]
  readonly values: unknown[]
  /** If it was cut from JSON: the row's text, and then each value's. */
  readonly texts: readonly string[] | undefined

  constructor(names: readonly string[], values: unknown[], texts?: readonly string[]) {
    this.names = names
    this.values = values
    this.texts = texts
  }

  /** Undefined for what is no row. */
  static of(row: unknown): Cells | undefined {
    if (row instanceof Cells) return row
    return isFields(row) ? new Cells(Object.keys(row), Object.values(row)) : undefined
  }

  /** The JSON of a value. Java spells a fraction in its own way. */
  textAt(at: number): string {
    const value = this.values[at]
    const text = this.texts?.[at + 1]
    return text === undefined || (typeof value === 'number' && text.includes('.')) ? textOf(value) : text
  }
}

export function textOf(value: unknown): string {
  if (typeof value === 'string') return NOT_VERBATIM.test(value) ? JSON.stringify(value) : `"${value}"`
  return Number.isSafeInteger(value) ? String(value) : stringifyJson(value)
}

function parseCell(text: string, hasEscapes: boolean): unknown {
  switch (text[0]) {
    case '"':
      return hasEscapes ? JSON.parse(text) : text.slice(1, -1)
    case 'n':
      return null
    case 't':
      return true
    case 'f':
      return false
    default:
      return Number(text)
  }
}

/** The JSON of objects that have the same fields in the same order. */
export class RowLayout {
  readonly names: readonly string[]
  /** What comes before each value. */
  readonly #leads: string[]
  /** Made when it is first needed. Null for unusual names. */
  #pattern: RegExp | null | undefined

  constructor(names: readonly string[]) {
    this.names = names
    this.#leads = names.map((name, at) => `${at ? ',' : '{'}${textOf(name)}:`)
  }

  join(texts: readonly string[]): string {
    const leads = this.#leads
    let text = ''
    for (let at = 0; at < leads.length; at++) text += leads[at] + texts[at]
    return text ? `${text}}` : '{}'
  }

  /** Undefined unless an object of just these fields, all with plain values, starts there. */
  cut(text: string, at: number): Cells | undefined {
    const texts = this.#match(text, at)
    if (!texts) return undefined
    const values = new Array(texts.length - 1)
    const hasEscapes = texts[0].includes('\\')
    for (let i = 0; i < values.length; i++) values[i] = parseCell(texts[i + 1], hasEscapes)
    return new Cells(this.names, values, texts)
  }

  /** The JSON of these fields of an object, which may have another layout. Undefined for one that it lacks. */
  pick(text: string, fields: readonly number[]): (string | undefined)[] {
    const texts = this.#match(text, 0)
    if (texts) return fields.map((at) => texts[at + 1])
    const parsed = parseJson(text) as Record<string, unknown>
    return fields.map((at) => (Object.hasOwn(parsed, this.names[at]) ? textOf(parsed[this.names[at]]) : undefined))
  }

  #match(text: string, at: number): RegExpExecArray | null {
    if (this.#pattern === undefined) {
      const { names } = this
      const isUsual = names.length > 0 && names.length <= MAX_CELLS && names.every((name) => USUAL_NAME.test(name))
      this.#pattern = isUsual ? new RegExp(`\\${this.#leads.map((lead) => lead + CELL).join('')}\\}`, 'y') : null
    }
    if (!this.#pattern) return null
    this.#pattern.lastIndex = at
    return this.#pattern.exec(text)
  }
}

export function isSameList(a: readonly string[], b: readonly string[]): boolean {
  return a === b || (a.length === b.length && a.every((name, at) => name === b[at]))
}
