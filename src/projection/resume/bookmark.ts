// What is committed beside each source offset.
import { KeyfoldError } from '../../base/errors.js'
import { type Cluster, partitionsOf } from '../../client/cluster.js'
import { fetchCommitted } from '../../client/groups/offsets.js'
import { listOffsets } from '../../client/offsets.js'
import { bareOffset, decodePosition, encodePosition, type Position } from '../../client/read/position.js'
import { NO_UUID } from '../../protocol/schema.js'
import type { ProjectionJob, Topology } from '../job.js'

/** Covers the ledger's format too. Format 1 is the same without `position` and `isWritten`. */
const FORMAT_VERSION = 2

/** `leaving` is `shared` after a record has shown that one instance must own everything. */
export type Sharing = 'shared' | 'leaving' | 'single'

interface BookmarkFacts {
  kind: string
  layout: Sharing
  sourceId: string
  sourcePartitions: number
  targetId: string
  targetPartitions: number
  ledgerId?: string
  /** The partition's end when the projection first met it. */
  since: number
  /** Whether the part of the destination that it feeds has had a record. */
  isWritten?: boolean
  /** Whether the destination still lacks changes that the records below the offset call for. */
  isOwing?: boolean
}

export interface Bookmark extends Partial<BookmarkFacts> {
  position: Position
  /** Undefined for an operator's offset. */
  format?: number
}

export function encodeBookmark(facts: BookmarkFacts, position: Position): string {
  return JSON.stringify({ keyfold: FORMAT_VERSION, ...facts, position: encodePosition(position) })
}

export const isBookmark = (metadata: string): boolean => metadata.startsWith('{"keyfold":')

/** For the end of a topic that has the source's records in `count` partitions. Undefined while a repair is due. */
export function movedBookmark(group: string, metadata: string, count: number, note: string): string | undefined {
  const { format, kind, layout, targetId, targetPartitions, ledgerId, isOwing, position } = decodeFacts(group, metadata)
  if (decodePosition(position ?? '', 0)?.doubt) return undefined
  const facts = { kind, sourcePartitions: count, targetId, targetPartitions, ledgerId, isOwing }
  // Its keys are no longer in the partitions of their results, even if the two counts come to agree.
  return JSON.stringify({ keyfold: format, ...facts, layout: layout === 'shared' ? 'leaving' : layout, note })
}

/** Whether it is from `movedBookmark`, so that the ledger's partitions and offsets are those of another topic. */
export const isMoved = ({ format, sourceId }: Bookmark): boolean => format !== undefined && sourceId === undefined

/** An offset that an operator has set with Kafka's tools comes without facts, and is taken at its word. */
function decodeFacts(group: string, metadata: string): Omit<Bookmark, 'position'> & { position?: string } {
  if (!isBookmark(metadata)) return {}
  const { keyfold, ...facts } = JSON.parse(metadata)
  if (keyfold <= FORMAT_VERSION) return { ...facts, format: keyfold }
  throw new KeyfoldError('UNKNOWN_FORMAT', {
    message: `The offsets of the group "${group}" are in format ${keyfold}, and this keyfold reads up to ${FORMAT_VERSION}.`,
    remedy: 'Upgrade keyfold.',
  })
}

/** Leaves out offsets that belong to an earlier topic of the source's or the destination's name. */
export async function readBookmarks(
  cluster: Cluster,
  job: ProjectionJob,
  { source, target }: Topology,
  options: { partitions?: readonly number[]; requireStable: boolean; signal?: AbortSignal },
): Promise<Map<number, Bookmark>> {
  const partitions = options.partitions ?? partitionsOf(source)
  const bookmarks = new Map<number, Bookmark>()
  const committed = await fetchCommitted(cluster, job.group, source.name, { ...options, partitions })
  for (const [partition, { offset, metadata }] of committed) {
    const facts = decodeFacts(job.group, metadata)
    const { sourceId = source.id, targetId = target.id } = facts
    const position = decodePosition(facts.position ?? '', offset) ?? bareOffset(source.id, offset)
    if (sourceId === source.id && targetId === target.id) bookmarks.set(partition, { ...facts, position })
  }
  if (target.id !== NO_UUID) return bookmarks
  // Without topic ids, a destination that was created again shows only by being empty.
  const ends = await listOffsets(cluster, target.name, partitionsOf(target), 'end', options.signal)
  const isEmpty = [...ends.values()].every((end) => end === 0)
  for (const [partition, { isWritten, layout }] of bookmarks) {
    if (isWritten && (layout === 'single' ? isEmpty : !ends.get(partition))) bookmarks.delete(partition)
  }
  return bookmarks
}

/** Partitions can be shared out only while each source partition feeds the destination partition of its number. */
export function isShareable(
  job: ProjectionJob,
  { source, target }: Topology,
  bookmarks: ReadonlyMap<number, Bookmark>,
): boolean {
  if (job.logic.needsOneOwner || source.partitions.length !== target.partitions.length) return false
  return [...bookmarks.values()].every(({ layout = 'shared' }) => layout === 'shared')
}

export function offsetsOf(bookmarks: ReadonlyMap<number, Bookmark>): Map<number, number> {
  return new Map([...bookmarks].map(([partition, { position }]) => [partition, position.offset]))
}
