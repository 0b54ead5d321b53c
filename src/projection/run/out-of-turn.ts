// A record is out of turn if its key has had one applied from another partition that is as new or newer. A replay would
// not take it as the key's last. Neither a kept key nor a deleted one has a position in the stores to show that.

import { type Cluster, partitionsOf } from '../../client/cluster.js'
import { listOffsets, type Offsets } from '../../client/offsets.js'
import { KeyIndex } from '../../keys/key-index.js'
import { javaPartition } from '../../keys/partitioners.js'
import type { ProjectionJob, Topology } from '../job.js'
import { RECENT_KEYS } from '../limits.js'
import type { Cursor, Logic } from '../logic/logic.js'
import { isFrom, nameOf, Shares } from '../logic/shares.js'
import { scanSource } from './source.js'
import type { State } from './state.js'

const NEVER = Number.POSITIVE_INFINITY
const LONG_AGO = Number.NEGATIVE_INFINITY

/** An entry's value: the newest time in the key's other partitions, and the oldest of its records that await a look back. */
const RIVAL_MS = 0
const AWAITING_MS = 8
const VALUE_BYTES = 16

function isStray({ group, index, partition }: Cursor, partitions: number, identity?: Buffer): boolean {
  if (identity) return javaPartition(identity, 0, identity.length, partitions) !== partition
  return javaPartition(group.buffer, group.keyStart[index], group.keyLength[index], partitions) !== partition
}

/**
 * Finds records that are out of turn. It remembers recent keys, and reads back only for a record older than those.
 * Of a key's two partitions one has a stray: a record that Java would place elsewhere. Without strays it remembers nothing.
 */
export class Turns {
  readonly #cluster: Cluster
  readonly #job: ProjectionJob
  readonly #applied: () => Offsets
  readonly #shares: Shares | undefined
  /** For keys that have several spellings. Otherwise their bytes tell them apart. */
  readonly #identityOf: Logic['stateKeyOf']
  /** Keys that were applied from `#from` on, each with its last partition and its newest time. */
  #keys = new KeyIndex()
  #from: Offsets
  #maxKeys = RECENT_KEYS
  /** No record below `#from` is newer. */
  #horizonMs = NEVER
  /** Whether a stray has been noted. Only then does `#keys` leave nothing out. */
  #isComplete = false
  /** Of the strays that were read back. */
  #strayMs = LONG_AGO
  #newestMs = LONG_AGO
  /** Of the records that await a look back. */
  #oldestMs = NEVER

  constructor(cluster: Cluster, job: ProjectionJob, applied: () => Offsets, ledger?: State) {
    this.#cluster = cluster
    this.#job = job
    this.#applied = applied
    this.#from = applied()
    this.#shares = ledger && new Shares(ledger)
    this.#identityOf = job.logic.hasSpellings ? job.logic.stateKeyOf : undefined
  }

  /** True if the record is out of turn. False is sure only after the next `lookBack`. */
  note(record: Cursor): boolean {
    if (record.group.keyLength[record.index] < 0) return false
    const timestamp = record.group.timestamp[record.index]
    const identity = this.#identityOf?.(record)
    if (!this.#isComplete && isStray(record, this.#from.size, identity)) this.#startHere(true)
    this.#newestMs = Math.max(this.#newestMs, timestamp)
    if (!this.#isComplete && timestamp > Math.max(this.#horizonMs, this.#strayMs)) return false
    const rivalMs = this.#remember(record, identity)
    if (timestamp > Math.max(rivalMs, this.#horizonMs) || this.#wasPassedOver(record)) return false
    if (timestamp <= this.#horizonMs) {
      this.#write(AWAITING_MS, Math.min(this.#read(AWAITING_MS), timestamp))
      this.#oldestMs = Math.min(this.#oldestMs, timestamp)
    }
    return timestamp <= rivalMs
  }

  /** Whether a noted record is out of turn against one that was not remembered. Mostly there is nothing to ask. */
  async lookBack(signal: AbortSignal): Promise<boolean> {
    const oldestMs = this.#oldestMs
    if (oldestMs === NEVER) return false
    const to = this.#from
    // A negative time would be one of the protocol's special queries.
    const time = oldestMs > 0 ? oldestMs : 'start'
    const firsts = await listOffsets(this.#cluster, this.#job.from, [...to.keys()], time, signal)
    const from = new Map(to)
    for (const [partition, first] of firsts)
      if (first >= 0 && first < (to.get(partition) ?? 0)) from.set(partition, first)
    let isFound = false
    await scanSource(this.#cluster, this.#job, { from, to, signal }, (record) => {
      if (record.group.keyLength[record.index] < 0) return
      const timestamp = record.group.timestamp[record.index]
      const identity = this.#identityOf?.(record)
      this.#newestMs = Math.max(this.#newestMs, timestamp)
      if (isStray(record, to.size, identity)) this.#strayMs = Math.max(this.#strayMs, timestamp)
      if (this.#remember(record, identity) > LONG_AGO && timestamp >= this.#read(AWAITING_MS)) isFound = true
    })
    this.#from = from
    this.#horizonMs = time === 'start' ? LONG_AGO : oldestMs - 1
    this.#oldestMs = NEVER
    // A source whose timestamps reach far back would otherwise be read again and again.
    this.#maxKeys = Math.max(this.#maxKeys, 2 * this.#keys.size)
    return isFound
  }

  /** Bounds the memory. Call it after `lookBack`. */
  trim(): void {
    if (this.#keys.size < this.#maxKeys) return
    this.#keys = new KeyIndex()
    this.#startHere(false)
  }

  /** Whether the logic saw for itself that the record has lost, and changed nothing. */
  #wasPassedOver(record: Cursor): boolean {
    const held = this.#shares?.get(nameOf(this.#job.logic.stateKeyOf?.(record) as Buffer))
    return held !== undefined && !isFrom(held, record)
  }

  /** Leaves all that has been applied to a look back. */
  #startHere(isComplete: boolean): void {
    this.#isComplete = isComplete
    this.#from = this.#applied()
    this.#horizonMs = Math.max(this.#horizonMs, this.#newestMs)
  }

  /** Leaves the index at the key, and returns the newest time that it has had in other partitions. */
  #remember({ group, index, partition }: Cursor, identity: Buffer | undefined): number {
    const keys = this.#keys
    const timestamp = group.timestamp[index]
    if (!(identity ? keys.findKey(identity) : keys.find(group.view, group.keyStart[index], group.keyLength[index]))) {
      if (identity) keys.allot(identity, VALUE_BYTES)
      else keys.insert(group.view, group.keyStart[index], group.keyLength[index], VALUE_BYTES)
      keys.timestamp = timestamp
      this.#write(RIVAL_MS, LONG_AGO)
      this.#write(AWAITING_MS, NEVER)
    } else if (keys.partition !== partition) this.#write(RIVAL_MS, keys.timestamp)
    keys.partition = partition
    keys.timestamp = Math.max(keys.timestamp, timestamp)
    return this.#read(RIVAL_MS)
  }

  #read(field: number): number {
    return this.#keys.view.getFloat64(this.#keys.valueStart + field, true)
  }

  #write(field: number, ms: number): void {
    this.#keys.view.setFloat64(this.#keys.valueStart + field, ms, true)
  }
}

/**
 * For the sole owner that takes over a source of events. While partitions were shared out, each went at its own pace.
 * That was right unless a record that is yet to come, from a partition other than its key's own, is out of turn.
 */
export async function wasAppliedOutOfTurn(
  cluster: Cluster,
  job: ProjectionJob,
  { source, target }: Topology,
  applied: Offsets,
  signal: AbortSignal,
): Promise<boolean> {
  if ([...applied.values()].every((offset) => offset === 0)) return false
  const turns = new Turns(cluster, job, () => applied)
  const ends = await listOffsets(cluster, source.name, partitionsOf(source), 'stable', signal)
  await scanSource(cluster, job, { from: applied, to: ends, signal }, (record) => {
    if (record.group.keyLength[record.index] >= 0 && isStray(record, target.partitions.length)) turns.note(record)
  })
  return turns.lookBack(signal)
}
