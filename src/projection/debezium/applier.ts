import { describePlace, type KeyfoldError } from '../../base/errors.js'
import { DELETED_ROW_MEMORY_MS } from '../limits.js'
import type { Applier, Cursor, HasPassed, Outcome, Stores } from '../logic.js'
import type { State } from '../state.js'
import type { DebeziumOptions } from '../types.js'
import { rowsLeftOut, settingNeeded } from './errors.js'
import { type ChangeEvent, type Events, isKeyChange } from './events.js'
import { Ledger, rowKeyOf, stampKeyOf } from './ledger.js'
import { fillIn, rowText } from './rows.js'
import { isCovered, type Snapshot, trackSnapshot } from './snapshots.js'
import { isRepeat, isSamePosition, logOrder, type Stamp, truncateOrder, UNKNOWN } from './stamp.js'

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

  constructor(context: TableContext, stores: Stores) {
    this.#context = context
    this.#rows = stores.state
    this.#ledger = new Ledger(stores.ledger)
  }

  apply(cursor: Cursor): Outcome {
    const { events, since } = this.#context
    const ledger = this.#ledger
    const event = events.read(cursor)
    const { action, stamp } = event
    this.#newestMs = stamp.sentMs
    if (action === 'none' || (since && !isCovered(stamp, since))) return 'done'
    if (action === 'truncate') return this.#truncate(stamp)
    const stampKey = stampKeyOf(events.key(cursor))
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
      if (action === 'delete') this.#delete(cursor, key, stamp, held)
      else if (!this.#upsert(cursor, key, event, held)) return 'wait'
      ledger.setStamp(stampKey, stamp)
    }
    const snapshot = trackSnapshot(ledger.facts.snapshot, event)
    if (snapshot !== ledger.facts.snapshot) ledger.note({ snapshot })
    return 'done'
  }

  async settle(hasPassed: HasPassed): Promise<void> {
    const ledger = this.#ledger
    const { snapshot, prunedMs = 0 } = ledger.facts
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

  #delete(cursor: Cursor, key: Buffer, stamp: Stamp, held: Stamp | undefined): void {
    if (isKeyChange(cursor) && isFirstDelivery(stamp, held)) this.#ledger.meet(stamp, this.#rows.get(key))
    this.#rows.set(key, null)
  }

  /** False if the row's values sit under its old key, whose deletion is yet to be read. */
  #upsert(cursor: Cursor, key: Buffer, event: ChangeEvent, held: Stamp | undefined): boolean {
    const { stamp } = event
    const ledger = this.#ledger
    const row = this.#context.events.row(event)
    const isMoved = isKeyChange(cursor)
    if (!event.isPartial && !isMoved) row.doubtful = undefined
    if (row.unchanged || row.doubtful) {
      // What the new key holds is this row only if it is no older than the change: a truncate may be on its way.
      const isOwn = !isMoved || (held && (held.isRead ? logOrder(held, stamp) > 0 : isSamePosition(held, stamp)))
      const earlier = isOwn ? this.#rows.get(key) : ledger.handedOver(stamp)
      // A connector that snapshots again also resends the log before that. This row was gone by the snapshot.
      if (!earlier && row.unchanged && !isMoved && this.#precedesSnapshot(stamp)) return true
      if (!earlier && isMoved && cursor.mayWait) return false
      fillIn(row, earlier, isMoved)
    }
    this.#rows.set(key, rowText(row))
    if (isMoved && isFirstDelivery(stamp, held)) ledger.meet(stamp)
    return true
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
