import { isKeyfoldError } from '../../base/errors.js'
import { prepareGroup } from '../../client/read/record-schemas.js'
import type { RecordGroup } from '../../protocol/records.js'
import type { Cursor } from '../logic.js'
import { isFields } from '../merge-patch.js'
import type { State } from '../state.js'
import type { DebeziumOptions } from '../types.js'
import { invalidEvent, settingNeeded } from './errors.js'
import { stampKeyOf } from './ledger.js'
import { NumberKeys } from './number-keys.js'
import { isEnvelope, Payloads } from './payloads.js'
import { keyMissing, type Row, type RowImage, Rows } from './rows.js'
import { positionOf, type Stamp, timeOf, UNKNOWN } from './stamp.js'
import type { Traits } from './traits.js'

type Fields = Record<string, unknown>

export type Action = 'upsert' | 'delete' | 'tombstone' | 'truncate' | 'none'

export interface ChangeEvent extends RowImage {
  action: Action
  stamp: Stamp
  /** For a row of an initial or blocking snapshot. Incremental ones have no end, and count as changes. */
  snapshot: 'first' | 'middle' | 'last' | undefined
  /** It is the deletion or the insertion that together change a primary key. */
  isKeyChange: boolean
  /** It has no envelope, and so a deletion may come as a bare tombstone. */
  isFlattened: boolean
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

/** What ExtractNewRecordState adds to a row, with its default prefix. */
const ADDED_FIELD =
  /^__(deleted|op|ts_[mun]s|table|schema|db|name|lsn|txId|snapshot|file|pos|row|(source|transaction)_\w+)$/

/** Their logs have whole rows, or a placeholder for all that they leave out. */
const WITHOUT_TOAST = new Set<unknown>(['mysql', 'mariadb', 'sqlserver', 'oracle', 'db2'])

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
  readonly #keys: Payloads
  readonly #values: Payloads
  readonly #rows: Rows
  readonly #numberKeys = new NumberKeys()

  constructor(options: DebeziumOptions) {
    this.#keys = new Payloads('key', options.registry)
    this.#values = new Payloads('value', options.registry)
    this.#rows = new Rows(options)
  }

  get traits(): Traits {
    return this.#rows.traits
  }

  readonly prepare = (group: RecordGroup): Promise<void> | undefined =>
    prepareGroup(group, this.#keys.avro ?? {}, this.#values.avro ?? {})

  read(cursor: Cursor): ChangeEvent {
    const { group, index } = cursor
    const event = tombstoneAt(cursor)
    const payload = group.valueLength[index] < 0 ? null : this.#values.read(group, index)
    if (payload === null) return event
    const isWrapped = isEnvelope(payload)
    const { op, before, after, source } = isWrapped ? payload : unflatten(payload)
    const action = ACTIONS.get(op ?? 'u')
    if (!action)
      throw invalidEvent(`Its op is ${JSON.stringify(String(op).slice(0, 20))}, which Debezium doesn't write.`)
    const { shape } = this.#values
    const { stamp } = event
    stamp.isRead = op === 'r'
    event.action = action
    event.before = before
    event.after = after
    event.columns = isWrapped ? shape?.after : shape?.own
    event.isFlattened = !isWrapped
    event.isKeyChange = isKeyChange(cursor)
    event.mayBeInsertion = op === undefined || op === null
    event.mayOmit = op === 'u' || event.mayBeInsertion || event.isKeyChange
    if (isFields(source)) {
      stamp.position = positionOf(source.lsn, source.file, source.pos)
      stamp.timeMs = timeOf(source.ts_ms)
      if (stamp.isRead) event.snapshot = snapshotPart(source.snapshot)
      if (source.file !== undefined || WITHOUT_TOAST.has(source.connector)) event.mayOmit = false
    }
    return event
  }

  /** The ledger's key for the row, which holds the destination's. It lasts until the next call. */
  stampKey({ group, index }: Cursor): Buffer {
    if (group.keyLength[index] < 0) throw keyMissing()
    const known = this.#numberKeys.read(group, index)
    if (known) return known
    const payload = this.#keys.read(group, index)
    const columns = this.#keys.shape?.own
    const key = this.#rows.key(payload, columns)
    if (this.#rows.isPlainNumber(payload, columns)) this.#numberKeys.learn(group.key(index) as Buffer, key)
    return stampKeyOf(key)
  }

  quickText(event: ChangeEvent, state: State, key: Buffer): string | undefined {
    return this.#rows.quickText(event, state, key)
  }

  /** Once for an event. */
  row(event: ChangeEvent): Row {
    return this.#rows.row(event)
  }

  /** Whether the records that were fetched with this one show more about the column that it failed for. */
  learnsFromOthers(error: unknown, cursor: Cursor): boolean {
    if (!isKeyfoldError(error, 'CONNECTOR_SETTING_NEEDED') || error.details.column === undefined) return false
    const { version } = this.traits
    for (let index = cursor.index; index < cursor.group.count; index++) {
      try {
        this.#rows.learn(this.read({ ...cursor, index }))
      } catch {
        // It is reported when its turn comes.
      }
    }
    return this.traits.version > version
  }
}

function tombstoneAt({ group, index, partition }: Cursor): ChangeEvent {
  const stamp = {
    position: UNKNOWN,
    timeMs: UNKNOWN,
    sentMs: group.timestamp[index],
    partition,
    offset: group.offset[index],
    isRead: false,
    dropsTombstone: false,
    isAhead: false,
  }
  return {
    action: 'tombstone',
    stamp,
    snapshot: undefined,
    isKeyChange: false,
    isFlattened: false,
    mayBeInsertion: false,
    mayOmit: false,
    before: null,
    after: null,
    columns: undefined,
  }
}

function isKeyChange({ group, index }: Cursor): boolean {
  if (!group.hasHeaders(index)) return false
  return group.headers(index).some(({ name }) => name === '__debezium.newkey' || name === '__debezium.oldkey')
}
