import { describePlace, type KeyfoldError } from '../../base/errors.js'
import { stringifyJson } from '../../codecs/exact-json.js'
import { DELETED_ROW_MEMORY_MS } from '../limits.js'
import type { Applier, Cursor, HasPassed, Outcome, Stores } from '../logic.js'
import type { State } from '../state.js'
import type { DebeziumOptions } from '../types.js'
import { rowsLeftOut, settingNeeded } from './errors.js'
import type { ChangeEvent, Events } from './events.js'
import { Ledger, rowKeyOf } from './ledger.js'
import { isCovered, type Snapshot, trackSnapshot } from './snapshots.js'
import { isRepeat, isSamePosition, logOrder, mayPrecede, type Stamp, truncateOrder, UNKNOWN } from './stamp.js'
import { fillIn } from './toast.js'

export interface TableContext {
  topic: string
  events: Events
  resnapshot: DebeziumOptions['resnapshot']
  /** For a replay that begins at a snapshot. */
  since?: Snapshot
}

/** False too for an event without a position, by which the halves of a key change could find each other. */
function isFirstDelivery(stamp: Stamp, held: Stamp | undefined): boolean {
  return stamp.position !== UNKNOWN && !(held && !held.isRead && isSamePosition(held, stamp))
}

/** A row of an incremental snapshot has no position. That of its last change still tells which events are repeats. */
function keptStamp(stamp: Stamp, held: Stamp | undefined): Stamp {
  if (!stamp.isRead || stamp.position !== UNKNOWN || !held || held.position === UNKNOWN) return stamp
  return { ...stamp, position: held.position, timeMs: held.timeMs, isRead: held.isRead, isAhead: held.isAhead }
}

/**
 * Applies a table's change events. Each row has the stamp of its last event, so that what spans partitions (a truncate,
 * a key change, a snapshot) comes out the same in whatever order the partitions are read.
 */
export class TableApplier implements Applier {
  readonly #context: TableContext
  readonly #rows: State
  readonly #ledger: Ledger
  #isTruncating = false
  #newestMs = 0
  #savedTraits = 0

  constructor(context: TableContext, stores: Stores) {
    this.#context = context
    this.#rows = stores.state
    this.#ledger = new Ledger(stores.ledger)
    context.events.traits.load(this.#ledger.facts.traits)
  }

  apply(cursor: Cursor): Outcome {
    try {
      return this.#apply(cursor)
    } catch (error) {
      if (this.#context.events.learnsFromOthers(error, cursor)) return this.#apply(cursor)
      throw error
    }
  }

  #apply(cursor: Cursor): Outcome {
    const { events, since } = this.#context
    const ledger = this.#ledger
    const event = events.read(cursor)
    const { action, stamp } = event
    this.#newestMs = stamp.sentMs
    if (action === 'none' || (since && !isCovered(stamp, since))) return 'done'
    if (action === 'truncate') return this.#truncate(stamp)
    const stampKey = events.stampKey(cursor)
    const held = ledger.stamp(stampKey)
    if (action === 'tombstone') {
      if (!held?.dropsTombstone) this.#rows.set(rowKeyOf(stampKey), null)
      else ledger.setStamp(stampKey, { ...held, dropsTombstone: false })
      return 'done'
    }
    if ((held && isRepeat(stamp, held)) || this.#isTruncated(stamp)) {
      const dropsTombstone = action === 'delete'
      if (held && held.dropsTombstone !== dropsTombstone) ledger.setStamp(stampKey, { ...held, dropsTombstone })
    } else {
      const key = rowKeyOf(stampKey)
      if (action === 'delete') this.#delete(key, event, held)
      else if (!this.#upsert(cursor, key, event, held)) return 'wait'
      ledger.setStamp(stampKey, keptStamp(stamp, held))
    }
    const snapshot = trackSnapshot(ledger.facts.snapshot, event)
    if (snapshot !== ledger.facts.snapshot) ledger.note({ snapshot })
    return 'done'
  }

  async settle(hasPassed: HasPassed): Promise<void> {
    const ledger = this.#ledger
    const { snapshot, prunedMs = 0 } = ledger.facts
    const { traits } = this.#context.events
    if (traits.version > this.#savedTraits) ledger.note({ traits: traits.save() })
    this.#savedTraits = traits.version
    if (this.#isTruncating) {
      await this.#rows.scan((key) => {
        const stamp = ledger.stampOfRow(key)
        if (!stamp || this.#isTruncated(stamp)) this.#rows.set(key, null)
      })
      this.#isTruncating = false
    }
    if (snapshot?.end && hasPassed(snapshot.end)) await this.#finish(snapshot)
    if (this.#newestMs > prunedMs + DELETED_ROW_MEMORY_MS / 7) {
      await ledger.prune(this.#newestMs - DELETED_ROW_MEMORY_MS, this.#rows)
      ledger.note({ prunedMs: this.#newestMs })
    }
  }

  #delete(key: Buffer, { stamp, isKeyChange }: ChangeEvent, held: Stamp | undefined): void {
    if (isKeyChange && isFirstDelivery(stamp, held)) {
      this.#ledger.meet({ ...stamp, isAhead: this.#isAhead(held, stamp) }, this.#rows.get(key))
    }
    this.#rows.set(key, null)
  }

  /** False if the row's values sit under its old key, whose deletion is yet to be read. */
  #upsert(cursor: Cursor, key: Buffer, event: ChangeEvent, held: Stamp | undefined): boolean {
    const { stamp, isKeyChange: isMoved } = event
    const ledger = this.#ledger
    const { events } = this.#context
    const text = isMoved || this.#isAhead(held, stamp) ? undefined : events.quickText(event, this.#rows, key)
    if (text !== undefined) {
      this.#rows.set(key, text)
      return true
    }
    const row = events.row(event)
    if (row.unchanged || row.doubtful) {
      // What the new key holds is this row only if it is no older than the change: a truncate may be on its way.
      const isOwn = !isMoved || (held && (held.isRead ? logOrder(held, stamp) > 0 : isSamePosition(held, stamp)))
      const handed = isOwn ? undefined : ledger.handedOver(stamp)
      const bytes = isOwn ? this.#rows.get(key) : handed?.row
      const needsEarlier = row.unchanged !== undefined || row.doubtful?.some((doubt) => doubt.needsEarlier)
      // A connector that snapshots again also resends the log before that. This row was gone by the snapshot.
      if (!bytes && needsEarlier && !isMoved && this.#precedesSnapshot(stamp)) return true
      const isHandOverDue = row.unchanged !== undefined || (!event.isFlattened && stamp.position !== UNKNOWN)
      if (!bytes && isMoved && cursor.mayWait && isHandOverDue) return false
      if (!bytes && !isMoved && event.mayBeInsertion) row.doubtful = undefined
      fillIn(row, { bytes, isMoved, isSuspect: handed?.isAhead ?? false })
      stamp.isAhead = Boolean(isOwn) && row.unchanged !== undefined && this.#isAhead(held, stamp)
    }
    this.#rows.set(key, stringifyJson(row.fields))
    if (isMoved && isFirstDelivery(stamp, held)) ledger.meet(stamp)
    return true
  }

  /** Whether what a key holds may be from after the change, when another row may have had that key. */
  #isAhead(held: Stamp | undefined, change: Stamp): boolean {
    if (held?.isRead) return mayPrecede(change, held)
    if (!held?.isAhead) return false
    const { snapshot, finished } = this.#ledger.facts
    const read = snapshot?.start ?? finished
    return read !== undefined && mayPrecede(change, read)
  }

  #precedesSnapshot(stamp: Stamp): boolean {
    const { finished } = this.#ledger.facts
    return finished !== undefined && logOrder(stamp, finished) < 0 && stamp.timeMs <= finished.timeMs
  }

  #truncate(stamp: Stamp): Outcome {
    const { truncate } = this.#ledger.facts
    if (truncate && (isSamePosition(truncate, stamp) || this.#isTruncated(stamp))) return 'done'
    this.#ledger.note({ truncate: stamp })
    this.#isTruncating = true
    return 'done'
  }

  #isTruncated(stamp: Stamp): boolean {
    const { truncate } = this.#ledger.facts
    if (!truncate) return false
    const order = truncateOrder(stamp, truncate)
    if (order === 0) throw this.#unordered(stamp, truncate)
    return order < 0
  }

  async #finish(snapshot: Snapshot): Promise<void> {
    const { resnapshot } = this.#context
    let count = 0
    let example: Buffer | undefined
    if (resnapshot !== 'keep') {
      await this.#rows.scan((key) => {
        const stamp = this.#ledger.stampOfRow(key)
        if (stamp && isCovered(stamp, snapshot)) return
        count++
        example ??= Buffer.from(key)
        if (resnapshot === 'sweep') this.#rows.set(key, null)
      })
    }
    if (example && !resnapshot) throw rowsLeftOut(count === 1 ? '1 row' : `${count} rows`, example)
    this.#ledger.note({ snapshot: undefined, finished: snapshot.start })
  }

  #unordered(stamp: Stamp, truncate: Stamp): KeyfoldError {
    const [change, cut] = [stamp, truncate].map((each) => describePlace({ ...each, topic: this.#context.topic }))
    return settingNeeded(
      `Nothing tells whether the change at ${change} came before the truncate at ${cut}.`,
      "Keep the events' source field with its log position, or give the topic one partition.",
    )
  }
}
