import type { Enum, Field, Long, MapField, Type } from 'protobufjs'
import { decodeBase64 } from '../base64.js'
import { booleanFromText, isFields, mapFields, mismatch, narrowInteger, numberFromText } from './dialect.js'

type Protobuf = typeof import('protobufjs')
type Fields = Record<string, unknown>

const INTEGERS: Record<string, { bits: number; signed: boolean } | undefined> = {
  int32: { bits: 32, signed: true },
  sint32: { bits: 32, signed: true },
  sfixed32: { bits: 32, signed: true },
  uint32: { bits: 32, signed: false },
  fixed32: { bits: 32, signed: false },
  int64: { bits: 64, signed: true },
  sint64: { bits: 64, signed: true },
  sfixed64: { bits: 64, signed: true },
  uint64: { bits: 64, signed: false },
  fixed64: { bits: 64, signed: false },
}

/** A plain object with exact integers and enum names. An unset field is left out if it can tell, else its default. */
export function fromMessage(library: Protobuf, type: Type, message: object): Fields {
  const plain: Fields = {}
  for (const field of type.fieldsArray) {
    const value = (message as Fields)[field.name]
    const convert = (item: unknown): unknown => fromItem(library, field, item)
    if (field.map) {
      const integer = INTEGERS[keyTypeOf(field)]
      // The library keeps 64-bit map keys as eight raw characters.
      const nameOf = (key: string): string =>
        integer?.bits === 64 && key.length === 8
          ? String(fromLong(library.util.longFromHash(key) as Long, integer.signed))
          : key
      plain[field.name] = Object.fromEntries(
        Object.entries(value as Fields).map(([key, item]) => [nameOf(key), convert(item)]),
      )
    } else if (field.repeated) plain[field.name] = (value as unknown[]).map(convert)
    else if (Object.hasOwn(message, field.name) || !(field.hasPresence || isMessage(field.resolvedType))) {
      plain[field.name] = convert(value)
    }
  }
  return plain
}

function fromItem(library: Protobuf, { type, resolvedType }: Field, item: unknown): unknown {
  if (isMessage(resolvedType)) return fromMessage(library, resolvedType, item as object)
  if (resolvedType) return resolvedType.valuesById[item as number] ?? item
  if (type === 'bytes') return Buffer.from(item as Uint8Array)
  const integer = INTEGERS[type]
  return integer?.bits === 64 && typeof item === 'object' ? fromLong(item as Long, integer.signed) : item
}

function fromLong({ low, high }: Long, signed: boolean): number | bigint {
  return narrowInteger((BigInt(signed ? high | 0 : high >>> 0) << 32n) | BigInt(low >>> 0))
}

/** Checks every field: the library would drop a misspelt one, and wrap or round a number that does not fit. */
export function toMessage(type: Type, value: unknown, fromText: boolean, path: string): Fields {
  if (!isFields(value)) throw mismatch(type.name, value, path)
  const message: Fields = {}
  for (const [name, given] of Object.entries(value)) {
    if (given === undefined) continue
    if (!Object.hasOwn(type.fields, name)) throw new TypeError(`${type.name} has no field ${name}`)
    if (given !== null) message[name] = toField(type.fields[name], given, fromText, path ? `${path}.${name}` : name)
  }
  const isSet = (name: string): boolean => Object.hasOwn(message, name)
  const missing = type.fieldsArray.find((field) => field.required && !isSet(field.name))
  if (missing) throw new TypeError(`${type.name} requires the field ${missing.name}`)
  const crowded = type.oneofsArray.find(({ oneof }) => oneof.filter(isSet).length > 1)
  if (crowded) throw new TypeError(`${type.name} takes only one of ${crowded.oneof.join(', ')}`)
  return message
}

function toField(field: Field, value: unknown, fromText: boolean, path: string): unknown {
  if (field.map) {
    if (!isFields(value)) throw mismatch('an object', value, path)
    for (const key of Object.keys(value)) toScalar(keyTypeOf(field), key, true, `a key of ${path}`)
    return mapFields(value, (item, key) => toItem(field, item, fromText, `${path}.${key}`))
  }
  if (!field.repeated) return toItem(field, value, fromText, path)
  if (!Array.isArray(value)) throw mismatch('an array', value, path)
  return Array.from(value, (item, index) => toItem(field, item, fromText, `${path}.${index}`))
}

function toItem({ type, resolvedType }: Field, value: unknown, fromText: boolean, path: string): unknown {
  if (isMessage(resolvedType)) return toMessage(resolvedType, value, fromText, path)
  if (!resolvedType) return toScalar(type, value, fromText, path)
  if (typeof value !== 'string') return toScalar('int32', value, false, path)
  if (Object.hasOwn(resolvedType.values, value)) return resolvedType.values[value]
  throw mismatch(`one of ${Object.keys(resolvedType.values).join(', ')}`, value, path)
}

function toScalar(type: string, given: unknown, fromText: boolean, path: string): unknown {
  if (type === 'string') {
    if (typeof given === 'string' && given.isWellFormed()) return given
  } else if (type === 'bytes') {
    if (given instanceof Uint8Array) return given
    if (fromText && typeof given === 'string') return decodeBase64(given)
  } else if (type === 'bool') {
    const value = fromText ? booleanFromText(given) : given
    if (typeof value === 'boolean') return value
  } else {
    const value = fromText ? numberFromText(given) : given
    const integer = INTEGERS[type]
    if (!integer && (typeof value === 'number' || typeof value === 'bigint')) return Number(value)
    const exact = Number.isSafeInteger(value) ? BigInt(value as number) : value
    if (
      integer &&
      typeof exact === 'bigint' &&
      (integer.signed ? BigInt.asIntN : BigInt.asUintN)(integer.bits, exact) === exact
    ) {
      return integer.bits === 32
        ? Number(exact)
        : { low: Number(BigInt.asIntN(32, exact)), high: Number(BigInt.asIntN(32, exact >> 32n)) }
    }
  }
  throw mismatch(type, given, path)
}

function isMessage(type: Type | Enum | null): type is Type {
  return type !== null && 'fields' in type
}

function keyTypeOf(field: Field): string {
  return (field as unknown as MapField).keyType
}
