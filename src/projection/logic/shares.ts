// What each source key has given to the destination, so that it can be taken back. `groupBy` and a `map` that changes
// keys both keep this in the ledger, one record for each source key.
import { viewOf } from '../../protocol/wire.js'
import type { SourcePosition, State } from '../run/state.js'
import type { Cursor, IsGone } from './logic.js'

export interface Share extends SourcePosition {
  /** In the destination. */
  key: Buffer
  /** Null is a deletion. Undefined says that the value is the destination's, and is not kept twice. */
  value: Buffer | null | undefined
}

/** A share's name in the ledger starts with one of these. No source key can take back one that is `UNCLAIMED`. */
const CLAIMED = 'k'.charCodeAt(0)
const UNCLAIMED = 'u'.charCodeAt(0)

/** Partition, offset, timestamp, the key's length, and what follows the key. */
const KEY_LENGTH = 2 + 6 + 8
const FOLLOWS = KEY_LENGTH + 4
const HEADER_BYTES = FOLLOWS + 1
const Follows = { value: 0, deletion: 1, nothing: 2 }

function prefixed(prefix: number, key: Buffer): Buffer {
  const name = Buffer.allocUnsafe(1 + key.length)
  name[0] = prefix
  name.set(key, 1)
  return name
}

export const nameOf = (sourceKey: Buffer): Buffer => prefixed(CLAIMED, sourceKey)
export const unclaimedName = (destinationKey: Buffer): Buffer => prefixed(UNCLAIMED, destinationKey)
export const sourceKeyOf = (name: Buffer): Buffer | undefined => (name[0] === CLAIMED ? name.subarray(1) : undefined)

/** For a value that its source key gave in an earlier run while it kept its key, which needs no claim. It loses to any other. */
export const LONG_AGO: SourcePosition = { partition: 0xfffe, offset: 0, timestamp: Number.NEGATIVE_INFINITY }

/** For a record of a former source. It loses to any of the present one. Its timestamp stands in for its offset. */
const FORMER = { partition: 0xfffd, timestamp: Number.MIN_SAFE_INTEGER }
const MAX_OFFSET = 2 ** 48 - 1

export const hasPlace = ({ partition }: Share): boolean => partition !== LONG_AGO.partition

export function isFrom({ partition, offset }: Share, record: Cursor): boolean {
  return partition === record.partition && offset === record.group.offset[record.index]
}

export function placeOf({ group, index, partition }: Cursor): SourcePosition {
  return { partition, offset: group.offset[index], timestamp: group.timestamp[index] }
}

/** A table's rule: within a partition the offset decides, and between two the timestamp. */
export function isNewer(a: SourcePosition, b: SourcePosition): boolean {
  if (a.partition === b.partition) return a.offset > b.offset
  return a.timestamp === b.timestamp ? a.partition > b.partition : a.timestamp > b.timestamp
}

/** Whether a record takes the place of its key's share. At the same timestamp, a tombstone from elsewhere doesn't. */
export function replaces(record: Cursor, held: Share): boolean {
  if (record.partition === held.partition) return true
  const place = placeOf(record)
  return record.group.valueLength[record.index] < 0 ? place.timestamp > held.timestamp : isNewer(place, held)
}

/** What beats a winner by its timestamp too has beaten all that lost to it. */
export function outranks(claim: SourcePosition, winner: SourcePosition): boolean {
  return isNewer(claim, winner) && claim.timestamp >= winner.timestamp
}

export class Shares {
  readonly #ledger: State

  constructor(ledger: State) {
    this.#ledger = ledger
  }

  get isEmpty(): boolean {
    return this.#ledger.size === 0
  }

  /** In memory of its own. */
  get(name: Buffer): Share | undefined {
    const encoded = this.isEmpty ? undefined : this.#ledger.get(name)
    return encoded && decode(Buffer.from(encoded))
  }

  /**
   * The usual change, done where the share lies: gives the source key's share a new place, if it is for `key`, from
   * the same partition, and has the destination's value. With `mustOutrank`, the new place must also outrank the old.
   */
  renew(sourceKey: Buffer, key: Buffer, place: SourcePosition, mustOutrank: boolean): boolean {
    const ledger = this.#ledger
    if (!ledger.seek(sourceKey, CLAIMED)) return false
    const { view, valueStart: at, valueLength } = ledger.entry
    if (view.getUint8(at + FOLLOWS) !== Follows.nothing || valueLength !== HEADER_BYTES + key.length) return false
    for (let i = 0; i < key.length; i++) if (view.getUint8(at + HEADER_BYTES + i) !== key[i]) return false
    if (view.getUint16(at, true) !== place.partition) return false
    if (mustOutrank && !outranks(place, placeAt(view, at))) return false
    writePlace(view, at, place)
    ledger.noteChange()
    return true
  }

  /** For a name, key and value of this many bytes. Call it before any change, since a record that fails must leave none. */
  checkFits(bytes: number): void {
    this.#ledger.checkFits(HEADER_BYTES + bytes)
  }

  set(name: Buffer, share: Share): void {
    const { key, value } = share
    const encoded = Buffer.allocUnsafe(HEADER_BYTES + key.length + (value?.length ?? 0))
    writePlace(viewOf(encoded), 0, share)
    encoded.writeUInt32LE(key.length, KEY_LENGTH)
    encoded[FOLLOWS] = value ? Follows.value : value === null ? Follows.deletion : Follows.nothing
    encoded.set(key, HEADER_BYTES)
    if (value) encoded.set(value, HEADER_BYTES + key.length)
    this.#ledger.set(name, encoded)
  }

  delete(name: Buffer): void {
    this.#ledger.set(name, null)
  }

  /** The bytes last for the call, and nothing may change meanwhile. A promise from `visit` is waited for soon. */
  scan(visit: (name: Buffer, share: Share) => unknown): Promise<void> {
    return this.#ledger.scan((name, encoded) =>
      name[0] === CLAIMED || name[0] === UNCLAIMED ? visit(name, decode(encoded)) : undefined,
    )
  }

  /** The source has been repartitioned, so the places can't be compared with those of the records to come. */
  leaveSource(): Promise<void> {
    const ledger = this.#ledger
    return this.scan((name, { partition, timestamp }) => {
      if (partition >= FORMER.partition) return
      const offset = Math.min(Math.max(0, timestamp), MAX_OFFSET)
      ledger.seek(name)
      writePlace(ledger.entry.view, ledger.entry.valueStart, { ...FORMER, offset })
      ledger.noteChange()
    })
  }

  /** The names of those whose source keys have not survived. */
  findGone(isGone: IsGone): Promise<Buffer[]> {
    return this.find(
      (name, share) => name[0] === CLAIMED && isGone(name.subarray(1), hasPlace(share) ? share : undefined),
    )
  }

  /** The names of those that match, in memory of their own. */
  async find(matches: (name: Buffer, share: Share) => boolean): Promise<Buffer[]> {
    const names: Buffer[] = []
    await this.scan((name, share) => void (matches(name, share) && names.push(Buffer.from(name))))
    return names
  }
}

function writePlace(view: DataView, at: number, { partition, offset, timestamp }: SourcePosition): void {
  view.setUint16(at, partition, true)
  view.setUint32(at + 2, offset >>> 0, true)
  view.setUint16(at + 6, offset / 2 ** 32, true)
  view.setFloat64(at + 8, timestamp, true)
}

function placeAt(view: DataView, at: number): SourcePosition {
  const offset = view.getUint16(at + 6, true) * 2 ** 32 + view.getUint32(at + 2, true)
  return { partition: view.getUint16(at, true), offset, timestamp: view.getFloat64(at + 8, true) }
}

function decode(encoded: Buffer): Share {
  const { partition, offset, timestamp } = placeAt(viewOf(encoded), 0)
  const keyEnd = HEADER_BYTES + encoded.readUInt32LE(KEY_LENGTH)
  const follows = encoded[FOLLOWS]
  const value = follows === Follows.value ? encoded.subarray(keyEnd) : follows === Follows.deletion ? null : undefined
  return { partition, offset, timestamp, key: encoded.subarray(HEADER_BYTES, keyEnd), value }
}
