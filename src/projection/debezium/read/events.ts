import { prepareGroup } from '../../../client/read/record-schemas.js'
import type { RecordGroup } from '../../../protocol/records.js'
import type { Cursor } from '../../logic/logic.js'
import { type Fields, isFields } from '../../logic/merge-patch.js'
import type { DebeziumOptions } from '../../types.js'
import type { SnapshotPart } from '../apply/snapshots.js'
import { numberOf, type Stamp, UNKNOWN, UNNAMED } from '../apply/stamp.js'
import { invalidEvent, keyMissing, settingNeeded } from '../errors.js'
import { Cells } from '../rows/layout.js'
import { Rows } from '../rows/rows.js'
import type { RowImage } from '../rows/toast.js'
import { databaseOf, SOURCE_FIELDS } from './databases.js'
import { isEnvelope, Payloads } from './payloads.js'

export type Action = 'upsert' | 'delete' | 'tombstone' | 'truncate' | 'none'

export interface ChangeEvent extends RowImage {
  action: Action
  /** Its `table` is left to the ledger. */
  stamp: Stamp
  /** All that it says about which table it is of. Empty if nothing. */
  table: string
  isInsertion: boolean
  /** For a row of an initial or blocking snapshot. Incremental ones have no end, and count as changes. */
  snapshot: SnapshotPart | undefined
  /** It is the deletion or the insertion that together change a primary key. */
  isKeyChange: boolean
  /** It is flattened, and doesn't say whether it is an update. */
  mayBeInsertion: boolean
}

const ACTIONS = new Map<unknown, Action>([
  ['c', 'upsert'],
  ['r', 'upsert'],
  ['u', 'upsert'],
  ['d', 'delete'],
  ['t', 'truncate'],
  ['m', 'none'],
])

/** Stands in for a tombstone's envelope, and for a missing `source`. */
const NOTHING: Fields = {}

/** What ExtractNewRecordState adds to a row, with its default prefix. */
const ADDED_FIELD = new RegExp(
  `^__(deleted|op|ts_[un]s|txId|${[...SOURCE_FIELDS].join('|')}|(source|transaction)_\\w+)$`,
)

/** The fields by which Debezium's topic routers keep apart the keys of several tables. */
export const ROUTER_PREFIX = '__dbz__'

function snapshotPart(marker: unknown): ChangeEvent['snapshot'] {
  if (marker === 'first' || marker === 'first_in_data_collection') return 'first'
  if (marker === 'last' || marker === 'last_in_data_collection') return 'last'
  return marker === true || marker === 'true' ? 'middle' : undefined
}

/** Gives a flattened event its envelope back. */
function unflatten(row: unknown): Fields {
  if (!isFields(row)) throw invalidEvent('Its value is neither a change event nor a row.')
  if ('iodebeziumop' in row && 'specversion' in row) {
    throw settingNeeded(
      'It is a CloudEvent.',
      "Set the connector's value.converter to JsonConverter or an Avro converter.",
    )
  }
  const added: Fields = {}
  for (const name in row) {
    if (!name.startsWith('__') || !ADDED_FIELD.test(name)) continue
    // The envelope's own times are the connector's, not the database's.
    if (!name.startsWith('__ts_')) added[name.replace(/^__(source_)?/, '')] = row[name]
    delete row[name]
  }
  return { op: String(added.deleted) === 'true' ? 'd' : added.op, after: row, source: added }
}

/** Reads a table's change events in any of their shapes. */
export class Events {
  readonly rows: Rows
  readonly #keys: Payloads
  readonly #values: Payloads
  /** The last `source` that named a new table, and that table. */
  #named: { source: Fields; table: string } = { source: {}, table: '' }

  constructor(options: DebeziumOptions) {
    this.#keys = new Payloads('key', options.registry)
    this.#values = new Payloads('value', options.registry)
    this.rows = new Rows(options)
  }

  readonly prepare = (group: RecordGroup): Promise<void> | undefined =>
    prepareGroup(group, this.#keys.avro ?? {}, this.#values.avro ?? {})

  read(cursor: Cursor): ChangeEvent {
    const { group, index } = cursor
    const payload = group.valueLength[index] < 0 ? null : this.#values.read(group, index)
    const isFlattened = payload !== null && !isEnvelope(payload)
    const envelope = isFlattened ? unflatten(payload) : ((payload as Fields | null) ?? NOTHING)
    const { op, before, after } = envelope
    const source = isFields(envelope.source) ? envelope.source : NOTHING
    const action = payload === null ? 'tombstone' : ACTIONS.get(op ?? 'u')
    if (!action)
      throw invalidEvent(`Its op is ${JSON.stringify(String(op).slice(0, 20))}, which Debezium doesn't write.`)
    const part = snapshotPart(source.snapshot)
    const stamp: Stamp = {
      position: UNKNOWN,
      detail: '',
      row: 0,
      table: UNNAMED,
      timeMs: numberOf(source.ts_ms),
      sentMs: group.timestamp[index],
      partition: cursor.partition,
      offset: group.offset[index],
      isRead: op === 'r',
      dropsTombstone: false,
      isAhead: false,
      isCarried: false,
      isEstablished: op === 'r' && part !== undefined,
    }
    const database = databaseOf(source)
    database.locate(source, stamp)
    const isKeyChange = changesKey(cursor)
    const mayBeInsertion = (op === undefined || op === null) && !part
    return {
      action,
      stamp,
      database,
      table: this.#tableOf(source) + (isFlattened ? this.#routedFrom(cursor) : ''),
      isInsertion: op === 'c',
      snapshot: stamp.isRead ? part : undefined,
      isKeyChange,
      isFlattened,
      mayBeInsertion,
      mayOmit: op === 'u' || mayBeInsertion || isKeyChange,
      before,
      after,
      columns: isFlattened ? this.#values.shape?.own : this.#values.shape?.after,
    }
  }

  /** The row's key in the destination. */
  key({ group, index }: Cursor, event: ChangeEvent | undefined): Buffer {
    if (group.keyLength[index] < 0) throw keyMissing()
    const payload = this.#keys.read(group, index)
    return Buffer.from(this.rows.key(payload, this.#keys.shape?.own, event?.action === 'tombstone' ? undefined : event))
  }

  /** Notes what a record that is yet to be applied shows about the columns. */
  learn(cursor: Cursor): void {
    try {
      const event = this.read(cursor)
      if (event.action !== 'upsert' && event.action !== 'delete') return
      this.rows.learn(Cells.of(this.#keys.read(cursor.group, cursor.index)), this.#keys.shape?.own, event)
    } catch {
      // It is reported when its turn comes.
    }
  }

  /** The connector's name is part of it, since the shards on several servers may have the same database's name. */
  #tableOf(source: Fields): string {
    if (source === NOTHING) return ''
    const { name, db, schema, table, collection } = source
    const last = this.#named.source
    const isSame =
      table === last.table &&
      db === last.db &&
      schema === last.schema &&
      name === last.name &&
      collection === last.collection
    if (!isSame) {
      const parts = [name, db, schema, table ?? collection].filter((part) => typeof part === 'string')
      this.#named = { source, table: parts.length > 0 ? JSON.stringify(parts) : '' }
    }
    return this.#named.table
  }

  /** A flattened event may name its table only in its key. */
  #routedFrom({ group, index }: Cursor): string {
    if (group.keyLength[index] < 0) return ''
    const key = Cells.of(this.#keys.read(group, index))
    const at = key?.names.findIndex((name) => name.startsWith(ROUTER_PREFIX)) ?? -1
    return at < 0 ? '' : String(key?.values[at])
  }
}

function changesKey({ group, index }: Cursor): boolean {
  if (!group.hasHeaders(index)) return false
  return group.headers(index).some(({ name }) => name === '__debezium.newkey' || name === '__debezium.oldkey')
}
