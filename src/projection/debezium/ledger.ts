import { viewOf } from '../../protocol/wire.js'
import type { State } from '../state.js'
import type { Snapshot } from './snapshots.js'
import { afterStamp, decodeStamp, encodeStamp, type Stamp } from './stamp.js'
import type { SavedTraits } from './traits.js'

/** Each ledger key starts with one of these: a row's stamp, a row whose key is changing, and the table's facts. */
const ROW = 'r'
const MOVING = 'm'
const TABLE_KEY = Buffer.from('t')

export interface TableFacts {
  /** The latest truncate. */
  truncate?: Stamp
  /** A snapshot that is under way, or whose missing rows are yet to be dealt with. */
  snapshot?: Snapshot
  /** The start of the last snapshot that was dealt with. */
  finished?: Stamp
  /** When old stamps were last forgotten, by the source's timestamps. */
  prunedMs?: number
  traits?: SavedTraits
}

/** The ledger key of a row's stamp. The rest of it after one byte is the row's key. */
export const stampKeyOf = (key: string): Buffer => Buffer.from(ROW + key)
export const rowKeyOf = (stampKey: Buffer): Buffer => stampKey.subarray(1)

/** What the Debezium projection remembers besides the rows. */
export class Ledger {
  readonly #store: State
  #facts: TableFacts

  constructor(store: State) {
    this.#store = store
    this.#facts = JSON.parse(store.get(TABLE_KEY)?.toString() ?? '{}')
  }

  get facts(): Readonly<TableFacts> {
    return this.#facts
  }

  note(changes: TableFacts): void {
    this.#facts = { ...this.#facts, ...changes }
    this.#store.set(TABLE_KEY, JSON.stringify(this.#facts))
  }

  stamp(stampKey: Buffer): Stamp | undefined {
    return this.#store.seek(stampKey) ? this.#store.read(decodeStamp) : undefined
  }

  stampOfRow(key: Buffer): Stamp | undefined {
    return this.stamp(Buffer.concat([Buffer.from(ROW), key]))
  }

  setStamp(stampKey: Buffer, stamp: Stamp): void {
    this.#store.set(stampKey, encodeStamp(stamp))
  }

  /** What the first half of a key change left for the second: the old row, or nothing. The two share a position. */
  handedOver({ position }: Stamp): { row: Buffer; isAhead: boolean } | undefined {
    const bytes = this.#store.get(Buffer.from(MOVING + position))
    return bytes && { row: Buffer.from(afterStamp(bytes)), isAhead: decodeStamp(viewOf(bytes), 0).isAhead }
  }

  /** The first half of a key change leaves `row`, and the second clears it away. */
  meet(stamp: Stamp, row: Buffer = Buffer.alloc(0)): void {
    const key = Buffer.from(MOVING + stamp.position)
    this.#store.set(key, this.#store.seek(key) ? null : Buffer.concat([encodeStamp(stamp), row]))
  }

  /** Forgets deleted rows, and halves of key changes, that were sent before a time. */
  prune(beforeMs: number, rows: State): Promise<void> {
    return this.#store.scan((key, value) => {
      if (key.equals(TABLE_KEY) || decodeStamp(viewOf(value), 0).sentMs >= beforeMs) return
      if (key[0] !== ROW.charCodeAt(0) || !rows.seek(rowKeyOf(key))) this.#store.set(key, null)
    })
  }
}
