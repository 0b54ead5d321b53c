// What the engine asks of a map, a fold or the Debezium projection.
import type { Cursor, HasPassed } from '../../client/follow/merge.js'
import type { Codec } from '../../codecs/codec.js'
import type { RecordGroup } from '../../protocol/records.js'
import type { State } from '../run/state.js'

export type { Cursor, HasPassed }

export interface Stores {
  /** The destination. */
  state: State
  /** What the logic must remember besides. It commits with the state, and only a sole owner has one. */
  ledger: State
  /** Whether other instances may own some of the destination's partitions. */
  isShared: boolean
  targetPartitions: number
  /** Shows the records that have been applied, in no order of partitions. Set if an earlier run applied some. */
  readApplied?(visit: (record: Cursor) => void): Promise<void>
}

/**
 * `wait` holds the partition at this record until others have moved. `needs-one-owner` says that the record reaches
 * beyond its partition. Like a throw, both must leave the stores as they were.
 */
export type Outcome = 'done' | 'wait' | 'needs-one-owner'

/** The last record of a key that a logic has applied. */
export interface Applied {
  partition: number
  offset: number
}

/**
 * Whether a replay lacks what the key gave. `place` is that of the record which gave it, if known. A former source's
 * is in none of this one's partitions. Where the record may have expired, nothing shows whether the key was deleted, and
 * it throws unless both are to go: on a compacted source, or if the user says so.
 */
export type IsGone = (key: Buffer, place?: Applied) => boolean

/** For a logic whose state follows the source's live keys, and so can be put right when tombstones were missed. */
export interface Repairable {
  /** The name of the record's key among the survivors. It must not throw. */
  keyOf(record: Cursor): Buffer | undefined
  /** Whether the stores hold of that key just what this value would give as its last record. It must not throw. */
  reflects?(record: Cursor, key: Buffer): boolean
  /** Takes back what each key gave that is gone. */
  dropMissing(isGone: IsGone): Promise<void>
  /** For a record that has become its key's last again. The stores hold nothing of that key. */
  applyAgain(record: Cursor): unknown
}

export interface Applier {
  readonly repairable?: Repairable
  /** As of the last `settle`: records that it has applied call for changes which it can't make yet. */
  readonly isOwing?: boolean
  /** Called once, before the first record. `isMoved`: the places in the ledger are those of a former source. */
  start?(isMoved: boolean): Promise<void>
  apply(record: Cursor): Outcome
  /** The record has failed, and goes to the dead-letter topic. */
  setAside?(record: Cursor): Outcome
  /** The source has lost its records below these offsets, by partition. */
  forgetBelow?(starts: ReadonlyMap<number, number>): Promise<void>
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
  /** A fold alone has no ledger, and is wrong if compaction has removed records. */
  readonly kind: 'map' | 'fold' | 'groupBy' | 'debezium'
  readonly needsOneOwner: boolean
  /** Set if only each source key's last record counts. It tells the keys apart. */
  readonly stateKeyOf?: (record: Cursor) => Buffer | undefined
  /** Whether other bytes may spell the same source key. */
  readonly hasSpellings?: boolean
  /** The codec that stored values will be decoded with, if they will be. */
  readonly stateCodec?: Codec<unknown>
  /** Loads what it takes to apply these records, such as their schemas. */
  prepare(group: RecordGroup): Promise<void> | undefined
  open(stores: Stores): Applier
  searchSnapshot?(): SnapshotSearch
}

/** Prepares a group that is read beside the merge, and shows `visit` its records. */
export async function visitGroup(
  { prepare }: Pick<Logic, 'prepare'>,
  group: RecordGroup,
  partition: number,
  visit: (record: Cursor) => void,
): Promise<void> {
  await prepare(group)
  for (const cursor = { group, index: 0, partition, mayWait: false }; cursor.index < group.count; cursor.index++)
    visit(cursor)
}
