import { isKeyfoldError } from '../base/errors.js'
import type { Codec } from './codec.js'
import { canonicalJson, canonicalJsonText, parseJson, stringifyJson } from './exact-json.js'
import { JsonScanner } from './json-scanner.js'
import { OPEN_BRACE, QUOTE, skipInteger } from './json-text.js'
import { jsonPatterns } from './layout/json-patterns.js'
import type { Canonical } from './layout/layout.js'
import { MAX_JSON_FIELDS } from './limits.js'
import { decodeUtf8 } from './primitives.js'

const scanner = new JsonScanner()

export const decodeJson = (bytes: Buffer): unknown => parseJson(decodeUtf8(bytes))

/** JSON in UTF-8, with integers beyond 2^53 as bigints. `T` is not checked: see `validated` for that. */
export function json<T = unknown>(): Codec<T> {
  const codec: Codec<T> = {
    keyFormat: 'json',
    encode: (value) => Buffer.from(stringifyJson(value)),
    decode: decodeJson as Codec<T>['decode'],
    canonical: canonicalJsonKey,
  }
  // Kafka places and compacts by a key's bytes, so writers that order its fields differently must still agree.
  const keyCodec: Codec<T> = { ...codec, encode: (key) => Buffer.from(canonicalJson(key)) }
  return { ...codec, bind: ({ role }) => (role === 'key' ? keyCodec : codec) }
}

export const canonicalJsonKey: Canonical = Object.assign((bytes: Buffer) => canonicalJsonBytes(bytes), {
  patternsOf: jsonPatterns,
})

/** Bytes that are not JSON have no other spelling, and stand for themselves. */
export function canonicalJsonBytes(bytes: Buffer): Buffer {
  if (!scanner.scanWhole(bytes) || isPlainlyCanonical(bytes)) return bytes
  try {
    const text = decodeUtf8(bytes)
    const canonical = canonicalJsonText(text)
    return canonical === text ? bytes : Buffer.from(canonical)
  } catch (error) {
    if (isKeyfoldError(error)) return bytes
    throw error
  }
}

/** Spares the usual keys a parse: a string, an integer, or a flat object of those in sorted order, as just scanned. */
function isPlainlyCanonical(bytes: Buffer): boolean {
  if (scanner.hasEscape || scanner.hasSpace) return false
  if (bytes[0] !== OPEN_BRACE) return isPlainScalar(bytes, 0, bytes.length)
  for (let field = 0; field < scanner.fieldCount; field++) {
    if (field > 0 && !sortsBefore(bytes, scanner.nameStart(field - 1), scanner.nameStart(field))) return false
    if (!isPlainScalar(bytes, scanner.valueStart(field), scanner.valueEnd(field))) return false
  }
  return scanner.fieldCount <= MAX_JSON_FIELDS
}

function isPlainScalar(bytes: Buffer, start: number, end: number): boolean {
  return bytes[start] === QUOTE || skipInteger(bytes, start, end) === end
}

/** Compares two quoted names. Says no where they first differ outside ASCII, as bytes and UTF-16 can disagree there. */
function sortsBefore(bytes: Buffer, first: number, second: number): boolean {
  for (let i = 1; ; i++) {
    const a = bytes[first + i]
    const b = bytes[second + i]
    if (b === QUOTE) return false
    if (a === QUOTE) return true
    if (a !== b) return a < b && a < 0x80
  }
}
