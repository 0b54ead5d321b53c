// What is committed beside each source offset, and whether a projection may go on from it.
import { describePlace, KeyfoldError } from '../base/errors.js'
import type { Cluster } from '../client/cluster.js'
import { fetchCommitted } from '../client/groups/offsets.js'
import { listOffsets } from '../client/offsets.js'
import { REBUILD_REMEDY } from './errors.js'
import { indexesOf, type Job, type Topology } from './job.js'

/** Covers the ledger's format too. */
const FORMAT_VERSION = 1

/** `leaving` is `shared` after a record has shown that one instance must own everything. */
export type Layout = 'shared' | 'leaving' | 'single'

export interface Facts {
  kind: string
  layout: Layout
  sourceId: string
  sourcePartitions: number
  targetId: string
  targetPartitions: number
  ledgerId?: string
  /** The partition's end when the projection first met it. */
  since: number
}

export interface Bookmark extends Partial<Facts> {
  offset: number
}

export function factsOf(
  job: Job,
  { source, target }: Topology,
  layout: Layout,
  ledgerId?: string,
): Omit<Facts, 'since'> {
  return {
    kind: job.logic.kind,
    layout,
    sourceId: source.id,
    sourcePartitions: source.partitions.length,
    targetId: target.id,
    targetPartitions: target.partitions.length,
    ledgerId,
  }
}

export function encodeFacts(facts: Facts): string {
  return JSON.stringify({ keyfold: FORMAT_VERSION, ...facts })
}

/** An offset that an operator has set with Kafka's tools comes without facts, and is taken at its word. */
function decodeFacts(group: string, metadata: string): Partial<Facts> {
  if (!metadata.startsWith('{"keyfold":')) return {}
  const { keyfold, ...facts } = JSON.parse(metadata)
  if (keyfold === FORMAT_VERSION) return facts
  throw new KeyfoldError('UNKNOWN_FORMAT', {
    message: `The offsets of the group "${group}" are in format ${keyfold}, and this keyfold reads ${FORMAT_VERSION}.`,
    remedy: 'Upgrade keyfold.',
  })
}

/** Leaves out offsets that belong to an earlier topic of the source's or the destination's name. */
export async function readBookmarks(
  cluster: Cluster,
  job: Job,
  { source, target }: Topology,
  options: { partitions?: readonly number[]; requireStable: boolean; signal?: AbortSignal },
): Promise<Map<number, Bookmark>> {
  const partitions = options.partitions ?? indexesOf(source)
  const bookmarks = new Map<number, Bookmark>()
  const committed = await fetchCommitted(cluster, job.group, source.name, { ...options, partitions })
  for (const [partition, { offset, metadata }] of committed) {
    const facts = decodeFacts(job.group, metadata)
    const { sourceId = source.id, targetId = target.id } = facts
    if (sourceId === source.id && targetId === target.id) bookmarks.set(partition, { ...facts, offset })
  }
  return bookmarks
}

/** Partitions can be shared out only while each source partition feeds the destination partition of its number. */
export function isShareable(job: Job, { source, target }: Topology, bookmarks: ReadonlyMap<number, Bookmark>): boolean {
  if (job.logic.needsOneOwner || source.partitions.length !== target.partitions.length) return false
  return [...bookmarks.values()].every(({ layout = 'shared' }) => layout === 'shared')
}

export interface Resumption {
  starts: Map<number, number>
  since: Map<number, number>
  /** Nothing earlier counts, the ledger included. */
  isFresh: boolean
}

export interface Restart {
  topology: Topology
  partitions: readonly number[]
  bookmarks: ReadonlyMap<number, Bookmark>
  /** Live keys in the destination partitions that belong to `partitions`. */
  keys: number
  ledgerId: string | undefined
}

/** Where to go on. Throws rather than skip a record or apply one twice. */
export async function resume(cluster: Cluster, job: Job, restart: Restart, signal: AbortSignal): Promise<Resumption> {
  const { topology, partitions, bookmarks, keys } = restart
  const { source, target } = topology
  const [logStarts, logEnds, targetEnds] = await Promise.all([
    listOffsets(cluster, source.name, partitions, 'start', signal),
    listOffsets(cluster, source.name, partitions, 'end', signal),
    listOffsets(cluster, target.name, indexesOf(target), 'end', signal),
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
    const offset = bookmarks.get(partition)?.offset
    const start = logStarts.get(partition) ?? 0
    const end = logEnds.get(partition) ?? 0
    if (
      offset === undefined
        ? isUntouched(partition) || (isAdded(partition) && start === 0)
        : offset >= start && offset <= end
    )
      continue
    isMissingOnly &&= offset === undefined
    objection ??= offset === undefined ? offsetMissing(job, partition) : offsetGone(job, partition, offset, start, end)
  }
  const othersAreEmpty = [...targetEnds].every(([partition, end]) => end === 0 || partitions.includes(partition))
  if (objection && !(keys === 0 && (isWhole || isMissingOnly || othersAreEmpty))) throw objection

  const resumption: Resumption = { starts: new Map(), since: new Map(), isFresh: objection !== undefined }
  for (const partition of partitions) {
    const bookmark = resumption.isFresh ? undefined : bookmarks.get(partition)
    const offset = bookmark?.offset ?? logStarts.get(partition) ?? 0
    resumption.starts.set(partition, offset)
    resumption.since.set(partition, bookmark?.since ?? logEnds.get(partition) ?? 0)
    if (!bookmark && offset > 0) {
      cluster.logger.warn({ topic: source.name, partition, offset }, 'starting after records that have expired')
    }
  }
  return resumption
}

function changeOfSetUp(job: Job, { topology, bookmarks, ledgerId }: Restart): KeyfoldError | undefined {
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

function offsetMissing({ from, to, group }: Job, partition: number): KeyfoldError {
  return new KeyfoldError('OFFSETS_MISSING', {
    message: `"${to}" holds keys, but the group "${group}" has no offset for partition ${partition} of this "${from}": it has expired, a topic was recreated, or something else wrote the destination.`,
    remedy: REBUILD_REMEDY,
    details: { topic: from, partition },
  })
}

function offsetGone({ from }: Job, partition: number, offset: number, start: number, end: number): KeyfoldError {
  const place = { topic: from, partition, offset }
  return new KeyfoldError('OFFSETS_OUT_OF_RANGE', {
    message: `The projection stopped at ${describePlace(place)}, but that log now runs from ${start} to ${end}.`,
    remedy: REBUILD_REMEDY,
    details: place,
  })
}
