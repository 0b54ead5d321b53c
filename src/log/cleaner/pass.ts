import { setImmediate, setTimeout } from 'node:timers/promises'
import { KeyIndex } from '../../keys/key-index.js'
import { Attribute, attributes, baseOffset, producerId } from '../../protocol/batch.js'
import type { TopicConfig } from '../../protocol/topic-config.js'
import { damagedFile } from '../errors.js'
import { ABORTED_WINDOW_OFFSETS, MAX_TIMESTAMP } from '../limits.js'
import type { PartitionState } from '../partition-state.js'
import { abortedTest } from '../read/aborted.js'
import { type Scan, scanBatches } from '../segment/scan.js'
import { emptySegment, Segment } from '../segment/segment.js'
import { BatchFilter, type FilterRules, type Removed } from './batch-filter.js'
import { CleanerOffsetMap } from './key-map.js'
import { SegmentWriter } from './segment-writer.js'

export interface Pass {
  state: PartitionState
  config: TopicConfig
  /** From the plan. The pass ends earlier if its keys outgrow `memoryBytes`. */
  upTo: number
  memoryBytes: number
  signal: AbortSignal
}

/**
 * Maps the dirty keys, then rewrites the log from its start to the end of the map. Segments are swapped oldest first,
 * so wherever it stops, no tombstone has been stamped or dropped while a value that it deletes remains.
 */
export async function runPass(pass: Pass): Promise<Removed> {
  const { state, config, upTo } = pass
  const nowMs = state.context.clock.now()
  state.cleaner.generation++
  state.cleaner.targetOffset = Math.max(state.cleaner.targetOffset, upTo)
  const map = emptyMap(pass, state.summary().firstDirtyOffset)
  try {
    await mapDirtyKeys(pass, map)
    const newHorizonMs = Math.min(nowMs + config.deleteRetentionMs, MAX_TIMESTAMP)
    return await rewriteLog(pass, { map, producers: state.producers, nowMs, newHorizonMs })
  } finally {
    map.keys.release()
  }
}

/** Rewrites the log up to `upTo` without the records of these keys, and changes nothing else. Gives their count. */
export async function runErasePass(pass: Pass, keys: readonly Buffer[]): Promise<number> {
  const { state, upTo } = pass
  const erased = new KeyIndex()
  for (const key of keys) erased.add(key)
  state.cleaner.generation++
  // Before every horizon, so that no tombstone goes.
  const rules = { map: emptyMap(pass, upTo), producers: state.producers, nowMs: -1, newHorizonMs: -1, erased }
  return (await rewriteLog(pass, rules)).recordsRemoved
}

function emptyMap(pass: Pass, from: number): CleanerOffsetMap {
  const { state, upTo: to, memoryBytes } = pass
  const { buffers } = state.context.disk
  return new CleanerOffsetMap({ from, to, logBytes: state.sizeBytes, memoryBytes, buffers, rest: () => rest(pass) })
}

async function rewriteLog(pass: Pass, rules: FilterRules): Promise<Removed> {
  const { state, config } = pass
  const { map } = rules
  const filter = new BatchFilter(rules)
  const segments = state.segments.filter(({ record }) => record.baseOffset < map.endOffset)
  for (const inputs of groupBySize(segments, config.segmentBytes)) {
    const output = await rewrite(pass, inputs, filter, map)
    const endOffset = Math.min(map.endOffset, inputs[inputs.length - 1].record.nextOffset)
    // Erasing leaves aborted and replaced records, so the log is no cleaner for it.
    state.replace(inputs, output, rules.erased ? 0 : endOffset, filter.expiredToMs)
    await state.save()
  }
  return filter
}

/** While a producer waits, the cleaner sleeps between its slices: the threads that write and sync need a core too. */
function rest({ state }: Pass): Promise<unknown> {
  return state.context.disk.busyAppenders > 0 ? setTimeout(1) : setImmediate()
}

function manners(pass: Pass): Pick<Scan, 'opensBatches' | 'signal' | 'rest'> {
  return { opensBatches: true, signal: pass.signal, rest: () => rest(pass) }
}

async function mapDirtyKeys(pass: Pass, map: CleanerOffsetMap): Promise<void> {
  const { state, upTo } = pass
  const from = map.startOffset
  let isAborted = abortedTest([])
  let windowEnd = 0
  const visit = (buffer: Buffer, view: DataView, at: number): boolean | Promise<unknown> => {
    if (!(attributes(view, at) & Attribute.transactional)) return map.add(buffer, view, at, false)
    const offset = baseOffset(view, at)
    if (offset < windowEnd) return map.add(buffer, view, at, isAborted(producerId(view, at), offset))
    windowEnd = offset + ABORTED_WINDOW_OFFSETS
    return state.aborted.between(offset, windowEnd).then((aborted) => {
      isAborted = abortedTest(aborted)
      return visit(buffer, view, at)
    })
  }
  const dirty = state.segments.filter(({ record }) => record.nextOffset > from && record.baseOffset < upTo)
  for (const segment of from < upTo ? dirty : []) {
    const hasRoom = await scanBatches(segment, {
      from: 0,
      to: segment.record.sizeBytes,
      verify: true,
      ...manners(pass),
      visit,
      beforeReuse: () => map.flush(),
    })
    if (!hasRoom && map.endOffset === from) throw damagedFile(segment.path, `it has no batch at offset ${from}`)
    if (!hasRoom) break
  }
}

/** Neighbours merge while their old sizes fit in one segment. */
function groupBySize(segments: readonly Segment[], segmentBytes: number): Segment[][] {
  const groups: Segment[][] = []
  let roomBytes = -1
  for (const segment of segments) {
    if (segment.record.sizeBytes > roomBytes) {
      groups.push([])
      roomBytes = segmentBytes
    }
    groups[groups.length - 1].push(segment)
    roomBytes -= segment.record.sizeBytes
  }
  return groups
}

/** Returns the durable output, or undefined if nothing is left. */
async function rewrite(
  pass: Pass,
  inputs: Segment[],
  filter: BatchFilter,
  map: CleanerOffsetMap,
): Promise<Segment | undefined> {
  const { state } = pass
  const { disk } = state.context
  const first = inputs[0].record
  const output = new Segment(disk, state.dir, {
    ...emptySegment(first.baseOffset),
    firstAppendMs: first.firstAppendMs,
    lastAppendMs: inputs[inputs.length - 1].record.lastAppendMs,
    generation: state.cleaner.generation,
  })
  output.path = output.cleanedPath
  const inputBytes = inputs.reduce((sum, { record }) => sum + record.sizeBytes, 0)
  const writer = new SegmentWriter(disk, output, inputBytes)
  const visit = (buffer: Buffer, view: DataView, at: number): boolean | Promise<void> => {
    filter.filter(buffer, view, at, writer)
    return writer.backlog() ?? true
  }
  try {
    for (const input of inputs) {
      // A rewritten batch gets a new CRC, which must not hide damage. What the map read has just been checked.
      const verify = input.record.baseOffset < map.startOffset
      await scanBatches(input, { from: 0, to: input.record.sizeBytes, verify, ...manners(pass), visit })
    }
    await writer.finish()
    if (output.record.sizeBytes === 0) return undefined
    await disk.syncDir(state.dir)
    return output
  } catch (error) {
    await writer.discard()
    throw error
  }
}
