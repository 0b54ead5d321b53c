// A key is filed under its hash, then its bytes. The write buffer goes by the same hash, so a commit walks the tree in
// order without sorting. A long key has its digest there instead, and its bytes in front of its copies.
import { createHash } from 'node:crypto'
import { copyBytes } from '../../../base/copy-bytes.js'
import { hashBytes } from '../../../keys/bytes.js'
import type { KeyIndex } from '../../../keys/key-index.js'
import { viewOf } from '../../../protocol/wire.js'
import { type Copy, decodeCopies, encodeCopies, type KeyEntry } from '../../copies.js'
import { COPY_HEADER_BYTES, writeLengths, writePlace } from '../../encoded-copy.js'
import { LMDB_DIRECT_VALUE_BYTES, LMDB_INLINE_KEY_BYTES } from '../limits.js'

/** The hash, and a byte that says whether a digest follows. */
const KEY_HEADER_BYTES = 5
const IS_DIGEST = 4

/** Memory that is used again and again, with a slice per length, since making one costs more than filling it. */
class Scratch {
  readonly bytes: Buffer
  readonly view: DataView
  readonly #slices: (Buffer | undefined)[]

  constructor(capacity: number) {
    this.bytes = Buffer.alloc(capacity)
    this.view = viewOf(this.bytes)
    this.#slices = Array.from({ length: capacity + 1 })
  }

  first(length: number): Buffer {
    this.#slices[length] ??= this.bytes.subarray(0, length)
    return this.#slices[length]
  }
}

const keyScratch = new Scratch(KEY_HEADER_BYTES + LMDB_INLINE_KEY_BYTES)
const entryScratch = new Scratch(COPY_HEADER_BYTES + LMDB_DIRECT_VALUE_BYTES)

function finishKey(hash: number, isDigest: boolean, nameLength: number): Buffer {
  keyScratch.view.setInt32(0, hash)
  keyScratch.bytes[IS_DIGEST] = Number(isDigest)
  return keyScratch.first(KEY_HEADER_BYTES + nameLength)
}

/** It lasts until the next key is made. */
export function keyOf(identity: Buffer, seed: number): Buffer {
  const { length } = identity
  if (length <= LMDB_INLINE_KEY_BYTES) {
    keyScratch.bytes.set(identity, KEY_HEADER_BYTES)
    return finishKey(hashBytes(keyScratch.view, KEY_HEADER_BYTES, length, seed), false, length)
  }
  const digest = createHash('sha256').update(identity).digest()
  keyScratch.bytes.set(digest, KEY_HEADER_BYTES)
  return finishKey(hashBytes(viewOf(identity), 0, length, seed), true, digest.length)
}

export function encodeEntry(identity: Buffer, copies: Copy[]): Buffer {
  const encoded = encodeCopies(identity, copies)
  if (identity.length <= LMDB_INLINE_KEY_BYTES) return encoded
  const length = Buffer.alloc(4)
  length.writeUInt32LE(identity.length)
  return Buffer.concat([length, identity, encoded])
}

export function decodeEntry(key: Buffer, value: Buffer): KeyEntry {
  const identity = key[IS_DIGEST] ? value.subarray(4, 4 + value.readUInt32LE(0)) : key.subarray(KEY_HEADER_BYTES)
  return { identity, copies: copiesIn(identity, value) }
}

export function copiesIn(identity: Buffer, entry: Buffer): Copy[] {
  return decodeCopies(identity, identity.length > LMDB_INLINE_KEY_BYTES ? entry.subarray(4 + identity.length) : entry)
}

/** Whether `keyAt` and `entryAt` can take the entry that the index points at. */
export function isSmall({ keyLength, valueLength }: KeyIndex): boolean {
  return keyLength <= LMDB_INLINE_KEY_BYTES && valueLength <= LMDB_DIRECT_VALUE_BYTES
}

/** As `keyOf`, straight from an index. */
export function keyAt({ view, keyStart, keyLength }: KeyIndex, hash: number): Buffer {
  copyBytes(view, keyStart, keyScratch.view, KEY_HEADER_BYTES, keyLength)
  return finishKey(hash, false, keyLength)
}

/** As `encodeEntry` for one value, straight from an index. It lasts until the next call. */
export function entryAt(index: KeyIndex): Buffer {
  const { view } = entryScratch
  const { valueLength } = index
  if (index.flags !== 0) {
    // Its key is not its identity, so the index has it encoded already.
    copyBytes(index.view, index.valueStart, view, 0, valueLength)
    return entryScratch.first(valueLength)
  }
  writePlace(view, 0, index.partition, index.offset, index.timestamp)
  copyBytes(index.view, index.valueStart, view, writeLengths(view, 0, -1, valueLength), valueLength)
  return entryScratch.first(COPY_HEADER_BYTES + valueLength)
}
