import { KeyfoldError, problemOf } from '../base/errors.js'
import { lazyModule } from '../base/lazy.js'
import { cannotEncode, describeValue } from './errors.js'
import { MAX_JSON_DEPTH, MAX_NUMBER_DIGITS } from './limits.js'

type Fields = Record<string, unknown>

const lossless = lazyModule<typeof import('lossless-json')>('lossless-json')

/** Finds every number inside an object or array that can exceed 2^53, and perhaps some text inside strings. */
const LARGE_NUMBER = /[:,[]\s*(-?(?:\d{16,}|\d+(?=[.eE]))(?:\.\d+)?(?:[eE][+-]?\d+)?)(?=[\s,\]}])/g

/** What the built-in parser, which is several times faster, may read otherwise: fractions, exponents, -0, `__proto__`. */
const PARSED_OTHERWISE = /\d[.eE]|-0|__proto__|\\u/

/** A number kept as its spelling, where a double would round it. */
class NumberText {
  readonly text: string
  constructor(text: string) {
    this.text = text
  }
}

/** `JSON.parse`, except that an integer beyond 2^53 becomes a bigint. Throws `INVALID_JSON`. */
export function parseJson(text: string): unknown {
  const value = parseRounded(text)
  if (!holdsUnsafeNumber(value, 0)) return value
  const spellings = typeof value === 'object' ? unsafeSpellings(text) : undefined
  return spellings ? withExactNumbers(value, spellings) : parseWith(text, exactNumber)
}

/**
 * `JSON.stringify`, except that a bigint is written with its digits, and that what would silently turn into `null`
 * or `{}` (NaN, Infinity, a Map, undefined in an array) is an error. A field that is undefined is left out.
 */
export function stringifyJson(value: unknown): string {
  return isPlain(value, 0) ? JSON.stringify(value) : write(value, false, [])
}

/** The one spelling of a value: fields sorted, no spaces, each number written one way. */
export function canonicalJson(value: unknown): string {
  return write(value, true, [])
}

/** The same for JSON text. No number is rounded, so keys that differ in their 30th digit stay apart. */
export function canonicalJsonText(text: string): string {
  const value = parseRounded(text)
  const isExact = !holdsUnsafeNumber(value, 0) && !PARSED_OTHERWISE.test(text)
  return canonicalJson(isExact ? value : parseWith(text, (number) => new NumberText(number)))
}

function invalidJson(cause: string): KeyfoldError {
  return new KeyfoldError('INVALID_JSON', {
    message: `The text is not usable JSON: ${cause}.`,
    remedy: 'Correct it, or use the string format if it is plain text.',
  })
}

function parseRounded(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch (error) {
    throw invalidJson(problemOf(error))
  }
}

function parseWith(text: string, parseNumber: (text: string) => unknown): unknown {
  return lossless().parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue })
}

/**
 * What each rounded number was spelled as, or undefined if two spellings round alike. Every Debezium event has a
 * time in nanoseconds, and mending those few numbers costs a fraction of parsing it all again.
 */
function unsafeSpellings(text: string): Map<number, string> | undefined {
  const spellings = new Map<number, string>()
  LARGE_NUMBER.lastIndex = 0
  for (let match = LARGE_NUMBER.exec(text); match; match = LARGE_NUMBER.exec(text)) {
    const spelling = match[1]
    const rounded = Number(spelling)
    if (Math.abs(rounded) <= Number.MAX_SAFE_INTEGER) continue
    if ((spellings.get(rounded) ?? spelling) !== spelling) return undefined
    spellings.set(rounded, spelling)
  }
  return spellings
}

function withExactNumbers(value: unknown, spellings: Map<number, string>): unknown {
  if (typeof value === 'number') {
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? exactNumber(spellings.get(value) as string) : value
  }
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return value.map((item) => withExactNumbers(item, spellings))
  for (const name in value) {
    const field = (value as Fields)[name]
    const exact = withExactNumbers(field, spellings)
    if (exact !== field) (value as Fields)[name] = exact
  }
  return value
}

/** Visits the whole value, since it also enforces the nesting limit. */
function holdsUnsafeNumber(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER
  if (typeof value !== 'object' || value === null) return false
  if (depth === MAX_JSON_DEPTH) throw invalidJson(`it is nested more than ${MAX_JSON_DEPTH} deep`)
  let found = false
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) if (holdsUnsafeNumber(value[i], depth + 1)) found = true
  } else {
    for (const name in value) if (holdsUnsafeNumber((value as Fields)[name], depth + 1)) found = true
  }
  return found
}

function exactNumber(text: string): number | bigint {
  const number = Number(text)
  if (Math.abs(number) <= Number.MAX_SAFE_INTEGER) return number
  if (text.length > MAX_NUMBER_DIGITS) throw invalidJson(`a number has more than ${MAX_NUMBER_DIGITS} digits`)
  if (!/[.eE]/.test(text)) return BigInt(text)
  if (!Number.isFinite(number)) throw invalidJson(`${text} is too large for a double`)
  return number
}

/** Whether `JSON.stringify` writes the value exactly. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return true
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER
  if (typeof value !== 'object' || depth === MAX_JSON_DEPTH) return false
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) if (!isPlain(value[i], depth + 1)) return false
    return true
  }
  if (value instanceof Date) return !Number.isNaN(value.getTime())
  if (Object.getPrototypeOf(value) !== Object.prototype) return false
  for (const name in value) {
    const field = (value as Fields)[name]
    if (field !== undefined && !isPlain(field, depth + 1)) return false
  }
  return true
}

function write(given: unknown, canonical: boolean, path: (string | number)[]): string {
  if (given instanceof Date && Number.isNaN(given.getTime())) throw notJson('an invalid Date', path)
  const toJson = typeof given === 'object' ? (given as Fields | null)?.toJSON : undefined
  const value: unknown = typeof toJson === 'function' ? toJson.call(given) : given
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return JSON.stringify(value)
  if (value instanceof NumberText) return canonicalNumber(value.text)
  if (typeof value === 'bigint') {
    const digits = String(value)
    if (digits.length > MAX_NUMBER_DIGITS) throw notJson(`a number of more than ${MAX_NUMBER_DIGITS} digits`, path)
    return digits
  }
  if (typeof value === 'number' && Number.isFinite(value)) {
    if (canonical && !Number.isSafeInteger(value)) return canonicalNumber(String(value))
    // As plain digits, a large double would come back as a bigint.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value)
  }
  if (typeof value !== 'object') throw notJson(describeValue(value), path)
  if (path.length === MAX_JSON_DEPTH) throw notJson(`a cycle, or nesting more than ${MAX_JSON_DEPTH} deep`, [])

  const writeAt = (step: string | number, child: unknown): string => {
    path.push(step)
    const text = write(child, canonical, path)
    path.pop()
    return text
  }
  if (Array.isArray(value)) return `[${Array.from(value, (item, index) => writeAt(index, item)).join(',')}]`
  // A Map, Set, Promise, Error or typed array keeps its content where JSON does not look.
  if (Object.prototype.toString.call(value) !== '[object Object]') throw notJson(describeValue(value), path)
  const names = Object.keys(value)
  let text = ''
  for (const name of canonical ? names.sort() : names) {
    const field = (value as Fields)[name]
    if (field !== undefined) text += `${text && ','}${JSON.stringify(name)}:${writeAt(name, field)}`
  }
  return `{${text}}`
}

function notJson(what: string, path: (string | number)[]): KeyfoldError {
  return cannotEncode(
    `JSON cannot carry ${what}${path.length > 0 ? `, found at ${path.join('.')}` : ''}.`,
    'Use plain objects, arrays, strings, finite numbers, bigints, booleans and null.',
  )
}

/** Plain decimal notation without spare zeros; an exponent only for the very small and the enormous. */
function canonicalNumber(text: string): string {
  const { sign, digits, exponent } = lossless().splitNumber(text)
  if (!Number.isSafeInteger(exponent)) return text
  const pointAfter = (count: number): string =>
    digits.length > count ? `${digits.slice(0, count)}.${digits.slice(count)}` : digits.padEnd(count, '0')
  if (exponent < -6 || exponent >= MAX_NUMBER_DIGITS) return `${sign}${pointAfter(1)}e${exponent}`
  return exponent < 0 ? `${sign}0.${'0'.repeat(-exponent - 1)}${digits}` : sign + pointAfter(exponent + 1)
}
