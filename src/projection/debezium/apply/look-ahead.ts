import type { Fetched } from '../../../client/read/fetched.js'
import { type Cursor, visitGroup } from '../../logic/logic.js'
import { LOOK_AHEAD_TURN_MS } from '../limits.js'
import type { Events } from '../read/events.js'
import type { UndecidedColumns } from '../rows/traits.js'

/** Reads the source to its present end, from these offsets, and other partitions from their start. */
export type ReadAhead = (from: ReadonlyMap<number, number>) => AsyncIterable<Fetched>

/** Clears a doubt about a column by the source's later events. It reads no record twice. */
export class LookAhead {
  readonly #events: Events
  readonly #read: ReadAhead
  /** By partition: the first offset that neither it nor the projection has read. */
  readonly #next: number[] = []
  /** By partition: the end of the source, when it was last read that far. */
  #ends: number[] = []
  #doubt: UndecidedColumns | undefined
  #asked = { partition: 0, offset: 0 }

  constructor(events: Events, read: ReadAhead) {
    this.#events = events
    this.#read = read
  }

  /** Meanwhile all partitions wait, which keeps their order. */
  get isBusy(): boolean {
    return this.#doubt !== undefined
  }

  passed({ group, index, partition }: Cursor): void {
    if (!(this.#next[partition] > group.offset[index])) this.#next[partition] = group.offset[index] + 1
  }

  /** Takes on the record's doubt, or throws if the source has been read to its end for it. */
  ask(doubt: UndecidedColumns, { group, index, partition }: Cursor): void {
    const offset = group.offset[index]
    if (offset < this.#ends[partition]) throw doubt.toError()
    if (!(this.#next[partition] > offset)) this.#next[partition] = offset
    this.#doubt = doubt
    this.#asked = { partition, offset }
  }

  /** Reads for one turn. */
  async advance(): Promise<void> {
    const doubt = this.#doubt
    if (!doubt) return
    const events = this.#events
    const isCleared = (): boolean => doubt.columns.every((column) => events.rows.traits.has(column, doubt.traits))
    const deadline = performance.now() + LOOK_AHEAD_TURN_MS
    const from = new Map(this.#next.flatMap((offset, partition) => [[partition, offset] as const]))
    for await (const fetched of this.#read(from)) {
      const { partition } = fetched
      await fetched.forEachGroup((group) => visitGroup(events, group, partition, (cursor) => events.learn(cursor)))
      this.#next[partition] = fetched.to
      if (isCleared()) this.#doubt = undefined
      if (!this.#doubt || performance.now() > deadline) return
    }
    const { partition, offset } = this.#asked
    this.#ends = [...this.#next]
    this.#ends[partition] = Math.max(this.#ends[partition], offset + 1)
    this.#doubt = undefined
  }
}
