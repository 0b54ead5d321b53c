import type { RecordGroup } from '../../protocol/records.js'
import type { Cursor } from '../logic.js'
import { isFields } from '../merge-patch.js'
import type { DebeziumOptions } from '../types.js'
import { hasHeaders, prepareGroup } from '../user-records.js'
import { invalidEvent } from './errors.js'
import { isEnvelope, Payloads } from './payloads.js'
import { keyMissing, type Row, Rows } from './rows.js'
import type { Columns } from './schema.js'
import { positionOf, type Stamp, timeOf, UNKNOWN } from './stamp.js'

type Fields = Record<string, unknown>

export type Action = 'upsert' | 'delete' | 'tombstone' | 'truncate' | 'none'

export interface ChangeEvent {
  action: Action
  stamp: Stamp
  /** For a row of an initial or blocking snapshot. Incremental ones have no end, and count as changes. */
  snapshot: 'first' | 'middle' | 'last' | undefined
  /** An update that comes without the old row, as all do unless the table has REPLICA IDENTITY FULL. */
  isPartial: boolean
  after: unknown
  columns: Columns | undefined
}

const ACTIONS = new Map<unknown, Action>([
  ['c', 'upsert'],
  ['r', 'upsert'],
  ['u', 'upsert'],
  ['d', 'delete'],
  ['t', 'truncate'],
  ['m', 'none'],
])

/** What ExtractNewRecordState adds to a row, with its default prefix. */
const ADDED_FIELD =
  /^__(deleted|op|ts_[mun]s|table|schema|db|name|lsn|txId|snapshot|file|pos|row|(source|transaction)_\w+)$/

function snapshotPart(marker: unknown): ChangeEvent['snapshot'] {
  if (marker === 'first' || marker === 'first_in_data_collection') return 'first'
  if (marker === 'last' || marker === 'last_in_data_collection') return 'last'
  return marker === true || marker === 'true' ? 'middle' : undefined
}

/** Gives a flattened event its envelope back. */
function unflatten(row: unknown): Fields {
  if (!isFields(row)) throw invalidEvent('Its value is neither a change event nor a row.')
  const added: Fields = {}
  for (const name in row) {
    if (!name.startsWith('__') || !ADDED_FIELD.test(name)) continue
    // The envelope's own times are the connector's, not the database's.
    if (!name.startsWith('__ts_')) added[name.replace(/^__(source_)?/, '')] = row[name]
    delete row[name]
  }
  return { op: String(added.deleted) === 'true' ? 'd' : (added.op ?? 'u'), after: row, source: added }
}

/** Reads a table's change events in any of their shapes. */
export class Events {
  readonly #keys: Payloads
  readonly #values: Payloads
  readonly #rows: Rows

  constructor(options: DebeziumOptions) {
    this.#keys = new Payloads(options.registry)
    this.#values = new Payloads(options.registry)
    this.#rows = new Rows(options)
  }

  readonly prepare = (group: RecordGroup): Promise<void> | undefined =>
    prepareGroup(group, this.#keys.avro ?? {}, this.#values.avro ?? {})

  read(cursor: Cursor): ChangeEvent {
    const { group, index } = cursor
    const stamp = stampOf(cursor)
    const length = group.valueLength[index]
    const payload = length < 0 ? null : this.#values.read(group.buffer, group.valueStart[index], length)
    if (payload === null)
      return { action: 'tombstone', stamp, snapshot: undefined, isPartial: false, after: null, columns: undefined }
    const isWrapped = isEnvelope(payload)
    const { op, before, after, source } = isWrapped ? payload : unflatten(payload)
    const action = ACTIONS.get(op)
    if (!action)
      throw invalidEvent(`Its op is ${JSON.stringify(String(op).slice(0, 20))}, which Debezium doesn't write.`)
    const { shape } = this.#values
    stamp.isRead = op === 'r'
    let snapshot: ChangeEvent['snapshot']
    if (isFields(source)) {
      stamp.position = positionOf(source.lsn, source.file, source.pos)
      stamp.timeMs = timeOf(source.ts_ms)
      if (stamp.isRead) snapshot = snapshotPart(source.snapshot)
    }
    return {
      action,
      stamp,
      snapshot,
      isPartial: op === 'u' && !before,
      after,
      columns: isWrapped ? shape?.after : shape?.own,
    }
  }

  /** The destination's key. */
  key({ group, index }: Cursor): string {
    if (group.keyLength[index] < 0) throw keyMissing()
    const payload = this.#keys.read(group.buffer, group.keyStart[index], group.keyLength[index])
    return this.#rows.key(payload, this.#keys.shape?.own)
  }

  /** Once for an event. */
  row({ after, columns }: ChangeEvent): Row {
    return this.#rows.row(after, columns)
  }
}

function stampOf({ group, index, partition }: Cursor): Stamp {
  const sentMs = group.timestamp[index]
  const offset = group.offset[index]
  return { position: UNKNOWN, timeMs: UNKNOWN, sentMs, partition, offset, isRead: false, dropsTombstone: false }
}

/** Whether the event is the deletion or the insertion that together change a primary key. */
export function isKeyChange({ group, index }: Cursor): boolean {
  if (!hasHeaders(group, index)) return false
  return group.headers(index).some(({ name }) => name === '__debezium.newkey' || name === '__debezium.oldkey')
}
