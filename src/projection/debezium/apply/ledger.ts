import { KeyfoldError } from '../../../base/errors.js'
import { viewOf } from '../../../protocol/wire.js'
import type { State } from '../../run/state.js'
import { settingNeeded } from '../errors.js'
import { MAX_TABLES } from '../limits.js'
import type { Answers } from '../rows/column-types.js'
import type { SavedTraits } from '../rows/traits.js'
import type { ConnectorSnapshot } from './snapshots.js'
import { afterStamp, decodeStamp, encodeStamp, inFormerSource, type Stamp, UNNAMED } from './stamp.js'

/** Format 1 had no version, and knew nothing of tables: all its facts and stamps are those of the unnamed one. */
const FORMAT_VERSION = 2

/**
 * Each ledger key starts with one of these: a row's stamp, a row whose key is changing, a partition's last deletion, and
 * facts. The topic's facts have nothing after that, and a named table's have its number.
 */
const ROW = 'r'.charCodeAt(0)
const MOVING = 'm'
const DELETION = 'd'
const FACTS = 't'

interface TableFacts {
  name?: string
  /** The latest truncate. */
  truncate?: Stamp
  /** A snapshot that is under way, or whose missing rows are yet to be dealt with. */
  snapshot?: ConnectorSnapshot
  /** The start of the last snapshot that was dealt with. */
  finished?: Stamp
}

/** They share a record with those of the unnamed table. */
interface TopicFacts {
  version?: number
  /** When old stamps were last forgotten, by the source's timestamps. */
  prunedMs?: number
  traits?: SavedTraits
  types?: Answers
}

export const isFactsKey = (bytes: Buffer, at: number): boolean => bytes[at] === FACTS.charCodeAt(0)

const factsKeyOf = (table: number): Buffer => Buffer.from(table === UNNAMED ? FACTS : FACTS + table)

/** Fills in what the stamps of format 1 lack, and passes each stamp through `change`. */
function parseFacts(text: string, change = (stamp: Stamp): Stamp => stamp): TableFacts & TopicFacts {
  const isStamp = (value: unknown): value is object => typeof value === 'object' && value !== null && 'sentMs' in value
  return JSON.parse(text, (name, value) =>
    name !== 'types' && isStamp(value) ? change({ detail: '', row: 0, table: UNNAMED, ...value } as Stamp) : value,
  )
}

/** What the Debezium projection remembers besides the rows. */
export class Ledger {
  readonly #store: State
  /** By table number. */
  readonly #facts: (TableFacts & TopicFacts)[]
  readonly #numbers = new Map<string, number>([['', UNNAMED]])

  constructor(store: State) {
    this.#store = store
    this.#facts = [parseFacts(store.get(factsKeyOf(UNNAMED))?.toString() ?? '{}')]
    const { version = 1 } = this.facts
    if (version > FORMAT_VERSION) {
      throw new KeyfoldError('UNKNOWN_FORMAT', {
        message: `The projection's ledger is in format ${version}, and this keyfold reads ${FORMAT_VERSION}.`,
        remedy: 'Upgrade keyfold.',
      })
    }
    while (store.seek(factsKeyOf(this.#facts.length))) {
      const facts = parseFacts(store.text())
      this.#numbers.set(String(facts.name), this.#facts.push(facts) - 1)
    }
  }

  get facts(): Readonly<TopicFacts> {
    return this.#facts[UNNAMED]
  }

  /** By number. */
  get tables(): readonly Readonly<TableFacts>[] {
    return this.#facts
  }

  /** The first table to be named takes over what was known without a name. */
  numberOf(name: string): number {
    const known = this.#numbers.get(name)
    if (known !== undefined) return known
    const number = this.#facts.length
    if (number > MAX_TABLES) {
      throw settingNeeded(`The topic has events of more than ${MAX_TABLES} tables.`, 'Route them into several topics.')
    }
    const { truncate, snapshot, finished } = number === 1 ? this.#facts[UNNAMED] : ({} as TableFacts)
    this.#numbers.set(name, number)
    this.noteOf(number, { name, truncate, snapshot, finished })
    if (number === 1) this.noteOf(UNNAMED, { truncate: undefined, snapshot: undefined, finished: undefined })
    return number
  }

  note(changes: TopicFacts): void {
    this.noteOf(UNNAMED, changes)
  }

  noteOf(table: number, changes: TableFacts | TopicFacts): void {
    this.#facts[table] = { ...this.#facts[table], ...changes, ...(table === UNNAMED && { version: FORMAT_VERSION }) }
    this.#store.set(factsKeyOf(table), JSON.stringify(this.#facts[table]))
  }

  stamp(rowKey: Buffer): Stamp | undefined {
    const store = this.#store
    return store.seek(rowKey, ROW) ? decodeStamp(store.entry.view, store.entry.valueStart) : undefined
  }

  /** Null forgets it. */
  setStamp(rowKey: Buffer, stamp: Stamp | null): void {
    this.#store.seek(rowKey, ROW)
    this.#store.write(stamp && encodeStamp(stamp))
  }

  noteDeletion(stamp: Stamp): void {
    this.#store.set(Buffer.from(DELETION + stamp.partition), encodeStamp(stamp))
  }

  /** A tombstone has no place in the database's log, but the deletion just before it has. */
  deletionBefore({ partition, offset }: Stamp): Stamp | undefined {
    const bytes = this.#store.get(Buffer.from(DELETION + partition))
    const deletion = bytes && decodeStamp(viewOf(bytes), 0)
    return deletion?.partition === partition && deletion.offset === offset - 1 ? deletion : undefined
  }

  /** What the first half of a key change left for the second: the old row, or nothing. */
  handedOver(stamp: Stamp): { row: string; isAhead: boolean } | undefined {
    const bytes = this.#store.get(movingKeyOf(stamp))
    return bytes && { row: afterStamp(bytes).toString(), isAhead: decodeStamp(viewOf(bytes), 0).isAhead }
  }

  /** The first half of a key change leaves `row`, and the second clears it away. */
  meet(stamp: Stamp, row: Buffer = Buffer.alloc(0)): void {
    const key = movingKeyOf(stamp)
    this.#store.set(key, this.#store.seek(key) ? null : Buffer.concat([encodeStamp(stamp), row]))
  }

  /** The source has been repartitioned. All that the ledger knows of was sent before the records to come. */
  async leaveSource(): Promise<void> {
    await this.#store.scan((key, value) => {
      if (isFactsKey(key, 0)) return
      const stamp = inFormerSource(decodeStamp(viewOf(value), 0))
      this.#store.set(key, Buffer.concat([encodeStamp(stamp), afterStamp(value)]))
    })
    for (const [table, facts] of this.#facts.entries())
      this.noteOf(table, parseFacts(JSON.stringify(facts), inFormerSource))
  }

  /** Forgets deleted rows, and halves of key changes, that were sent before a time. */
  prune(beforeMs: number, rows: State): Promise<void> {
    return this.#store.scan((key, value) => {
      if (isFactsKey(key, 0) || decodeStamp(viewOf(value), 0).sentMs >= beforeMs) return
      if (key[0] !== ROW || !rows.seek(key.subarray(1))) this.#store.set(key, null)
    })
  }
}

/** The two halves share their place in the log. For the first table, that is spelled as in format 1. */
function movingKeyOf({ position, detail, row, table }: Stamp): Buffer {
  return Buffer.from(table > 1 || detail || row ? [MOVING + position, detail, row, table].join() : MOVING + position)
}
