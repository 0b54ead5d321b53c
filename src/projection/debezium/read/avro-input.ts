import { textAt } from '../../../codecs/primitives.js'
import { narrowInteger } from '../../../codecs/registry/dialect.js'

/** A varint of this many bytes has 49 bits, which a number holds exactly. */
const EXACT_BYTES = 7
const MAX_LONG_BYTES = 10

const damaged = (): Error => new RangeError('the data is cut short or damaged')

/** Avro's binary encoding, read as JsonConverter spells each value. It never reads past the end. */
export class AvroInput {
  #bytes: Buffer = Buffer.alloc(0)
  #at = 0

  open(bytes: Buffer): this {
    this.#bytes = bytes
    this.#at = 0
    return this
  }

  close(): void {
    if (this.#at < this.#bytes.length) throw new RangeError('bytes are left over after the value')
  }

  long(): number | bigint {
    const bytes = this.#bytes
    const start = this.#at
    // Most are a union's branch or a short length.
    if (bytes[start] < 0x80) {
      this.#at++
      return (bytes[start] >> 1) ^ -(bytes[start] & 1)
    }
    this.skipLong()
    if (this.#at - start > EXACT_BYTES) return this.#largeLong(start)
    let zigzag = 0
    for (let at = this.#at - 1; at >= start; at--) zigzag = 128 * zigzag + (bytes[at] & 0x7f)
    return bytes[start] & 1 ? -(zigzag + 1) / 2 : zigzag / 2
  }

  skipLong(): void {
    const bytes = this.#bytes
    let at = this.#at
    while (at < bytes.length && bytes[at] >= 0x80) at++
    if (at === bytes.length || at - this.#at >= MAX_LONG_BYTES) throw damaged()
    this.#at = at + 1
  }

  /** Of a union's branch or an enum's symbol. */
  index(count: number): number {
    const index = this.long()
    if (index < 0 || index >= count) throw damaged()
    return index as number
  }

  length(): number {
    return this.index(this.#bytes.length)
  }

  boolean(): boolean {
    return this.#bytes[this.#take(1)] !== 0
  }

  /** With as few digits as tell it from its neighbours. */
  float(): number | string {
    const value = this.#bytes.readFloatLE(this.#take(4))
    if (!Number.isFinite(value)) return String(value)
    for (let digits = 1; digits < 10; digits++) {
      const short = Number(value.toPrecision(digits))
      if (Math.fround(short) === value) return short
    }
    return value
  }

  double(): number | string {
    const value = this.#bytes.readDoubleLE(this.#take(8))
    return Number.isFinite(value) ? value : String(value)
  }

  base64(length: number): string {
    return this.#bytes.toString('base64', this.#take(length), this.#at)
  }

  /** Many fields repeat their last value, which is then not decoded again. */
  text(last: string): string {
    const bytes = this.#bytes
    const length = this.length()
    const start = this.#take(length)
    let same = 0
    if (length === last.length) {
      while (same < length && bytes[start + same] < 0x80 && bytes[start + same] === last.charCodeAt(same)) same++
      if (same === length) return last
    }
    return textAt(bytes, start, length)
  }

  skipBytes(): void {
    this.#take(this.length())
  }

  /** An array's items, or a map's entries. No type of Connect's takes less than a byte. */
  list<T>(read: (input: AvroInput) => T): T[] {
    const items: T[] = []
    for (let count = Number(this.long()); count !== 0; count = Number(this.long())) {
      if (count < 0) this.skipLong()
      if (items.length + Math.abs(count) > this.#bytes.length) throw damaged()
      for (let left = Math.abs(count); left > 0; left--) items.push(read(this))
    }
    return items
  }

  /** Where the bytes start. */
  #take(length: number): number {
    const start = this.#at
    if (length < 0 || start + length > this.#bytes.length) throw damaged()
    this.#at += length
    return start
  }

  #largeLong(start: number): number | bigint {
    let zigzag = 0n
    for (let at = this.#at - 1; at >= start; at--) zigzag = (zigzag << 7n) | BigInt(this.#bytes[at] & 0x7f)
    return narrowInteger(BigInt.asIntN(64, (zigzag >> 1n) ^ -(zigzag & 1n)))
  }
}
