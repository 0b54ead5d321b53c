import type { Format } from './format.js'
import { BACKSLASH, QUOTE, SPACE } from './json-scanner.js'
import { READ_BYTES } from './limits.js'

/** Below this, a loop copies faster than a call into the runtime. */
const SHORT_BYTES = 48

/**
 * Writes the `{"key":…,"value":…}` lines that `readRows` reads back to the same bytes.
 *
 * ```ts
 * for (const [key, value] of entries) {
 *   const loading = lines.prepare(key, value)
 *   if (loading) await loading
 *   lines.add(key, value)
 *   if (lines.isFull) await write(lines.take())
 * }
 * await write(lines.take())
 * ```
 */
export class LineWriter {
  private readonly keyFormat: Format
  private readonly valueFormat: Format
  private buffer = Buffer.allocUnsafe(2 * READ_BYTES)
  private length = 0

  constructor(keyFormat: Format, valueFormat: Format) {
    this.keyFormat = keyFormat
    this.valueFormat = valueFormat
  }

  /** Whether enough has gathered to be worth a write. */
  get isFull(): boolean {
    return this.length >= READ_BYTES
  }

  /** Loads the schemas that `add` needs. Returns undefined when there is nothing to load. */
  prepare(key: Buffer | null, value: Buffer | null): Promise<unknown> | undefined {
    const forKey = key ? this.keyFormat.codec.prepareDecode?.(key, 0, key.length) : undefined
    const forValue = value ? this.valueFormat.codec.prepareDecode?.(value, 0, value.length) : undefined
    return forKey || forValue ? Promise.all([forKey, forValue]) : undefined
  }

  /** Copies both at once. `before` and `after` are more fields as JSON text: `"offset":7,` and `,"headers":{}`. */
  add(key: Buffer | null, value: Buffer | null, before = '', after = ''): void {
    this.ascii('{')
    if (before) this.text(before)
    this.field('"key', key, this.keyFormat)
    this.field(',"value', value, this.valueFormat)
    if (after) this.text(after)
    this.ascii('}\n')
  }

  /** The lines added since the last call. The caller may keep them. */
  take(): Buffer {
    const lines = Buffer.from(this.buffer.subarray(0, this.length))
    this.length = 0
    return lines
  }

  private field(opening: string, bytes: Buffer | null, format: Format): void {
    this.ascii(opening)
    if (bytes && format.name === 'string' && this.plainString(bytes)) return
    const json = bytes ? format.toJson(bytes) : 'null'
    if (json === undefined) {
      this.text(`_base64":"${bytes?.toString('base64')}"`)
      return
    }
    this.ascii('":')
    if (typeof json === 'string') this.text(json)
    else this.bytes(json)
    if (bytes && format.schemas) {
      this.text(`,${opening.replace(',', '')}_schema":${JSON.stringify(format.schemas.tagOf(bytes))}`)
    }
  }

  /** Writes the rest of a field whose text needs no escapes, as most keys do; otherwise nothing. */
  private plainString(bytes: Buffer): boolean {
    const start = this.length
    this.ascii('":"')
    const buffer = this.reserve(bytes.length + 1)
    let at = this.length
    for (let i = 0; i < bytes.length; i++) {
      const byte = bytes[i]
      if (byte < SPACE || byte > 0x7f || byte === QUOTE || byte === BACKSLASH) {
        this.length = start
        return false
      }
      buffer[at++] = byte
    }
    buffer[at] = QUOTE
    this.length = at + 1
    return true
  }

  private ascii(text: string): void {
    const buffer = this.reserve(text.length)
    for (let i = 0; i < text.length; i++) buffer[this.length + i] = text.charCodeAt(i)
    this.length += text.length
  }

  private text(text: string): void {
    this.length += this.reserve(text.length * 3).write(text, this.length)
  }

  private bytes(bytes: Buffer): void {
    const buffer = this.reserve(bytes.length)
    if (bytes.length > SHORT_BYTES) buffer.set(bytes, this.length)
    else for (let i = 0; i < bytes.length; i++) buffer[this.length + i] = bytes[i]
    this.length += bytes.length
  }

  private reserve(size: number): Buffer {
    if (this.length + size > this.buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.length + size, 2 * this.buffer.length))
      this.buffer.copy(larger, 0, 0, this.length)
      this.buffer = larger
    }
    return this.buffer
  }
}
