// What the engine asks of a map, a fold or the Debezium projection.
import type { Codec } from '../codecs/codec.js'
import type { RecordGroup } from '../protocol/records.js'
import type { State } from './state.js'

/** The source record whose turn it is. One object serves for all. */
export interface Cursor {
  group: RecordGroup
  index: number
  partition: number
  /** Whether another partition may still bring a record that this one depends on. */
  mayWait: boolean
}

export interface Stores {
  /** The destination. */
  state: State
  /** What the logic must remember besides. It commits with the state, and only a sole owner has one. */
  ledger: State
  /** Whether other instances may own some of the destination's partitions. */
  isShared: boolean
  targetPartitions: number
}

/**
 * `wait` holds the partition at this record until others have moved. `needs-one-owner` says that the record reaches
 * beyond its partition. Like a throw, both must leave the stores as they were.
 */
export type Outcome = 'done' | 'wait' | 'needs-one-owner'

/** Whether every other partition has been read past the time of a record. */
export type HasPassed = (record: { partition: number; offset: number; sentMs: number }) => boolean

export interface Applier {
  apply(record: Cursor): Outcome
  /** Work on many keys at once. Called between records, and before every commit. */
  settle?(hasPassed: HasPassed): Promise<void>
}

/** Reads the source, looking for a later point from which a replay is still whole. */
export interface SnapshotSearch {
  readonly see: (record: Cursor) => 'done'
  /** `cut` are the partitions whose oldest records are gone. */
  result(cut: readonly number[]): FromSnapshot | undefined
}

export interface FromSnapshot {
  open(stores: Stores): Applier
  /** For keys of the destination that the replay ends without. Throws if the user must say. */
  shouldKeep(key: Buffer, isRebuild: boolean): boolean
}

export interface Logic {
  readonly kind: 'map' | 'fold' | 'debezium'
  readonly needsOneOwner: boolean
  readonly usesLedger: boolean
  /** Whether the result is wrong if compaction has removed records. */
  readonly needsEveryRecord: boolean
  /** The codec that stored values will be decoded with, if they will be. */
  readonly stateCodec?: Codec<unknown>
  /** Loads what it takes to apply these records, such as their schemas. */
  prepare(group: RecordGroup): Promise<void> | undefined
  open(stores: Stores): Applier
  searchSnapshot?(): SnapshotSearch
}
