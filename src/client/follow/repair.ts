// A repair reads the doubtful partitions once more, so that whoever holds state can drop what the log no longer has.

import type { RecordGroup } from '../../protocol/records.js'
import type { Cluster, TopicMetadata } from '../cluster.js'
import { listOffsets } from '../offsets.js'
import type { Fetched } from '../read/fetched.js'
import { joinTerms, type Reach, type UnverifiedGaps } from '../read/position.js'
import { hasExpired } from '../read/reader.js'
import { scanRanges } from '../read/scan.js'

/** What a pass has read of one partition. */
export interface Stretch {
  /** Records below this have expired, which is not the same as being deleted. */
  start: number
  /** The follower's position when the pass began. */
  end: number
  /** Of the log that was read. Undefined if there was nothing to read. */
  term: number | undefined
  /** From its last fetch. */
  reach?: Reach
}

/** The holder's part in one repair. The follower goes on handing over new records meanwhile. */
export interface Repair {
  /**
   * Is shown the records that the log still has. It waits for a promise. A pass that fails midway starts again. A holder
   * that reads the log for itself in `finish` leaves this out.
   */
  see?(group: RecordGroup, fetched: Fetched): unknown
  /**
   * Drops what came from the stretches and was not seen in them, or was seen deleted. By now the follower has also
   * handed over every record that replaced a missing one.
   */
  finish(stretches: ReadonlyMap<number, Stretch>): Promise<void>
}

/** `doubts` are by partition. */
export type BeginRepair = (doubts: ReadonlyMap<number, UnverifiedGaps>) => Repair

/** Shows `repair` each partition from its start to the given end. */
export async function readAgain(
  cluster: Cluster,
  topic: TopicMetadata,
  ends: ReadonlyMap<number, number>,
  repair: Repair,
  signal: AbortSignal,
): Promise<Map<number, Stretch>> {
  const starts = await listOffsets(cluster, topic.name, [...ends.keys()], 'start', signal)
  const stretches = new Map<number, Stretch>()
  for (const [partition, end] of ends) {
    stretches.set(partition, { start: Math.min(starts.get(partition) ?? 0, end), end, term: undefined })
  }
  const ranges = [...stretches].map(([partition, { start, end }]) => ({ partition, start: { offset: start }, end }))
  for await (const fetched of scanRanges(cluster, topic, repair.see ? ranges : [], { startOver: hasExpired, signal })) {
    const stretch = stretches.get(fetched.partition) as Stretch
    stretch.start = Math.max(stretch.start, fetched.logStartOffset)
    stretch.term = joinTerms(stretch.term, fetched.term)
    stretch.reach = { offset: fetched.highWatermark, term: fetched.term }
    await fetched.forEachGroup((group) => repair.see?.(group, fetched))
  }
  return stretches
}
