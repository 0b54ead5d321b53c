// Gives the source's consumer groups their places in the destination.
//
// A place comes from the two logs and the group's offsets as they are now, and from nothing noted during the copy. So
// it is right however the group has moved, however far it lags and however often the copy was resumed.

import { partitionsOf } from '../client/cluster.js'
import { hasKafkaCode } from '../client/faults.js'
import { type GroupLag, groupsOnTopic } from '../client/groups/admin.js'
import { commitOffsets, fetchCommitted } from '../client/groups/offsets.js'
import { listOffsets, partitionsBehind } from '../client/offsets.js'
import { scan } from '../client/read/read-topic.js'
import { isBookmark, movedBookmark } from '../projection/resume/bookmark.js'
import { Code } from '../protocol/codes.js'
import type { CopyJob } from './job.js'
import { MAX_RECOGNISED_RECORDS } from './limits.js'
import { type CopyCheckpoint, sourceOffsets } from './progress/checkpoint.js'
import { isCopyGroup } from './progress/group-ledger.js'
import { notBefore } from './scan.js'
import { destinationOf, type Placer } from './transfer/placement.js'
import type { GroupPlace } from './types.js'
import { Fingerprints } from './verify/fingerprints.js'

/** A consumer's own commit replaces this, which tells that the group has moved. */
const PLACED = 'placed by keyfold repartition'

/** The job of a repartition. */
export interface RepartitionJob extends CopyJob {
  place: Placer
}

/** The copied records that a group has not read. */
interface Unread {
  count: number
  /** Of the first few in each source partition. */
  fingerprints: Set<number>
  /** By destination partition: the oldest timestamp of all, and of those that are not in `fingerprints`. */
  oldestMs: Float64Array
  oldestOtherMs: Float64Array
}

export async function placeGroups(job: RepartitionJob, checkpoint: CopyCheckpoint): Promise<GroupPlace[]> {
  const all = await groupsOnTopic(job.from, job.source.name, job.signal)
  const groups = all.filter(({ groupId }) => !isCopyGroup(groupId))
  const places: GroupPlace[] = []
  for (const group of groups) {
    job.report({ phase: 'placing', done: places.length, total: groups.length })
    places.push({ groupId: group.groupId, ...(await placeGroup(job, checkpoint, group)) })
  }
  return places
}

async function placeGroup(
  job: RepartitionJob,
  checkpoint: CopyCheckpoint,
  group: GroupLag,
): Promise<Omit<GroupPlace, 'groupId'>> {
  const { from: cluster, destination, signal } = job
  const { groupId, state } = group
  const committed = await fetchCommitted(cluster, groupId, destination.name, { requireStable: false, signal })
  if ([...committed.values()].some(({ metadata }) => !metadata.includes(PLACED))) return { status: 'moved' }
  // Older brokers list no state. The commit finds out.
  if (state && state !== 'Empty') return { status: 'active' }
  try {
    const metadata = await metadataFor(job, checkpoint, groupId)
    if (metadata === undefined) {
      // It has moved on from where an earlier run placed it. To Kafka, -1 is no offset.
      const none = new Map([...committed.keys()].map((partition) => [partition, { offset: -1 }]))
      await commitOffsets(cluster, groupId, destination.name, none, { signal })
      return { status: 'behind' }
    }
    const place = await findPlace(job, checkpoint, await readUnread(job, checkpoint, group))
    const offsets = new Map(place.offsets.map((offset, partition) => [partition, { offset, metadata }]))
    await commitOffsets(cluster, groupId, destination.name, offsets, { signal })
    return { status: 'placed', ...place }
  } catch (error) {
    if (hasKafkaCode(error, Code.UnknownMemberId, Code.IllegalGeneration, Code.RebalanceInProgress)) {
      return { status: 'active' }
    }
    if (hasKafkaCode(error, Code.GroupAuthorizationFailed)) return { status: 'denied' }
    throw error
  }
}

/** A projection may get no record twice, and must not be led past a loss. So it has a place only at the very end. */
async function metadataFor(
  { from, source, destination, signal }: RepartitionJob,
  { positions }: CopyCheckpoint,
  groupId: string,
): Promise<string | undefined> {
  const committed = await fetchCommitted(from, groupId, source.name, { requireStable: false, signal })
  const bookmarks = [...committed.values()].map(({ metadata }) => metadata).filter(isBookmark)
  if (bookmarks.length === 0) return PLACED
  const moved = bookmarks.map((metadata) => movedBookmark(groupId, metadata, destination.partitions.length, PLACED))
  const isAtEnd = positions.every(({ offset }, partition) => (committed.get(partition)?.offset ?? 0) === offset)
  return isAtEnd && !moved.includes(undefined) ? moved[0] : undefined
}

/** A partition on which the group has never committed counts as unread. */
async function readUnread(job: RepartitionJob, checkpoint: CopyCheckpoint, group: GroupLag): Promise<Unread> {
  const { from: cluster, source, destination, config, place, signal } = job
  const count = destination.partitions.length
  const never = (): Float64Array => new Float64Array(count).fill(Number.POSITIVE_INFINITY)
  const unread: Unread = { count: 0, fingerprints: new Set(), oldestMs: never(), oldestOtherMs: never() }
  const to = sourceOffsets(checkpoint)
  const from = notBefore(
    await listOffsets(cluster, source.name, [...to.keys()], 'start', signal),
    new Map(group.partitions.map(({ partition, offset }) => [partition, offset])),
  )
  const partitions = partitionsBehind(from, to)
  const room = new Float64Array(to.size).fill(MAX_RECOGNISED_RECORDS / partitions.length)
  const fingerprints = new Fingerprints()
  await scan(cluster, source.name, { partitions, from, to, signal }, (records, partition) => {
    const values = fingerprints.of(records)
    const end = to.get(partition) ?? 0
    for (let i = 0; i < records.count && records.offset[i] < end; i++) {
      if (config.compact && records.keyLength[i] < 0) continue
      const target = destinationOf(place, count, partition, records, i)
      const timestamp = records.timestamp[i]
      unread.count++
      unread.oldestMs[target] = Math.min(unread.oldestMs[target], timestamp)
      if (room[partition]-- > 0) unread.fingerprints.add(values[i])
      else unread.oldestOtherMs[target] = Math.min(unread.oldestOtherMs[target], timestamp)
    }
  })
  return unread
}

/** In each partition, the first record that is or may be unread. Without one, the end of what was copied. */
async function findPlace(
  job: RepartitionJob,
  { ends }: CopyCheckpoint,
  unread: Unread,
): Promise<{ offsets: number[]; repeats: number }> {
  const { from: cluster, destination, signal } = job
  const partitions = partitionsOf(destination).filter((partition) => Number.isFinite(unread.oldestMs[partition]))
  const oldestMs = unread.oldestMs.reduce((a, b) => Math.min(a, b))
  // A negative time would be one of the protocol's special queries.
  const first = await listOffsets(cluster, destination.name, partitions, oldestMs > 0 ? oldestMs : 'start', signal)
  const from = new Map([...first].filter(([, offset]) => offset >= 0))
  const offsets = [...ends]
  const fingerprints = new Fingerprints()
  let ahead = 0
  const range = { partitions: [...from.keys()], from, to: new Map(ends.entries()), signal }
  await scan(cluster, destination.name, range, (records, partition) => {
    const values = offsets[partition] === ends[partition] ? fingerprints.of(records) : undefined
    for (let i = 0; i < records.count && records.offset[i] < ends[partition]; i++) {
      const offset = records.offset[i]
      if (values && offset < offsets[partition]) {
        if (records.timestamp[i] < unread.oldestOtherMs[partition] && !unread.fingerprints.has(values[i])) continue
        offsets[partition] = offset
      }
      ahead++
    }
  })
  return { offsets, repeats: Math.max(0, ahead - unread.count) }
}
