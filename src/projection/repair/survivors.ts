import { paced } from '../../base/async.js'
import type { Cluster } from '../../client/cluster.js'
import type { Cursor } from '../../client/follow/merge.js'
import type { Repair, Stretch } from '../../client/follow/repair.js'
import type { Fetched } from '../../client/read/fetched.js'
import { OffsetSet } from '../../keys/offset-set.js'
import type { RecordGroup } from '../../protocol/records.js'
import { type Copy, liveWinnerOf } from '../../table/copies.js'
import { MemoryStore } from '../../table/stores/memory-store.js'
import { deletesUnknown, recordFailed } from '../errors.js'
import type { ProjectionJob } from '../job.js'
import { type Applied, type Repairable, visitGroup } from '../logic/logic.js'
import { wasLostBeforeCopy } from '../resume/lost-history.js'
import { scanSource } from '../run/source.js'

/** A noted record has one of these in place of its value. */
const NO_BYTES = Buffer.alloc(0)
const UNREFLECTED = Buffer.alloc(1)

/**
 * A projection's repair. It gathers the source's live keys, and takes back what the others gave. A record that has left
 * the log may have hidden an older one of its key, in another partition or spelling. That one is then applied again.
 */
export class SourceKeys implements Repair {
  isFinished = false
  readonly #cluster: Cluster
  readonly #job: ProjectionJob
  readonly #repairable: Repairable
  readonly #inLog = new MemoryStore()
  /** Those that the projection has been handed since the pass began. */
  readonly #since = new MemoryStore()
  /** By partition: the records to apply again. */
  readonly #due = new Map<number, { offsets: OffsetSet; from: number; to: number }>()

  constructor(cluster: Cluster, job: ProjectionJob, repairable: Repairable) {
    this.#cluster = cluster
    this.#job = job
    this.#repairable = repairable
  }

  async see(group: RecordGroup, { partition }: Fetched): Promise<void> {
    const repairable = this.#repairable
    await visitGroup(this.#job.logic, group, partition, (cursor) => {
      const key = repairable.keyOf(cursor)
      const isUnreflected = key && group.valueLength[cursor.index] >= 0 && repairable.reflects?.(cursor, key) === false
      noteKey(this.#inLog, key, cursor, isUnreflected ? UNREFLECTED : NO_BYTES)
    })
  }

  seeNew(cursor: Cursor): void {
    noteKey(this.#since, this.#repairable.keyOf(cursor), cursor)
  }

  async finish(stretches: ReadonlyMap<number, Stretch>): Promise<void> {
    const { from, partialHistory, followsState } = this.#job
    const cluster = this.#cluster
    const dropsExpired = followsState || partialHistory
    const hasAnyExpired =
      [...stretches.values()].some(({ start }) => start > 0) ||
      (!dropsExpired && (await wasLostBeforeCopy(cluster, this.#job, await cluster.topic(from), cluster.closed)))
    await this.#repairable.dropMissing((key, place) => {
      const copies = this.#copiesOf(key)
      const winner = liveWinnerOf(copies)
      const stretch = place && stretches.get(place.partition)
      if (winner?.value?.length === 0 && (!stretch || reach(copies, place))) return false
      // Of a former source's key, the repartition has copied the last record or none.
      const mayHaveExpired = stretch ? place.offset < stretch.start : hasAnyExpired && !(place && winner)
      if (mayHaveExpired && !dropsExpired) throw deletesUnknown(from)
      if (winner) this.#markDue(winner)
      return true
    })
    // Among them are keys of which the destination has nothing, since a tombstone hid them.
    const markUnreflected = (view: DataView, start: number, length: number, _: number, valueLength: number): void => {
      if (valueLength === 0) return
      const winner = liveWinnerOf(
        this.#copiesOf(Buffer.from(new Uint8Array(view.buffer, view.byteOffset + start, length))),
      )
      if (winner?.value?.length) this.#markDue(winner)
    }
    await paced(this.#inLog.visitLive(markUnreflected))
    await this.#applyDue()
    this.isFinished = true
  }

  /** The newly handed ones first, since the pass may have met one of them before it was applied. */
  #copiesOf(key: Buffer): Copy[] {
    return [...this.#since.copiesOf(key), ...this.#inLog.copiesOf(key)]
  }

  #markDue({ partition, offset }: Copy): void {
    const { offsets = new OffsetSet(), from = offset, to = 0 } = this.#due.get(partition) ?? {}
    offsets.add(offset)
    this.#due.set(partition, { offsets, from: Math.min(from, offset), to: Math.max(to, offset + 1) })
  }

  /**
   * It isn't interrupted, since that would commit half of the repair. A record that has gone meanwhile has been replaced
   * by one that is yet to come, or calls for the next repair.
   */
  async #applyDue(): Promise<void> {
    const { from: topic, deadLetter } = this.#job
    for (const [partition, { offsets, from, to }] of this.#due) {
      const apply = (cursor: Cursor): void => {
        const offset = cursor.group.offset[cursor.index]
        try {
          if (offsets.has(offset)) this.#repairable.applyAgain(cursor)
        } catch (error) {
          // Otherwise it was set aside in its turn.
          if (deadLetter === undefined) throw recordFailed({ topic, partition, offset }, error)
        }
      }
      const range = { from: new Map([[partition, from]]), to: new Map([[partition, to]]), signal: this.#cluster.closed }
      await scanSource(this.#cluster, this.#job, range, apply)
    }
  }
}

/** Whether the log has the applied record, or a later one of its key in that partition. */
function reach(copies: readonly Copy[], applied: Applied): boolean {
  return copies.some(({ partition, offset }) => partition === applied.partition && offset >= applied.offset)
}

/** Folds a record into a store of keys without values. */
export function noteKey(keys: MemoryStore, key: Buffer | undefined, cursor: Cursor, mark: Buffer = NO_BYTES): void {
  if (!key) return
  const { group, index, partition } = cursor
  const value = group.valueLength[index] < 0 ? null : mark
  keys.put(key, { key, value, partition, offset: group.offset[index], timestamp: group.timestamp[index] })
}
