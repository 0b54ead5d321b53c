import { copyBytes } from '../base/copy-bytes.js'

/** Strings of bytes, end to end in one buffer that grows. Bytes are written at `length`, and `finish` ends a string. */
export class ByteList {
  bytes: Buffer
  view: DataView
  length = 0
  count = 0
  /** String `i` lies between `edges[i]` and `edges[i + 1]`. */
  edges: Uint32Array
  readonly #mostBytes: number

  /** Room that is never written takes no memory, so the guesses may be generous. Doubling stops once at `mostBytes`. */
  constructor(expectedBytes = 256, expectedCount = 8, mostBytes = 0) {
    this.#mostBytes = mostBytes
    this.bytes = Buffer.allocUnsafeSlow(expectedBytes)
    this.view = new DataView(this.bytes.buffer)
    this.edges = new Uint32Array(expectedCount + 1)
  }

  /** Makes room for this many more bytes, which may replace `bytes` and `view`. */
  reserve(more: number): void {
    if (this.length + more <= this.bytes.length) return
    const { length: room } = this.bytes
    const grown = room < this.#mostBytes ? Math.min(2 * room, this.#mostBytes) : 2 * room
    const bytes = Buffer.allocUnsafeSlow(Math.max(grown, this.length + more))
    this.bytes.copy(bytes, 0, 0, this.length)
    this.bytes = bytes
    this.view = new DataView(bytes.buffer)
  }

  writeByte(byte: number): void {
    this.reserve(1)
    this.bytes[this.length++] = byte
  }

  write(bytes: Uint8Array): void {
    this.reserve(bytes.length)
    this.bytes.set(bytes, this.length)
    this.length += bytes.length
  }

  writeFrom(view: DataView, start: number, length: number): void {
    this.reserve(length)
    copyBytes(view, start, this.view, this.length, length)
    this.length += length
  }

  finish(): void {
    if (this.count + 1 === this.edges.length) {
      const edges = new Uint32Array(2 * this.edges.length)
      edges.set(this.edges)
      this.edges = edges
    }
    this.edges[++this.count] = this.length
  }

  /** Keeps the first `count` strings, and nothing that was written after them. */
  rewind(count = 0): void {
    this.count = count
    this.length = this.edges[count]
  }
}
