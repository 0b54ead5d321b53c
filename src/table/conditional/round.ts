// What the calls that share one Kafka transaction have read, and want to write. Nothing here waits or sends.
import { invalidOption } from '../../base/options.js'
import type { RecordHeader } from '../../protocol/records.js'
import { type Copy, detach, liveWinnerOf } from '../copies.js'
import type { History } from '../write/log-view.js'
import type { PlannedRecord } from '../write/writer.js'
import { MAX_LANE_BYTES, RECORD_OVERHEAD_BYTES } from './limits.js'
import type { Participant } from './participant.js'

/** One key of one table. */
export interface KeyRef {
  /** The same for every spelling of the key. */
  id: string
  table: Participant
  key: Buffer
  identity: Buffer
}

export function keyRef(table: Participant, key: Buffer): KeyRef {
  const identity = table.decoder.identity(key)
  return { id: `${table.topic}/${identity.toString('latin1')}`, table, key, identity }
}

/** A key as the table had it when the round first looked. */
export interface Slot extends KeyRef {
  history: History | undefined
  copies: Copy[]
  live: Copy | undefined
}

export function slotOf(
  { id, table, key, identity }: KeyRef,
  history: History | undefined,
  held: readonly Copy[],
): Slot {
  const copies = held.map(detach)
  return { id, table, key, identity, history, copies, live: liveWinnerOf(copies) }
}

/** Whether the table's present record for the key is the one in the slot. */
export function isCurrent({ table, history, live }: Slot, now: Copy | undefined): boolean {
  return table.history === history && now?.offset === live?.offset && now?.partition === live?.partition
}

interface Outgoing extends PlannedRecord {
  headers: readonly RecordHeader[] | undefined
  /** Set once it is acknowledged. */
  offset: number
}

interface DraftWrite {
  slot: Slot
  /** The first is in the key's own partition. */
  records: Outgoing[]
}

function liveOf([own]: Outgoing[]): Copy | undefined {
  return own.value ? own : undefined
}

/** One partition that a round reads or writes. */
export interface Lane {
  name: string
  table: Participant
  partition: number
  records: Outgoing[]
  bytes: number
  reads: Set<Slot>
}

export function laneName(table: Participant, partition: number): string {
  return `${table.topic}:${partition}`
}

/** What a call needs before it can be worked out. With neither, it has to wait for the next round. */
type Interruption = { load?: KeyRef; prepare?: Participant }

const INTERRUPTED = new Error('The function will be called again. Let this error pass.')

/** One call's reads and writes, on top of those of the calls before it in the round. */
export class Draft {
  /** A slot may be here twice. */
  readonly reads: Slot[] = []
  readonly writes: DraftWrite[] = []
  /** With the partitions that each may change in. */
  readonly touched = new Map<Slot, number[]>()
  /** Recorded as well as thrown, since the caller's function may catch it. */
  interruption: Interruption | undefined
  readonly #round: Round
  /** Made only for a read after a write, which most calls lack. */
  #written: Map<Slot, Copy | undefined> | undefined

  constructor(round: Round) {
    this.#round = round
  }

  /** The key's record. One that this round is about to write has the offset -1. */
  read(ref: KeyRef): Copy | undefined {
    const slot = this.#touch(ref)
    if (this.writes.length > 0)
      this.#written ??= new Map(this.writes.map(({ slot, records }) => [slot, liveOf(records)]))
    if (this.#written?.has(slot)) return this.#written.get(slot)
    this.reads.push(slot)
    return this.#round.written.has(slot) ? this.#round.written.get(slot) : slot.live
  }

  /** A null value deletes. */
  write(ref: KeyRef, value: Buffer | null, headers?: readonly RecordHeader[]): void {
    const { queue, topic } = ref.table
    if (!queue) throw invalidOption(`The table of "${topic}" is read-only.`, 'Open it without readOnly.')
    const slot = this.#touch(ref)
    // A delete has to reach every copy, so it depends on which there are.
    if (value === null) this.reads.push(slot)
    const records = queue.writer
      .plan(ref.key, value, slot.copies)
      .map(({ partition, key, value, timestamp }) => ({ partition, key, value, timestamp, headers, offset: -1 }))
    this.writes.push({ slot, records })
    this.#written?.set(slot, liveOf(records))
  }

  #touch(ref: KeyRef): Slot {
    const { table } = ref
    const round = this.#round
    table.supervisor.stopped.throwIfAborted()
    // Two tables of one topic may differ in what they have read, and would not notice each other's writes.
    const claimed = round.tables.get(table.topic) ?? table
    if (claimed !== table) {
      if (![...this.touched.keys()].some((slot) => slot.table === claimed)) this.#interrupt({})
      throw invalidOption(`A transaction uses two tables of "${table.topic}".`, 'Use one table for each topic.')
    }
    if (!table.isPrepared) this.#interrupt({ prepare: table })
    round.tables.set(table.topic, table)
    let slot = round.slots.get(ref.id)
    if (slot?.table !== table) {
      if (!table.isSync) this.#interrupt({ load: ref })
      slot = slotOf(ref, table.history, table.store.copiesOf(ref.identity) as Copy[])
      round.slots.set(ref.id, slot)
    }
    if (!this.touched.has(slot)) this.touched.set(slot, table.partitionsOf(ref.key, slot.copies))
    return slot
  }

  #interrupt(interruption: Interruption): never {
    this.interruption ??= interruption
    throw INTERRUPTED
  }
}

export class Round {
  readonly slots: Map<string, Slot>
  /** By topic. */
  readonly tables = new Map<string, Participant>()
  readonly written = new Map<Slot, Copy | undefined>()
  /** By partition. */
  readonly #lanes = new Map<Participant, Lane[]>()
  isFull = false

  /** `slots` may come from an earlier pass. */
  constructor(slots: Map<string, Slot>) {
    this.slots = slots
  }

  /** In the order that every keyfold process takes them. */
  get lanes(): Lane[] {
    return [...this.#lanes.values()].flat().sort((a, b) => (a.name < b.name ? -1 : 1))
  }

  add(draft: Draft): void {
    for (const slot of draft.reads) {
      for (const partition of draft.touched.get(slot) ?? []) this.#lane(slot.table, partition).reads.add(slot)
    }
    for (const { slot, records } of draft.writes) {
      this.written.set(slot, liveOf(records))
      for (const record of records) {
        const lane = this.#lane(slot.table, record.partition)
        lane.records.push(record)
        lane.bytes += record.key.length + (record.value?.length ?? 0) + RECORD_OVERHEAD_BYTES
        this.isFull ||= lane.bytes > MAX_LANE_BYTES
      }
    }
  }

  #lane(table: Participant, partition: number): Lane {
    const lanes = this.#lanes.get(table) ?? []
    this.#lanes.set(table, lanes)
    lanes[partition] ??= { name: laneName(table, partition), table, partition, records: [], bytes: 0, reads: new Set() }
    return lanes[partition]
  }
}
