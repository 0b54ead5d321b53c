import { sameBytes } from '../../keys/bytes.js'
import { QUOTE, skipInteger, skipPlainString, skipText, UNFIT } from '../json-text.js'
import {
  AVRO_BYTES,
  AVRO_INT,
  AVRO_LONG,
  AVRO_STRING,
  END,
  JSON_INTEGER,
  JSON_STRING,
  type KeyLayout,
  STEP,
  WORD_BYTES,
} from './layout.js'

/** A varint of up to this many bytes is exact as a small integer. */
const SHORT_VARINT_BYTES = 4

/** The tenth byte of a long has room for one bit. */
function skipVarint(bytes: Buffer, start: number, end: number, maxBytes: number): number {
  const limit = Math.min(end, start + maxBytes)
  let at = start
  while (at < limit && bytes[at] > 0x7f) at++
  return at === limit || (at - start === 9 && bytes[at] > 1) ? UNFIT : at + 1
}

function shortVarint(bytes: Buffer, start: number, end: number): number {
  let zigzag = 0
  for (let at = end - 1; at >= start; at--) zigzag = (zigzag << 7) | (bytes[at] & 0x7f)
  return (zigzag >> 1) ^ -(zigzag & 1)
}

function longVarint(bytes: Buffer, start: number, end: number): bigint {
  let zigzag = 0n
  for (let at = end - 1; at >= start; at--) zigzag = (zigzag << 7n) | BigInt(bytes[at] & 0x7f)
  return (zigzag >> 1n) ^ -(zigzag & 1n)
}

function writeAscii(text: string, to: DataView, at: number): number {
  for (let i = 0; i < text.length; i++) to.setUint8(at + i, text.charCodeAt(i))
  return at + text.length
}

/** The room that writing an identity needs. A value grows most as a varint, where one byte can spell `-64`. */
export function identityBound({ fixed }: KeyLayout, keyLength: number): number {
  return fixed.byteLength + 3 * keyLength
}

/** Finds the values of a key that has a layout, and writes its identity. */
export class Speller {
  /** Three numbers for each value, as in the layout's steps: its start, its end and its kind. */
  #values = new Int32Array(16 * STEP)

  /** Whether the key has this layout. `view` shows the same memory as `bytes`. */
  match({ fixed, key }: KeyLayout, bytes: Buffer, view: DataView, start: number, end: number): boolean {
    if (this.#values.length < key.length) this.#values = new Int32Array(key.length)
    const values = this.#values
    let at = start
    for (let step = 0; ; step += STEP) {
      const length = key[step + 1]
      const kind = key[step + 2]
      if (at + length > end || !sameBytes(fixed, key[step], view, at, length)) return false
      at += length
      if (kind === END) return at === end
      let from = at
      if (kind === JSON_STRING) at = skipPlainString(bytes, from, end)
      else if (kind === JSON_INTEGER) at = skipInteger(bytes, from, end)
      else if (kind === AVRO_INT || kind === AVRO_LONG) at = skipVarint(bytes, from, end, kind === AVRO_INT ? 5 : 10)
      else if (kind === AVRO_STRING || kind === AVRO_BYTES) {
        from = skipVarint(bytes, at, end, SHORT_VARINT_BYTES)
        if (from === UNFIT) return false
        at = from + shortVarint(bytes, at, from)
        if (at < from || at > end || (kind === AVRO_STRING && skipText(bytes, from, at) !== at)) return false
      } else at = end
      if (at === UNFIT) return false
      values[step] = from
      values[step + 1] = at
      values[step + 2] = kind
    }
  }

  /** For the key that has just matched. Returns where its identity ends. */
  write({ fixed, identity }: KeyLayout, bytes: Buffer, to: DataView, start: number): number {
    const values = this.#values
    let at = start
    for (let step = 0; ; step += STEP) {
      const length = identity[step + 1]
      const value = identity[step + 2] * STEP
      const run = identity[step]
      for (let done = 0; done < length; done += WORD_BYTES)
        to.setInt32(at + done, fixed.getInt32(run + done, true), true)
      at += length
      if (value < 0) return at
      const from = values[value]
      const end = values[value + 1]
      const kind = values[value + 2]
      if (kind === AVRO_INT || kind === AVRO_LONG) {
        const read = end - from <= SHORT_VARINT_BYTES ? shortVarint : longVarint
        at = writeAscii(String(read(bytes, from, end)), to, at)
      } else if (kind === AVRO_BYTES) at = writeAscii(`"${bytes.toString('base64', from, end)}"`, to, at)
      else {
        if (kind === AVRO_STRING) to.setUint8(at++, QUOTE)
        for (let next = from; next < end; next++) to.setUint8(at++, bytes[next])
        if (kind === AVRO_STRING) to.setUint8(at++, QUOTE)
      }
    }
  }
}
