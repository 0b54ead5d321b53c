// A snapshot is: the magic, the format, a note with the `Contents`, and the index's memory as it is. A note with a
// newer checkpoint for the same data may follow. That one is overwritten in place; if it is torn, the first one holds.

import { type FileHandle, open } from 'node:fs/promises'
import { paced } from '../../base/async.js'
import { type IndexShape, indexOfShape, memoryOf, shapeOf } from '../../keys/index-memory.js'
import type { KeyIndex } from '../../keys/key-index.js'
import { scrub } from '../../keys/scrub.js'
import { totalLength } from '../../protocol/wire.js'
import type { Checkpoint } from '../store.js'
import { storeForeign, storeNewer } from './errors.js'
import { checksumOf, replaceFile } from './files.js'
import { SNAPSHOT_PIECE_BYTES } from './limits.js'

const MAGIC = Buffer.from('keyfold snapshot')
/** Covers the index's layout and its hash function too. */
const FORMAT = 1
const HEADER_BYTES = MAGIC.length + 4
/** A note's length and checksum. Its JSON follows. */
const NOTE_HEADER_BYTES = 8

interface SavedIndex {
  index: KeyIndex
  deadKeys: number
  checkpoint: Checkpoint
}

interface Contents extends Omit<SavedIndex, 'index'> {
  shape: IndexShape
  checksums: number[]
}

/** Returns where the data ends. The index must not change before `onCopied`. */
export async function writeSnapshot(
  path: string,
  { index, ...rest }: SavedIndex,
  onCopied: () => void,
): Promise<number> {
  await paced(scrub(index))
  const pieces = piecesOf(index)
  const checksums: number[] = []
  await paced(pieces, (piece) => checksums.push(checksumOf(piece)))
  const header = Buffer.concat([MAGIC], HEADER_BYTES)
  header.writeUInt32LE(FORMAT, MAGIC.length)
  const all = [header, encodeNote({ ...rest, shape: shapeOf(index), checksums } satisfies Contents), ...pieces]
  await replaceFile(path, all, onCopied)
  return totalLength(all)
}

export async function renewCheckpoint(path: string, dataEnd: number, checkpoint: Checkpoint): Promise<void> {
  const note = encodeNote(checkpoint)
  const file = await open(path, 'r+')
  try {
    await file.write(note, 0, note.length, dataEnd)
    await file.datasync()
  } finally {
    await file.close()
  }
}

export function readSnapshot(path: string): Promise<(SavedIndex & { dataEnd: number }) | 'damaged' | undefined> {
  return withSnapshot(path, async (file, size) => {
    const first = await readNote<Contents>(file, HEADER_BYTES, size)
    if (!first) return 'damaged'
    const { shape, checksums, deadKeys, checkpoint } = first.value
    const index = indexOfShape(shape)
    let dataEnd = first.end
    const checks = piecesOf(index).map(async (piece, i) => {
      const position = dataEnd
      dataEnd += piece.length
      const { bytesRead } = await file.read(piece, 0, piece.length, position)
      return bytesRead === piece.length && checksumOf(piece) === checksums[i]
    })
    if ((await Promise.all(checks)).includes(false)) return 'damaged'
    const newer = await readNote<Checkpoint>(file, dataEnd, size)
    return { index, deadKeys, checkpoint: newer?.value ?? checkpoint, dataEnd }
  })
}

/** Gives undefined for a missing or empty file. Throws if the file is not one that this version may replace. */
export async function withSnapshot<T>(
  path: string,
  use: (file: FileHandle, size: number) => Promise<T>,
): Promise<T | undefined> {
  const file = await open(path, 'r').catch((error) => {
    if (error.code !== 'ENOENT') throw error
  })
  if (!file) return undefined
  try {
    const stats = await file.stat()
    const foreign = (): Error => storeForeign(`${path} is not a keyfold snapshot.`, 'Name another file.')
    if (!stats.isFile()) throw foreign()
    if (stats.size === 0) return undefined
    const header = await readAt(file, 0, HEADER_BYTES)
    if (!header.subarray(0, MAGIC.length).equals(MAGIC.subarray(0, header.length))) throw foreign()
    const format = header.length === HEADER_BYTES ? header.readUInt32LE(MAGIC.length) : FORMAT
    if (format > FORMAT) throw storeNewer(path, format, FORMAT)
    return await use(file, stats.size)
  } finally {
    await file.close()
  }
}

function piecesOf(index: KeyIndex): Buffer[] {
  return memoryOf(index).flatMap((part) =>
    Array.from({ length: Math.ceil(part.length / SNAPSHOT_PIECE_BYTES) }, (_, i) =>
      part.subarray(i * SNAPSHOT_PIECE_BYTES, (i + 1) * SNAPSHOT_PIECE_BYTES),
    ),
  )
}

function encodeNote(value: object): Buffer {
  const json = Buffer.from(JSON.stringify(value))
  const header = Buffer.alloc(NOTE_HEADER_BYTES)
  header.writeUInt32LE(json.length, 0)
  header.writeUInt32LE(checksumOf(json), 4)
  return Buffer.concat([header, json])
}

async function readNote<T>(file: FileHandle, at: number, size: number): Promise<{ value: T; end: number } | undefined> {
  if (at + NOTE_HEADER_BYTES > size) return undefined
  const header = await readAt(file, at, NOTE_HEADER_BYTES)
  const length = header.readInt32LE(0)
  const end = at + NOTE_HEADER_BYTES + length
  if (length <= 0 || end > size) return undefined
  const json = await readAt(file, end - length, length)
  return checksumOf(json) === header.readUInt32LE(4) ? { value: JSON.parse(json.toString()), end } : undefined
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position)
  return buffer.subarray(0, bytesRead)
}
