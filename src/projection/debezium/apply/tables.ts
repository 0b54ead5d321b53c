// Truncates and snapshots. Each concerns all rows of one table, and none of the others that are routed into its topic.
import { describePlace, type KeyfoldError } from '../../../base/errors.js'
import type { HasPassed } from '../../logic/logic.js'
import type { State } from '../../run/state.js'
import type { DebeziumOptions } from '../../types.js'
import { rowsLeftOut, settingNeeded, tableUnknown } from '../errors.js'
import { type ChangeEvent, ROUTER_PREFIX } from '../read/events.js'
import type { Ledger } from './ledger.js'
import { isCovered, trackSnapshot } from './snapshots.js'
import { isSamePosition, precedes, type Stamp, sentOrder, truncateOrder, UNNAMED } from './stamp.js'

type Settings = Pick<DebeziumOptions, 'resnapshot'> & { topic: string }

export class SourceTables {
  readonly #settings: Settings
  readonly #rows: State
  readonly #ledger: Ledger
  /** The tables whose truncate has yet to delete their rows. */
  readonly #truncating = new Set<number>()
  /** The snapshot's end that stragglers are awaited for, and whether rows were left out when it came. */
  #awaited: { end: Stamp; hasLeftOut: boolean } | undefined

  constructor(settings: Settings, rows: State, ledger: Ledger) {
    this.#settings = settings
    this.#rows = rows
    this.#ledger = ledger
  }

  truncate(stamp: Stamp): void {
    const { truncate } = this.#ledger.tables[stamp.table]
    if (truncate && (isSamePosition(truncate, stamp) || this.isTruncated(stamp))) return
    this.#ledger.noteOf(stamp.table, { truncate: stamp })
    this.#truncating.add(stamp.table)
  }

  isTruncated(stamp: Stamp, table: number = stamp.table): boolean {
    const { truncate } = this.#ledger.tables[table]
    if (!truncate) return false
    const order = truncateOrder(stamp, truncate)
    if (order === 0) throw this.#unordered(stamp, truncate)
    return order < 0
  }

  track(event: ChangeEvent): void {
    const { snapshot: known, finished } = this.#ledger.tables[event.stamp.table]
    if (finished && precedes(event.stamp, finished)) return
    const snapshot = trackSnapshot(known, event)
    if (snapshot !== known) this.#ledger.noteOf(event.stamp.table, { snapshot })
  }

  /** True while a sweep is owed. */
  async settle(hasPassed: HasPassed): Promise<boolean> {
    if (this.#truncating.size > 0) {
      const isGone = (stamp: Stamp, table: number): boolean => this.isTruncated(stamp, table)
      await this.#findRows(this.#truncating, isGone, (key) => this.#rows.set(key, null))
      this.#truncating.clear()
    }
    const ended = new Map<number, Stamp>()
    let lastEnd: Stamp | undefined
    for (const [table, { snapshot }] of this.#ledger.tables.entries()) {
      if (!snapshot?.end) continue
      ended.set(table, snapshot.start)
      if (!lastEnd || sentOrder(snapshot.end, lastEnd) > 0) lastEnd = snapshot.end
    }
    if (!lastEnd) return false
    const isDue = hasPassed(lastEnd)
    if (isDue || this.#awaited?.end !== lastEnd)
      this.#awaited = { end: lastEnd, hasLeftOut: await this.#sweep(ended, isDue) }
    return !isDue && this.#awaited.hasLeftOut
  }

  /** Whether rows are left out. Until it is due, it only looks. `starts` are those of the finished snapshots, by table. */
  async #sweep(starts: ReadonlyMap<number, Stamp>, isDue: boolean): Promise<boolean> {
    const { resnapshot } = this.#settings
    let count = 0
    let example: Buffer | undefined
    if (resnapshot !== 'keep') {
      const isLeftOut = (stamp: Stamp, table: number): boolean => !isCovered(stamp, starts.get(table) as Stamp)
      await this.#findRows(new Set(starts.keys()), isLeftOut, (key) => {
        count++
        example ??= Buffer.from(key)
        if (isDue && resnapshot === 'sweep') this.#rows.set(key, null)
      })
    }
    if (!isDue) return count > 0
    if (example && !resnapshot) throw rowsLeftOut(count === 1 ? '1 row' : `${count} rows`, example)
    for (const [table, start] of starts) this.#ledger.noteOf(table, { snapshot: undefined, finished: start })
    return count > 0
  }

  /**
   * Visits the rows of some tables that are older than something. A row without a table's name is of the topic's one
   * table. Where there may be several, it stops.
   */
  #findRows(
    tables: ReadonlySet<number>,
    isOld: (stamp: Stamp, table: number) => boolean,
    visit: (key: Buffer) => void,
  ): Promise<void> {
    const named = this.#ledger.tables.length - 1
    const all = [...tables]
    return this.#rows.scan((key) => {
      const stamp = this.#ledger.stamp(key)
      if (stamp && stamp.table !== UNNAMED) {
        if (tables.has(stamp.table) && isOld(stamp, stamp.table)) visit(key)
      } else if (!stamp || all.some((table) => isOld(stamp, table))) {
        if (named > 1 || key.includes(`"${ROUTER_PREFIX}`)) throw tableUnknown(key)
        visit(key)
      }
    })
  }

  #unordered(stamp: Stamp, truncate: Stamp): KeyfoldError {
    const [change, cut] = [stamp, truncate].map((each) => describePlace({ ...each, topic: this.#settings.topic }))
    return settingNeeded(
      `Nothing tells whether the change at ${change} came before the truncate at ${cut}.`,
      "Keep the events' source field with its log position, or give the topic one partition.",
    )
  }
}
