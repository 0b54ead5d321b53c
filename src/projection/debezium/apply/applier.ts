import { isDeepStrictEqual } from 'node:util'
import { isKeyfoldError } from '../../../base/errors.js'
import type { Applier, Cursor, HasPassed, IsGone, Outcome, Stores } from '../../logic/logic.js'
import { unlessFailing } from '../../logic/user-records.js'
import type { State } from '../../run/state.js'
import type { DebeziumOptions } from '../../types.js'
import { DELETED_ROW_MEMORY_MS } from '../limits.js'
import type { ChangeEvent, Events } from '../read/events.js'
import { UndecidedColumns } from '../rows/traits.js'
import { Ledger } from './ledger.js'
import { LookAhead, type ReadAhead } from './look-ahead.js'
import { type ConnectorSnapshot, isCovered } from './snapshots.js'
import {
  isLater,
  isOutOfTurn,
  isRepeat,
  isSameCommit,
  isSamePosition,
  logOrder,
  mayPrecede,
  precedes,
  type Stamp,
  UNKNOWN,
} from './stamp.js'
import { SourceTables } from './tables.js'

export interface TableContext {
  topic: string
  events: Events
  resnapshot: DebeziumOptions['resnapshot']
  readAhead: ReadAhead
  /** For a replay that begins at snapshots, by table. */
  since?: ReadonlyMap<string, ConnectorSnapshot>
}

const asStop = (error: unknown): unknown => (error instanceof UndecidedColumns ? error.toError() : error)

/** False too for an event without a position, by which the halves of a key change could find each other. */
function isFirstDelivery(stamp: Stamp, held: Stamp | undefined): boolean {
  return stamp.position !== UNKNOWN && !(held && !held.isRead && isSamePosition(held, stamp))
}

/** A row of an incremental snapshot has no position. That of its last change still tells which events are repeats. */
function keptStamp(stamp: Stamp, held: Stamp | undefined): Stamp {
  if (!stamp.isRead || stamp.position !== UNKNOWN || !held || held.position === UNKNOWN) return stamp
  const { position, detail, row, timeMs, isRead, isAhead } = held
  return { ...stamp, position, detail, row, timeMs, isRead, isAhead }
}

/**
 * Applies a table's change events. Each row has the stamp of its last event, so that what spans partitions (a truncate,
 * a key change, a snapshot) comes out the same in whatever order the partitions are read.
 */
export class TableApplier implements Applier {
  readonly repairable = this
  isOwing = false
  readonly #context: TableContext
  readonly #rows: State
  readonly #ledger: Ledger
  readonly #tables: SourceTables
  readonly #lookAhead: LookAhead
  #newestMs = 0
  #savedTraits = 0
  /** Why a repair could not read a key that may have been readable before, so that its row only seems to be gone. */
  #obstacle: unknown

  constructor(context: TableContext, stores: Stores) {
    const { events } = context
    this.#context = context
    this.#rows = stores.state
    this.#ledger = new Ledger(stores.ledger)
    this.#tables = new SourceTables(context, this.#rows, this.#ledger)
    this.#lookAhead = new LookAhead(events, context.readAhead)
    const { traits, types = {} } = this.#ledger.facts
    events.rows.traits.load(traits)
    events.rows.types.remember(types)
    if (!isDeepStrictEqual({ ...events.rows.types.all }, types)) this.#ledger.note({ types: events.rows.types.all })
  }

  async start(isMoved: boolean): Promise<void> {
    if (isMoved) await this.#ledger.leaveSource()
  }

  apply(cursor: Cursor): Outcome {
    if (this.#lookAhead.isBusy) return 'wait'
    try {
      const outcome = this.#apply(cursor, this.#context.events.read(cursor))
      if (outcome === 'done') this.#lookAhead.passed(cursor)
      return outcome
    } catch (error) {
      if (!(error instanceof UndecidedColumns)) throw error
      this.#lookAhead.ask(error, cursor)
      return 'wait'
    }
  }

  keyOf(record: Cursor): Buffer | undefined {
    const { events } = this.#context
    if (record.group.keyLength[record.index] < 0) return undefined
    try {
      // The event may say how its key is read.
      const event = unlessFailing(() => events.read(record))
      return events.key(record, event)
    } catch (error) {
      if (!isKeyfoldError(error, 'INVALID_EVENT')) this.#obstacle ??= asStop(error)
      return undefined
    }
  }

  async dropMissing(isGone: IsGone): Promise<void> {
    await this.#rows.scan((key) => {
      const stamp = this.#ledger.stamp(key)
      if (!stamp || !isGone(key, stamp)) return
      if (this.#obstacle) throw this.#obstacle
      this.#ledger.setStamp(key, null)
      this.#rows.set(key, null)
    })
    this.#obstacle = undefined
  }

  /** For its own row only: the snapshot or the key change that it was part of is over. */
  applyAgain(cursor: Cursor): void {
    const event = this.#context.events.read(cursor)
    const { finished } = this.#ledger.tables[this.#ledger.numberOf(event.table)]
    const isLeftOut = finished && !isCovered(event.stamp, finished)
    if (isLeftOut && this.#context.resnapshot === 'sweep') return
    try {
      this.#apply(cursor, { ...event, snapshot: undefined, isKeyChange: false })
    } catch (error) {
      throw asStop(error)
    }
  }

  #apply(cursor: Cursor, event: ChangeEvent): Outcome {
    const { events, since } = this.#context
    const ledger = this.#ledger
    const { action, stamp } = event
    const snapshot = action === 'tombstone' ? undefined : since?.get(event.table)
    this.#newestMs = stamp.sentMs
    if (action === 'none' || (snapshot && !isCovered(stamp, snapshot.start))) return 'done'
    stamp.table = ledger.numberOf(event.table)
    if (action === 'truncate') {
      this.#tables.truncate(stamp)
      return 'done'
    }
    const key = events.key(cursor, event)
    const held = ledger.stamp(key)
    const isLate = held !== undefined && this.#isLate(key, event, held)
    if (action === 'tombstone') {
      if (held?.dropsTombstone) ledger.setStamp(key, { ...held, dropsTombstone: false })
      else if (!isLate) this.#bury(key, stamp, held)
      return 'done'
    }
    const isOutdated = held !== undefined && (isLate || this.#isRepeat(key, event, held))
    if (isOutdated) this.#checkCarried(key, event, held)
    if (isOutdated || this.#tables.isTruncated(stamp)) {
      const dropsTombstone = action === 'delete'
      if (held && held.dropsTombstone !== dropsTombstone) ledger.setStamp(key, { ...held, dropsTombstone })
    } else {
      if (action === 'delete') this.#delete(key, event, held)
      else if (!this.#upsert(cursor, key, event, held)) return 'wait'
      ledger.setStamp(key, keptStamp(stamp, held))
    }
    if (action === 'delete') ledger.noteDeletion(stamp)
    if (event.snapshot) this.#tables.track(event)
    return 'done'
  }

  async settle(hasPassed: HasPassed): Promise<void> {
    const ledger = this.#ledger
    const { traits } = this.#context.events.rows
    await this.#lookAhead.advance()
    if (traits.version > this.#savedTraits) ledger.note({ traits: traits.save() })
    this.#savedTraits = traits.version
    this.isOwing = await this.#tables.settle(hasPassed)
    if (this.#newestMs > (ledger.facts.prunedMs ?? 0) + DELETED_ROW_MEMORY_MS / 7) {
      await ledger.prune(this.#newestMs - DELETED_ROW_MEMORY_MS, this.#rows)
      ledger.note({ prunedMs: this.#newestMs })
    }
  }

  /**
   * SQL Server runs some updates as deletions and then insertions. An insertion may then have a lower place in its
   * commit than the deletion that freed its key.
   */
  #isRepeat(key: Buffer, { stamp, isInsertion }: ChangeEvent, held: Stamp): boolean {
    return isRepeat(stamp, held) && !(isInsertion && isSameCommit(stamp, held) && !this.#rows.seek(key))
  }

  #isLate(key: Buffer, { stamp, action }: ChangeEvent, held: Stamp): boolean {
    if (precedes(stamp, held)) return true
    if (stamp.partition === held.partition) return false
    const deletion = action === 'tombstone' && this.#ledger.deletionBefore(stamp)
    if (deletion && isRepeat(deletion, held)) return true
    return isOutOfTurn(stamp, held, Number(action === 'upsert') - Number(this.#rows.seek(key)))
  }

  /** For an event that is dropped. A later one may have had a placeholder for the very value that this one gives. */
  #checkCarried(key: Buffer, event: ChangeEvent, held: Stamp): void {
    if (!held.isCarried || held.partition === event.stamp.partition || event.action !== 'upsert') return
    if (this.#rows.seek(key)) this.#context.events.rows.checkLate(event, this.#rows.text())
  }

  /** A tombstone without its deletion, which the cleaner may have taken, leaves its own stamp against older events. */
  #bury(key: Buffer, stamp: Stamp, held: Stamp | undefined): void {
    if (held?.partition !== stamp.partition || this.#rows.seek(key)) this.#ledger.setStamp(key, stamp)
    else if (stamp.sentMs > held.sentMs) this.#ledger.setStamp(key, { ...held, sentMs: stamp.sentMs })
    this.#rows.set(key, null)
  }

  #delete(key: Buffer, { stamp, isKeyChange }: ChangeEvent, held: Stamp | undefined): void {
    if (isKeyChange && isFirstDelivery(stamp, held)) {
      this.#ledger.meet({ ...stamp, isAhead: this.#isAhead(held, stamp) }, this.#rows.get(key))
    }
    this.#rows.set(key, null)
  }

  /** False if the row's values sit under its old key, whose deletion is yet to be read. */
  #upsert(cursor: Cursor, key: Buffer, event: ChangeEvent, held: Stamp | undefined): boolean {
    const { stamp, isKeyChange: isMoved, database } = event
    const ledger = this.#ledger
    const { rows } = this.#context.events
    const { snapshot, finished } = ledger.tables[stamp.table]
    const read = snapshot?.start ?? finished
    // An update below a snapshot is the log sent again, if the row has been met since that snapshot began.
    if (held && !stamp.isRead && !event.isInsertion && !event.mayBeInsertion)
      stamp.isEstablished = !read || logOrder(stamp, read) >= 0 || !isCovered(held, read)
    const missedSweep = finished && precedes(stamp, finished) && this.#context.resnapshot !== 'keep'
    if (missedSweep && !this.#rows.seek(key)) return true
    const row = rows.row(event)
    if (row.unchanged || row.nulls) {
      // What the new key holds is this row only if it is no older than the change: a truncate may be on its way.
      const isOwn = !isMoved || (held && (held.isRead ? logOrder(held, stamp) > 0 : isSamePosition(held, stamp)))
      const handed = isOwn ? undefined : ledger.handedOver(stamp)
      const text = !isOwn ? handed?.row : this.#rows.seek(key) ? this.#rows.text() : undefined
      const isMissing = text === undefined
      const needsEarlier = isMissing && (row.unchanged || rows.unchanged.needingEarlier(row, database).length > 0)
      // A connector that snapshots again also resends the log before that. This row was gone by the snapshot.
      if (needsEarlier && !isMoved && finished && logOrder(stamp, finished) < 0 && stamp.timeMs <= finished.timeMs)
        return true
      const isHandOverDue = row.unchanged !== undefined || (!event.isFlattened && stamp.position !== UNKNOWN)
      if (isMissing && isMoved && cursor.mayWait && isHandOverDue) return false
      const isOlder = held !== undefined && isLater(stamp, held)
      const isSuspect = handed?.isAhead ?? false
      rows.unchanged.fillIn(row, { text, isMoved, isSuspect, isOlder, mayBeNew: event.mayBeInsertion }, database)
      if (isOwn && held && row.unchanged) {
        stamp.isAhead = this.#isAhead(held, stamp)
        stamp.isCarried = held.isCarried || held.partition !== stamp.partition
      }
    }
    this.#rows.set(key, row.layout.join(row.texts))
    if (isMoved && isFirstDelivery(stamp, held)) ledger.meet(stamp)
    return true
  }

  /** Whether what a key holds may be from after the change, when another row may have had that key. */
  #isAhead(held: Stamp | undefined, change: Stamp): boolean {
    if (held?.isRead) return mayPrecede(change, held)
    if (!held?.isAhead) return false
    const { snapshot, finished } = this.#ledger.tables[change.table]
    const read = snapshot?.start ?? finished
    return read !== undefined && mayPrecede(change, read)
  }
}
