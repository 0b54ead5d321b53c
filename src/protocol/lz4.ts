// Reads LZ4 into memory that is given, which no library for Node does. A buffer for each batch waits for the garbage
// collector, and a restore makes too little other garbage to call it: that cost a hundred megabytes.
import { copyBytes } from '../base/copy-bytes.js'

const MAGIC = 0x184d2204
const Flag = { dictionary: 0x01, contentChecksum: 0x04, contentSize: 0x08, blockChecksums: 0x10, version: 0x40 }
const INDEPENDENT_BLOCKS = 0x20
const MIN_MATCH = 4

/** `decodeLz4` may write this far past the end of its output. */
export const LZ4_SLACK_BYTES = 8

/** The most that a frame can expand to, from its block headers. The library has no limit of its own. */
export function lz4Bound(data: Buffer): number {
  if (data.readUInt32LE(0) !== MAGIC) throw new Error('it is no LZ4 frame')
  const flags = data[4]
  const maxBlockBytes = 1 << (8 + 2 * ((data[5] >> 4) & 7))
  const checksumBytes = flags & Flag.blockChecksums ? 4 : 0
  let at = 7 + (flags & Flag.contentSize ? 8 : 0) + (flags & Flag.dictionary ? 4 : 0)
  let bound = 0
  for (let header = data.readInt32LE(at); header !== 0; header = data.readInt32LE(at)) {
    const size = header & 0x7fffffff
    bound += header < 0 ? size : Math.min(maxBlockBytes, size * 255)
    at += 4 + size + checksumBytes
  }
  const end = at + (flags & Flag.contentChecksum ? 8 : 4)
  if (end !== data.length) throw new Error('the LZ4 frame does not end with the batch')
  return bound
}

/** Whether the frame is nothing but independent blocks, as Java and librdkafka write it. */
export function isBareLz4(data: Buffer): boolean {
  return data[4] === (Flag.version | INDEPENDENT_BLOCKS)
}

/** For a bare frame that has passed `lz4Bound`. Returns the length of the output. */
export function decodeLz4(frame: DataView, to: DataView, bound: number): number {
  let written = 0
  for (let at = 7, header = frame.getInt32(at, true); header !== 0; header = frame.getInt32(at, true)) {
    const size = header & 0x7fffffff
    if (header > 0) written = decodeBlock(frame, at + 4, at + 4 + size, to, written, bound)
    else {
      if (written + size > bound) throw damaged()
      copyBytes(frame, at + 4, to, written, size)
      written += size
    }
    at += 4 + size
  }
  return written
}

function damaged(): Error {
  return new Error('an LZ4 block is damaged')
}

/** Copies go by whole words. At least the frame's end mark follows a block, so a word can be read at any of its bytes. */
function decodeBlock(from: DataView, start: number, end: number, to: DataView, first: number, limit: number): number {
  let at = start
  let out = first
  for (;;) {
    const token = from.getUint8(at++)
    let literals = token >> 4
    for (let more = literals === 15 ? 255 : 0; more === 255; literals += more) more = from.getUint8(at++)
    if (at + literals > end || out + literals > limit) throw damaged()
    for (let done = 0; done < literals; done += 4) to.setInt32(out + done, from.getInt32(at + done, true), true)
    at += literals
    out += literals
    if (at === end) return out

    const distance = from.getUint16(at, true)
    at += 2
    let length = token & 15
    for (let more = length === 15 ? 255 : 0; more === 255; length += more) more = from.getUint8(at++)
    length += MIN_MATCH
    const source = out - distance
    if (at >= end || distance === 0 || source < first || out + length > limit) throw damaged()
    if (distance < 4) for (let done = 0; done < length; done++) to.setUint8(out + done, to.getUint8(source + done))
    else for (let done = 0; done < length; done += 4) to.setInt32(out + done, to.getInt32(source + done, true), true)
    out += length
  }
}
