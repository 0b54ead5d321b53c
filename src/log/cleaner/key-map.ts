import { KeyIndex } from '../../keys/key-index.js'
import { Attribute, attributes, baseOffset, nextOffset, producerId } from '../../protocol/batch.js'
import { RecordCursor, RecordGroup } from '../../protocol/records.js'
import { MAX_OFFSETS_PER_PASS } from '../limits.js'

function bitCount(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555)
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333)
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24
}

/** The set bits from `from` up to `to`. */
function countBits(bits: Int32Array, from: number, to: number): number {
  let count = 0
  for (let at = from; at < to; at = (at | 31) + 1) {
    const word = bits[at >> 5] >>> (at & 31)
    count += bitCount(to - at < 32 ? word & ~(-1 << (to - at)) : word)
  }
  return count
}

/**
 * The keys of a run of dirty batches, and which of its offsets hold a key's latest record. The bitmap lets the rewrite
 * judge a dirty record without its key, and a whole batch without opening it.
 */
export class KeyMap {
  readonly keys: KeyIndex
  readonly startOffset: number
  /** The map covers whole batches, up to here. */
  endOffset: number
  /** One bit per offset from `startOffset`. */
  readonly latest: Int32Array
  readonly #tombstones: Int32Array
  readonly #memoryBytes: number
  readonly #isAborted: (producerId: number, offset: number) => boolean
  readonly #cursor = new RecordCursor()
  readonly #group = new RecordGroup()

  constructor(
    from: number,
    to: number,
    memoryBytes: number,
    isAborted: (producerId: number, offset: number) => boolean,
  ) {
    const words = Math.ceil(Math.min(to - from, MAX_OFFSETS_PER_PASS) / 32)
    this.keys = KeyIndex.withRoom(to - from, memoryBytes / 8)
    this.startOffset = this.endOffset = from
    this.latest = new Int32Array(words)
    this.#tombstones = new Int32Array(words)
    this.#memoryBytes = memoryBytes
    this.#isAborted = isAborted
  }

  /** Takes in the next batch, or returns false if it is full. It always takes one, so every pass advances. */
  add(buffer: Buffer, view: DataView, at: number): boolean {
    const offset = baseOffset(view, at)
    if (offset < this.startOffset) return true
    const covered = this.endOffset - this.startOffset
    if (covered > 0 && this.keys.bytes + covered / 4 > this.#memoryBytes) return false
    if (nextOffset(view, at) - this.startOffset > 32 * this.latest.length) return false
    this.endOffset = nextOffset(view, at)
    const flags = attributes(view, at)
    if (flags & Attribute.control) return true
    if (flags & Attribute.transactional && this.#isAborted(producerId(view, at), offset)) return true
    const cursor = this.#cursor
    cursor.open(buffer, view, at)
    while (cursor.remaining > 0) {
      if (!cursor.fits(this.#group)) this.flush()
      cursor.append(this.#group, 0)
    }
    return true
  }

  /** Small batches are gathered into one group. Call this before their bytes go. */
  flush(): void {
    const { keys, latest, startOffset } = this
    const { view, count, offset, keyStart, keyLength, valueLength } = this.#group
    const hashes = keys.hashAll(this.#group)
    for (let i = 0; i < count; i++) {
      const bit = (offset[i] - startOffset) | 0
      if (keyLength[i] < 0) continue
      if (valueLength[i] < 0) this.#tombstones[bit >> 5] |= 1 << bit
      if (keys.seek(hashes[i], view, keyStart[i], keyLength[i])) {
        const replaced = keys.offset | 0
        latest[replaced >> 5] &= ~(1 << replaced)
      } else keys.insert(view, keyStart[i], keyLength[i], 0)
      keys.offset = bit
      latest[bit >> 5] |= 1 << bit
    }
    this.#group.count = 0
  }

  countLatest(from: number, to: number): number {
    return countBits(this.latest, from - this.startOffset, to - this.startOffset)
  }

  countTombstones(from: number, to: number): number {
    return countBits(this.#tombstones, from - this.startOffset, to - this.startOffset)
  }
}
