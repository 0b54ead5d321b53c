import { KeyfoldError } from '../base/errors.js'

/** Small frames arrive many to a read. The rest of a larger one is read straight into its own buffer. */
const STAGING_BYTES = 16 * 1024

export interface FrameSink {
  /** Read anew for each frame, so that it can rise once a peer has logged in. */
  readonly maxFrameBytes: number
  /** A buffer of exactly `size` bytes for the next frame. */
  allocate(size: number): Buffer
  /** A whole frame, without its size prefix, in the buffer that `allocate` gave. */
  onFrame(frame: Buffer): void
}

/**
 * Cuts a byte stream into size-prefixed frames. Feed it with `push`, or let a socket's `onread` fill `nextBuffer()`
 * and call `filled`, which spares large frames a copy.
 */
export class FrameReader {
  readonly #sink: FrameSink
  #staging: Buffer | undefined
  #prefix = 0
  #prefixBytes = 0
  #frame: Buffer | undefined
  #frameBytes = 0

  constructor(sink: FrameSink) {
    this.#sink = sink
  }

  nextBuffer(): Buffer {
    this.#staging ??= Buffer.allocUnsafeSlow(STAGING_BYTES)
    return this.#frame?.subarray(this.#frameBytes) ?? this.#staging
  }

  filled(count: number): void {
    if (this.#frame) this.#advance(this.#frame, count)
    else this.push(this.nextBuffer().subarray(0, count))
  }

  push(chunk: Buffer): void {
    let at = 0
    while (at < chunk.length) {
      if (this.#frame) {
        const count = chunk.copy(this.#frame, this.#frameBytes, at)
        at += count
        this.#advance(this.#frame, count)
      } else {
        this.#prefix = (this.#prefix << 8) | chunk[at++]
        if (++this.#prefixBytes === 4) this.#begin(this.#prefix)
      }
    }
  }

  #begin(size: number): void {
    const limit = this.#sink.maxFrameBytes
    if (size <= 0 || size > limit) {
      throw new KeyfoldError('FRAME_TOO_LARGE', {
        message: `A Kafka frame announces ${size} bytes, and the limit is ${limit}.`,
        remedy: 'Check that both sides speak the Kafka protocol, and agree on whether it is over TLS.',
      })
    }
    this.#prefixBytes = this.#frameBytes = 0
    this.#frame = this.#sink.allocate(size)
  }

  #advance(frame: Buffer, count: number): void {
    this.#frameBytes += count
    if (this.#frameBytes < frame.length) return
    this.#frame = undefined
    this.#sink.onFrame(frame)
  }
}
