import { Pacer, paced } from '../../base/async.js'
import { KeyfoldError } from '../../base/errors.js'
import { KeyIndex } from '../../keys/key-index.js'
import { viewOf } from '../../protocol/wire.js'
import { RECORD_OVERHEAD_BYTES } from '../limits.js'

const DELETED = 1
/** The topic has not seen the key, so its deletion needs no tombstone. */
const UNWRITTEN = 2
const CHANGED = 4

/** Added to an offset of the source. A restored entry has the destination's. */
const PLACED = 2 ** 47

/** Of a source record. */
export type SourcePosition = Pick<KeyIndex, 'partition' | 'offset' | 'timestamp'>

/** A changed key is noted as its hash, its length and its bytes. */
const NOTE_BYTES = 8

/**
 * A topic's keys and values, off the heap, with the changes that are yet to be written. It can't take a change back:
 * after a failed transaction it is thrown away.
 */
export class State {
  /** The most that a key and its value may take together. */
  readonly #maxRecordBytes: number
  /** About what `drain` would write. */
  changedBytes = 0
  readonly #index: KeyIndex
  #deletedKeys = 0
  #notes = Buffer.allocUnsafeSlow(4096)
  #notesView = viewOf(this.#notes)
  #notesEnd = 0
  /** The key that was sought last. It lies in `#notes`, just where its note would go. */
  #keyLength = 0
  #hash = 0
  #isHeld = false

  /** The entries of `index` must have no flags. */
  constructor(maxMessageBytes: number, index: KeyIndex = new KeyIndex()) {
    this.#maxRecordBytes = maxMessageBytes - RECORD_OVERHEAD_BYTES
    this.#index = index
  }

  get size(): number {
    return this.#index.size - this.#deletedKeys
  }

  get hasChanges(): boolean {
    return this.#notesEnd > 0
  }

  /** A view, good until the next change. */
  get(key: Buffer): Buffer | undefined {
    return this.seek(key) ? this.#index.value() : undefined
  }

  /** Null deletes. A string is stored as UTF-8. */
  set(key: Buffer, value: Buffer | string | null): void {
    this.seek(key)
    this.write(value)
  }

  /** Points `text`, `entry` and `write` at a key, and says whether it has a value. `prefix` is its first byte. */
  seek(key: Buffer, prefix?: number): boolean {
    const start = this.#notesEnd + NOTE_BYTES
    const rest = prefix === undefined ? start : start + 1
    const length = rest - start + key.length
    if (start + length > this.#notes.length) this.#growNotes(start + length)
    const notes = this.#notes
    if (prefix !== undefined) notes[start] = prefix
    for (let i = 0; i < key.length; i++) notes[rest + i] = key[i]
    this.#keyLength = length
    this.#hash = this.#index.hash(this.#notesView, start, length)
    this.#isHeld = this.#index.seek(this.#hash, this.#notesView, start, length)
    return this.#isHeld && (this.#index.flags & DELETED) === 0
  }

  /** The value that `seek` found. */
  text(): string {
    const { buffer, valueStart, valueLength } = this.#index
    return buffer.toString('utf8', valueStart, valueStart + valueLength)
  }

  /** Where the value that `seek` found lies. After changing its bytes there, call `noteChange`. */
  get entry(): Pick<KeyIndex, 'view' | 'valueStart' | 'valueLength'> {
    return this.#index
  }

  /** Of the record that gave the value which `seek` found. Set it after each `write` of that key. It is not saved. */
  get place(): SourcePosition | undefined {
    const { partition, offset, timestamp } = this.#index
    return offset < PLACED ? undefined : { partition, offset: offset - PLACED, timestamp }
  }

  set place({ partition, offset, timestamp }: SourcePosition) {
    this.#index.partition = partition
    this.#index.offset = offset + PLACED
    this.#index.timestamp = timestamp
  }

  noteChange(): void {
    const index = this.#index
    if (index.flags & CHANGED) return
    index.flags |= CHANGED
    this.#notesView.setInt32(this.#notesEnd, this.#hash)
    this.#notesView.setInt32(this.#notesEnd + 4, this.#keyLength)
    this.#notesEnd += NOTE_BYTES + this.#keyLength
    this.changedBytes += this.#keyLength + index.valueLength
  }

  /** Sets or deletes the key of the last `seek`, once. `value` must not be a view of this state. */
  write(value: Buffer | string | null): void {
    const index = this.#index
    if (value === null && !this.#isHeld) return
    const length = typeof value === 'string' ? Buffer.byteLength(value) : (value?.length ?? 0)
    this.checkFits(this.#keyLength + length)
    const flags = this.#isHeld ? index.flags : UNWRITTEN
    if (this.#isHeld) index.resizeValue(length)
    else index.insert(this.#notesView, this.#notesEnd + NOTE_BYTES, this.#keyLength, length)
    // ASCII is the same in both, and quicker to write as Latin-1.
    if (typeof value === 'string')
      index.buffer.write(value, index.valueStart, length, length === value.length ? 'latin1' : 'utf8')
    else if (value) index.buffer.set(value, index.valueStart)
    const deleted = value === null ? DELETED : 0
    this.#deletedKeys += deleted - (flags & DELETED)
    index.flags = (flags & (UNWRITTEN | CHANGED)) | deleted
    this.noteChange()
  }

  checkFits(bytes: number): void {
    if (bytes <= this.#maxRecordBytes) return
    throw new KeyfoldError('STATE_TOO_LARGE', {
      message: `The key and its state take ${bytes} bytes, which is more than the destination accepts.`,
      remedy: "Keep less in the state, or raise the destination's max.message.bytes.",
    })
  }

  /** Visits each live key. `visit` may delete that key, or return a promise to pause soon. The views last for the call. */
  async scan(visit: (key: Buffer, value: Buffer) => unknown): Promise<void> {
    const index = this.#index
    const pauses: Promise<unknown>[] = []
    const visitHere = (): void => {
      const pause = (index.flags & DELETED) === 0 && visit(index.key(), index.value())
      if (pause instanceof Promise) pauses.push(pause)
    }
    await paced(index.scan(visitHere), () => pauses.length > 0 && Promise.all(pauses.splice(0)))
  }

  /** Hands over the last state of each changed key, and counts it as written. Change nothing until it has resolved. */
  async drain(take: (key: Buffer, value: Buffer | null) => Promise<void> | undefined): Promise<void> {
    const index = this.#index
    const view = this.#notesView
    const pacer = new Pacer()
    for (let at = 0, count = 1; at < this.#notesEnd; count++) {
      const length = view.getInt32(at + 4)
      index.seek(view.getInt32(at), view, at + NOTE_BYTES, length)
      at += NOTE_BYTES + length
      const { flags } = index
      const isUnseen = flags === (CHANGED | UNWRITTEN | DELETED)
      const pending = isUnseen ? undefined : take(index.key(), flags & DELETED ? null : index.value())
      if (flags & DELETED) {
        index.remove()
        this.#deletedKeys--
      } else index.flags = 0
      if (pending) await pending
      if (count % 256 === 0 && pacer.due) await pacer.rest()
    }
    this.#notesEnd = this.changedBytes = 0
    index.tidy()
  }

  /** Gives back memory that changes have left unused. */
  tidy(): void {
    this.#index.tidy()
  }

  #growNotes(bytes: number): void {
    const grown = Buffer.allocUnsafeSlow(2 * bytes)
    this.#notes.copy(grown, 0, 0, this.#notesEnd)
    this.#notes = grown
    this.#notesView = viewOf(grown)
  }
}
