// Kafka Connect's and Debezium's logical types, as exact JSON. Each takes the value as JsonConverter writes it.
import { isFields } from '../../logic/merge-patch.js'
import { settingNeeded, valueMalformed } from '../errors.js'

/** Never given null. */
export type Convert = (value: unknown) => unknown

/** For a column that may hold one value or an array of them. */
export function eachItem(convert: Convert): Convert {
  return (value) =>
    Array.isArray(value) ? value.map((item) => (item === null ? null : convert(item))) : convert(value)
}

/** MySQL's BIGINT UNSIGNED, which the connector by default wraps into a signed integer. */
export const unsignedLong: Convert = (value) =>
  (Number.isInteger(value) || typeof value === 'bigint') && (value as number) < 0
    ? BigInt.asUintN(64, BigInt(value as number))
    : value

/** PostgreSQL allows 131,072 digits before the point and 16,383 after it. */
const MAX_DECIMAL_LENGTH = 90_000
const MAX_SCALE = 131_072
const BASE64 = /^[A-Za-z0-9+/]{2,}={0,2}$/
const SECONDS_PER_DAY = 86_400

export function decimal(scale: number): Convert {
  return (value) => {
    if (typeof value === 'number' || typeof value === 'bigint') {
      throw settingNeeded(
        'A decimal is written as a JSON number, which may be rounded.',
        "Set the converter's decimal.format=BASE64.",
      )
    }
    const isUsable =
      typeof value === 'string' && value.length <= MAX_DECIMAL_LENGTH && value.length % 4 === 0 && BASE64.test(value)
    if (!isUsable || !(Number.isInteger(scale) && Math.abs(scale) <= MAX_SCALE))
      throw valueMalformed('A decimal is malformed.')
    const bytes = Buffer.from(value, 'base64')
    const unscaled = BigInt.asIntN(8 * bytes.length, BigInt(`0x${bytes.toString('hex')}`))
    const digits = String(unscaled < 0 ? -unscaled : unscaled)
    const sign = unscaled < 0 ? '-' : ''
    if (scale <= 0) return digits === '0' ? digits : sign + digits + '0'.repeat(-scale)
    const padded = digits.padStart(scale + 1, '0')
    return `${sign}${padded.slice(0, -scale)}.${padded.slice(-scale)}`
  }
}

export function isVariableDecimal(value: unknown): value is { scale: number; value: string } {
  return (
    isFields(value) &&
    typeof value.scale === 'number' &&
    typeof value.value === 'string' &&
    Object.keys(value).length === 2
  )
}

export const variableDecimal: Convert = (value) => {
  if (!isVariableDecimal(value)) throw valueMalformed('A decimal of variable scale is malformed.')
  return decimal(value.scale)(value.value)
}

/** Whole seconds, and the digits after the point without trailing zeros. */
function split(value: unknown, digits: number): [number, string] {
  const perSecond = 10 ** digits
  let seconds: number
  let rest: number
  if (typeof value === 'bigint') {
    seconds = Number(value / BigInt(perSecond))
    rest = Number(value % BigInt(perSecond))
  } else if (Number.isSafeInteger(value)) {
    rest = (value as number) % perSecond
    seconds = ((value as number) - rest) / perSecond
  } else throw valueMalformed('A date or time is not a whole number.')
  if (rest < 0) [seconds, rest] = [seconds - 1, rest + perSecond]
  let length = digits
  for (; rest !== 0 && rest % 10 === 0; rest /= 10) length--
  return [seconds, rest === 0 ? '' : `.${String(rest).padStart(length, '0')}`]
}

const two = (number: number): string => (number < 10 ? `0${number}` : String(number))

function clockText(seconds: number): string {
  return `${two(Math.floor(seconds / 3600))}:${two(Math.floor(seconds / 60) % 60)}:${two(seconds % 60)}`
}

/** The calendar repeats every 400 years, which reaches years beyond those of `Date`. */
const DAYS_PER_ERA = 146_097

function dayText(days: number): string {
  const eras = Math.floor(days / DAYS_PER_ERA)
  const day = new Date((days - eras * DAYS_PER_ERA) * SECONDS_PER_DAY * 1000)
  const year = day.getUTCFullYear() + 400 * eras
  const isPlain = year >= 0 && year <= 9999
  const yearText = (isPlain ? '' : year < 0 ? '-' : '+') + String(Math.abs(year)).padStart(isPlain ? 4 : 6, '0')
  return [yearText, two(day.getUTCMonth() + 1), two(day.getUTCDate())].join('-')
}

/** PostgreSQL's infinities, as various paths through the connector spell them. The days have overflowed 32 bits. */
const INFINITIES = new Map<unknown, string>([
  [2n ** 63n - 1n, 'infinity'],
  [-(2n ** 63n), '-infinity'],
  [9223372036825200000n, 'infinity'],
  [-9223372036832400000n, '-infinity'],
])
const INFINITE_DAYS = new Map<unknown, string>([
  [2146033979, 'infinity'],
  [-2147472691, '-infinity'],
])

const date: Convert = (value) =>
  INFINITE_DAYS.get(value) ?? dayText(Number.isSafeInteger(value) ? (value as number) : split(value, 0)[0])

function time(digits: number): Convert {
  return (value) => {
    // MySQL's TIME is a duration, and may be negative.
    const isNegative = (value as number) < 0
    const [seconds, fraction] = split(isNegative ? -(value as number) : value, digits)
    return (isNegative ? '-' : '') + clockText(seconds) + fraction
  }
}

function timestamp(digits: number): Convert {
  return (value) => {
    const infinity = typeof value === 'bigint' && INFINITIES.get(value)
    if (infinity) return infinity
    const [seconds, fraction] = split(value, digits)
    const days = Math.floor(seconds / SECONDS_PER_DAY)
    return `${dayText(days)}T${clockText(seconds - days * SECONDS_PER_DAY)}${fraction}`
  }
}

/** By the names of the `types` option. */
export const TEMPORAL_TYPES = new Map<string, Convert>([
  ['date', date],
  ['time-ms', time(3)],
  ['time-us', time(6)],
  ['time-ns', time(9)],
  ['timestamp-ms', timestamp(3)],
  ['timestamp-us', timestamp(6)],
  ['timestamp-ns', timestamp(9)],
])

/** PostgreSQL's widest decimal of fixed scale has 1,000 digits, which take 416 bytes. */
const MAX_FIXED_DECIMAL_LENGTH = 556
const STRICT_BASE64 = /^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?$/

/** Whether JsonConverter writes some decimal as this text. Many words are such text, "paid" for one. */
export function mayBeDecimal(text: string): boolean {
  const { length } = text
  if (length === 0 || length % 4 !== 0 || length > MAX_FIXED_DECIMAL_LENGTH) return false
  if (!STRICT_BASE64.test(text)) return false
  const bytes = Buffer.from(text, 'base64')
  const hasSpareByte = bytes.length > 1 && bytes[0] === (bytes[1] < 0x80 ? 0 : 0xff)
  return !hasSpareByte
}

/** Given `mayBeDecimal`: as two thirds of the decimals of up to 35 digits are, and text almost never. */
export const isPaddedAndShort = (text: string): boolean => text.length <= 20 && text.endsWith('=')

/** As `decimal.handling.mode=string` writes a decimal. */
export const isSpelledNumber = (text: string): boolean => /^(-?\d+(\.\d+)?|NAN|(POSI|NEGA)TIVE_INFINITY)$/.test(text)
