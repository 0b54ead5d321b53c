// Keys finish out of order, so a committed offset alone would have the next owner repeat later records, and take their
// keys back in time. The commit's metadata therefore says which of the records past the offset are done.
import { WireReader, WireWriter } from '../../protocol/wire.js'
import type { GroupOffset } from '../groups/offsets.js'
import { MAX_METADATA_LENGTH } from './limits.js'

/** Every record below `end` is done, but for those in `unfinished`, which ascends. */
export interface Progress {
  end: number
  unfinished: readonly number[]
}

const FORMAT = /^keyfold1:([\w-]+):(\d+):([\w-]*)$/
/** In base64, and less the prefix and the longest last entry. */
const MAX_LIST_BYTES = ((MAX_METADATA_LENGTH - 52) / 4) * 3 - 5
const MAX_STEP = 2 ** 31

/** If the list is too long for the metadata, its tail is left out, and all from there on counts as not done. */
export function toCommit({ end, unfinished }: Progress, topicId: string): GroupOffset {
  const offset = unfinished.at(0) ?? end
  const prefix = `keyfold1:${topicId}:${offset}:`
  if (end - offset === unfinished.length) return { offset, metadata: prefix }
  const writer = new WireWriter()
  let previous = offset
  let size = 0
  for (const next of [...unfinished.slice(1), end]) {
    const step = Math.min(next - previous, MAX_STEP)
    writer.unsignedVarint(step)
    size += Math.ceil((32 - Math.clz32(step)) / 7)
    if (size > MAX_LIST_BYTES || step === MAX_STEP) break
    previous = next
  }
  return { offset, metadata: prefix + Buffer.concat(writer.finish()).toString('base64url') }
}

/** A commit can land just after its topic was deleted and created again. Its offset would skip the new one's records. */
export function isOfOtherTopic(commit: GroupOffset, topicId: string): boolean {
  return (parse(commit)?.topicId ?? topicId) !== topicId
}

/** Metadata that is another program's, or that a tool kept while it moved the offset, says nothing. */
function parse({ offset, metadata = '' }: GroupOffset): { topicId: string; steps: string } | undefined {
  const [, topicId, writtenFor, steps] = FORMAT.exec(metadata) ?? []
  return Number(writtenFor) === offset ? { topicId, steps } : undefined
}

export function fromCommit(commit: GroupOffset): Progress {
  const { offset } = commit
  const reader = new WireReader(Buffer.from(parse(commit)?.steps ?? '', 'base64url'))
  const unfinished: number[] = []
  let end = offset
  try {
    while (reader.remaining > 0) {
      unfinished.push(end)
      end += reader.unsignedVarint()
    }
  } catch {
    return { end: offset, unfinished: [] }
  }
  return { end, unfinished }
}
