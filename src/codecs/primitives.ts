/// <reference lib="es2024.string" />
import { isUtf8 } from 'node:buffer'
import type { Codec } from './codec.js'
import { cannotDecode, cannotEncode, wrongType } from './errors.js'

/** Decodes UTF-8, and throws where `toString` would put in replacement characters. */
export function decodeUtf8(bytes: Buffer): string {
  const text = bytes.toString()
  // The search ends at once on a Latin-1 string, so most text is never validated a second time.
  if (text.includes('\ufffd') && !isUtf8(bytes)) throw cannotDecode('The bytes are not valid UTF-8.')
  return text
}

/** Text straight from a larger buffer, which spares a view per record. */
export function textAt(buffer: Buffer, start: number, length: number): string {
  const text = buffer.toString('utf8', start, start + length)
  return text.includes('\ufffd') ? decodeUtf8(buffer.subarray(start, start + length)) : text
}

/** UTF-8 text, as Java's StringSerializer writes it. */
export function string(): Codec<string> {
  return {
    keyFormat: 'string',
    encode(value) {
      if (typeof value !== 'string') throw wrongType('string', 'a string', value)
      if (!value.isWellFormed()) {
        throw cannotEncode(
          'The string holds half of a surrogate pair, which UTF-8 cannot carry.',
          'Look for a slice through an emoji, or call toWellFormed() on it.',
        )
      }
      return Buffer.from(value)
    },
    decode: decodeUtf8,
  }
}

/** Raw bytes. They are copied both ways, so changing a buffer afterwards changes nothing stored or queued. */
export function bytes(): Codec<Buffer> {
  return {
    encode(value) {
      if (!(value instanceof Uint8Array)) throw wrongType('bytes', 'a Buffer or Uint8Array', value)
      return Buffer.from(value)
    },
    decode: (encoded) => Buffer.from(encoded),
  }
}

/** Four bytes, big-endian and signed, as Java's IntegerSerializer writes them. */
export function int32(): Codec<number> {
  return {
    keyFormat: 'int32',
    encode(value) {
      if (typeof value !== 'number' || (value | 0) !== value) {
        throw wrongType('int32', 'a whole number from -2^31 to 2^31 - 1', value)
      }
      const encoded = Buffer.allocUnsafe(4)
      encoded.writeInt32BE(value)
      return encoded
    },
    decode: (encoded) => ofLength(encoded, 4).readInt32BE(),
  }
}

/** Eight bytes, big-endian and signed, as Java's LongSerializer writes them. Always reads as a bigint. */
export function int64(): Codec<bigint> {
  return {
    keyFormat: 'int64',
    encode(value) {
      const exact = Number.isSafeInteger(value) ? BigInt(value) : value
      if (typeof exact !== 'bigint' || BigInt.asIntN(64, exact) !== exact) {
        throw wrongType('int64', 'a bigint from -2^63 to 2^63 - 1, or a safe integer', value)
      }
      const encoded = Buffer.allocUnsafe(8)
      encoded.writeBigInt64BE(exact)
      return encoded
    },
    decode: (encoded) => ofLength(encoded, 8).readBigInt64BE(),
  }
}

function ofLength(encoded: Buffer, length: number): Buffer {
  if (encoded.length !== length) throw cannotDecode(`An int${length * 8} has ${length} bytes, not ${encoded.length}.`)
  return encoded
}
