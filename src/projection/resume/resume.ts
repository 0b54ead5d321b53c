// Whether a projection may go on from its bookmarks.
import { describePlace, KeyfoldError } from '../../base/errors.js'
import { type Cluster, partitionsOf } from '../../client/cluster.js'
import { listOffsets } from '../../client/offsets.js'
import type { Position } from '../../client/read/position.js'
import { checkPositions } from '../../client/read/scan.js'
import { expiredKept, REBUILD_REMEDY } from '../errors.js'
import type { ProjectionJob, Topology } from '../job.js'
import { type Bookmark, isMoved } from './bookmark.js'

export interface Resumption {
  /** A partition without one is read from its start. */
  positions: Map<number, Position>
  since: Map<number, number>
  /** Nothing earlier counts, the ledger included. */
  isFresh: boolean
  /** It is the first run on a repartitioned source. */
  isMoved: boolean
}

interface Restart {
  topology: Topology
  partitions: readonly number[]
  bookmarks: ReadonlyMap<number, Bookmark>
  /** Live keys in the destination partitions that belong to `partitions`. */
  keys: number
  ledgerId: string | undefined
}

/** Where to go on. Throws rather than skip a record or apply one twice. */
export async function resume(
  cluster: Cluster,
  job: ProjectionJob,
  restart: Restart,
  signal: AbortSignal,
): Promise<Resumption> {
  const { topology, partitions, bookmarks, keys } = restart
  const { source, target } = topology
  const [logStarts, logEnds, targetEnds] = await Promise.all([
    listOffsets(cluster, source.name, partitions, 'start', signal),
    listOffsets(cluster, source.name, partitions, 'end', signal),
    listOffsets(cluster, target.name, partitionsOf(target), 'end', signal),
  ])
  const known = [...bookmarks.values()]
  const isWhole = partitions.length === source.partitions.length
  const isAdded = (partition: number): boolean =>
    known.length > 0 && known.every(({ sourcePartitions = Number.POSITIVE_INFINITY }) => partition >= sourcePartitions)
  // While partitions were shared out, each started by itself.
  const isUntouched = (partition: number): boolean =>
    (known.length > 0 || !isWhole) &&
    known.every(({ layout }) => layout !== 'single') &&
    targetEnds.get(partition) === 0

  let objection = changeOfSetUp(job, restart)
  let isMissingOnly = objection === undefined
  for (const partition of partitions) {
    const offset = bookmarks.get(partition)?.position.offset
    const start = logStarts.get(partition) ?? 0
    const end = logEnds.get(partition) ?? 0
    if (
      offset === undefined
        ? isUntouched(partition) || (isAdded(partition) && start === 0)
        : offset >= start && offset <= end
    )
      continue
    isMissingOnly &&= offset === undefined
    const due = offset ?? (isAdded(partition) ? 0 : undefined)
    objection ??= due === undefined ? offsetMissing(job, partition) : offsetGone(job, partition, due, start, end)
  }
  const othersAreEmpty = [...targetEnds].every(([partition, end]) => end === 0 || partitions.includes(partition))
  if (objection && !(keys === 0 && (isWhole || isMissingOnly || othersAreEmpty))) throw objection

  const isFresh = objection !== undefined
  const resumption: Resumption = {
    positions: new Map(),
    since: new Map(),
    isFresh,
    isMoved: !isFresh && known.some(isMoved),
  }
  for (const partition of partitions) {
    const bookmark = isFresh ? undefined : bookmarks.get(partition)
    resumption.since.set(partition, bookmark?.since ?? logEnds.get(partition) ?? 0)
    // A `map` of that format kept expired keys, so its destination may be their only copy.
    if (bookmark?.format === 1 && logStarts.get(partition) && job.followsState && !job.partialHistory)
      throw expiredKept(job)
    if (bookmark) resumption.positions.set(partition, bookmark.position)
  }
  await checkPositions(cluster, source, resumption.positions, signal)
  return resumption
}

function changeOfSetUp(job: ProjectionJob, { topology, bookmarks, ledgerId }: Restart): KeyfoldError | undefined {
  const count = topology.target.partitions.length
  const changed = (message: string): KeyfoldError =>
    new KeyfoldError('PROJECTION_CHANGED', { message, remedy: REBUILD_REMEDY })
  for (const { kind = job.logic.kind, targetPartitions = count, ledgerId: saved = ledgerId } of bookmarks.values()) {
    if (kind !== job.logic.kind)
      return changed(`"${job.to}" was made by a ${kind} projection, not a ${job.logic.kind}.`)
    if (targetPartitions !== count)
      return changed(`"${job.to}" had ${targetPartitions} partitions, and now has ${count}.`)
    if (saved !== ledgerId) return changed(`The topic "${job.ledger}", which the projection needs, was deleted.`)
  }
  return undefined
}

function offsetMissing({ from, to, group }: ProjectionJob, partition: number): KeyfoldError {
  return new KeyfoldError('OFFSETS_MISSING', {
    message: `"${to}" holds keys, but the group "${group}" has no offset for partition ${partition} of this "${from}": it has expired, a topic was recreated, or something else wrote the destination.`,
    remedy: REBUILD_REMEDY,
    details: { topic: from, partition },
  })
}

function offsetGone(
  { from }: ProjectionJob,
  partition: number,
  offset: number,
  start: number,
  end: number,
): KeyfoldError {
  const place = { topic: from, partition, offset }
  return new KeyfoldError('OFFSETS_OUT_OF_RANGE', {
    message: `The projection stopped at ${describePlace(place)}, but that log now runs from ${start} to ${end}.`,
    remedy: REBUILD_REMEDY,
    details: place,
  })
}
