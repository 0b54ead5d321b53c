import { checkOptions, invalidOption, ofKind, type Rules, rule, withMethods } from '../../base/options.js'
import type { Cursor, FromSnapshot, Logic, SnapshotSearch } from '../logic.js'
import type { DebeziumOptions } from '../types.js'
import { TableApplier, type TableContext } from './applier.js'
import { rowsLeftOut } from './errors.js'
import { type ChangeEvent, Events } from './events.js'
import { Ledger } from './ledger.js'
import { isCovered, type Snapshot, trackSnapshot } from './snapshots.js'
import type { Stamp } from './stamp.js'

const RULES: Rules<DebeziumOptions> = {
  columns: ofKind('an array'),
  types: rule.object,
  resnapshot: rule.text,
  trustDefaults: rule.flag,
  placeholder: rule.text,
  registry: withMethods('the result of schemaRegistry()', 'schemaById'),
}

export function debeziumLogic(topic: string, options: DebeziumOptions): Logic {
  checkOptions('debezium', options, RULES)
  const { resnapshot } = options
  if (resnapshot !== undefined && resnapshot !== 'sweep' && resnapshot !== 'keep') {
    throw invalidOption(`resnapshot is "${String(resnapshot)}".`, 'Give "sweep" or "keep".')
  }
  const context = { topic, events: new Events(options), resnapshot }
  return {
    kind: 'debezium',
    needsOneOwner: true,
    usesLedger: true,
    needsEveryRecord: false,
    prepare: context.events.prepare,
    open: (stores) => new TableApplier(context, stores),
    searchSnapshot: () => new Search(context),
  }
}

/** Looks for the latest finished snapshot of which no partition can have lost a row. */
class Search implements SnapshotSearch {
  readonly #context: TableContext
  readonly #oldest = new Map<number, Stamp>()
  #latest: Snapshot | undefined
  #finished: Snapshot | undefined

  constructor(context: TableContext) {
    this.#context = context
  }

  readonly see = (record: Cursor): 'done' => {
    let event: ChangeEvent
    try {
      event = this.#context.events.read(record)
    } catch {
      // If it matters, the replay meets it again and says so.
      return 'done'
    }
    if (!this.#oldest.has(record.partition)) this.#oldest.set(record.partition, event.stamp)
    this.#latest = trackSnapshot(this.#latest, event)
    if (this.#latest?.end) this.#finished = this.#latest
    return 'done'
  }

  result(cut: readonly number[]): FromSnapshot | undefined {
    const since = this.#finished
    const hasAllRows = (partition: number): boolean => {
      const oldest = this.#oldest.get(partition)
      return Boolean(since && oldest && ((since.isMarked && oldest === since.start) || !isCovered(oldest, since)))
    }
    if (!since || !cut.every(hasAllRows)) return undefined
    const { resnapshot } = this.#context
    let ledger: Ledger
    return {
      open: (stores) => {
        ledger = new Ledger(stores.ledger)
        return new TableApplier({ ...this.#context, since }, stores)
      },
      shouldKeep(key, isRebuild) {
        if (resnapshot === 'sweep' || ledger.stampOfRow(key)) return false
        if (!resnapshot && isRebuild) throw rowsLeftOut('rows', key)
        return resnapshot === 'keep'
      },
    }
  }
}
