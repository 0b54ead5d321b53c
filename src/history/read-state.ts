// Reads a `PastState` from a log that the cleaner may be working on.
import { paced } from '../base/async.js'
import { KeyfoldError } from '../base/errors.js'
import { type Cluster, partitionsOf, type TopicMetadata } from '../client/cluster.js'
import { visibleConfigs } from '../client/configs.js'
import { findUntouched } from '../client/follow/audit.js'
import { listOffsets } from '../client/offsets.js'
import { type ReadTopicOptions, readTopic } from '../client/read/read-topic.js'
import { hasExpired } from '../client/read/reader.js'
import { scanRanges } from '../client/read/scan.js'
import { HoldUpWatch } from '../client/write/abandoned.js'
import { readNote } from '../copy/progress/note.js'
import { nextOffset, recordCount } from '../protocol/batch.js'
import { parseDescribedConfig } from '../protocol/topic-config.js'
import { askReach, keptBySettings } from './cleaner-reach.js'
import type { CleanerTrace } from './cleaner-trace.js'
import { MAX_READS } from './limits.js'
import { type PastOptions, PastState } from './past-state.js'
import { checkReaches } from './unknown.js'

type ReadStateOptions = PastOptions & Pick<ReadTopicOptions, 'signal' | 'onProgress'>

export async function readState(cluster: Cluster, name: string, options: ReadStateOptions): Promise<PastState> {
  const { signal = cluster.closed, onProgress } = options
  const topic = await cluster.topic(name, signal)
  const isPast = options.asOfMs !== Number.POSITIVE_INFINITY
  const note = isPast ? await readNote(cluster, topic, signal) : undefined
  if (note?.keepsHistory && !options.mayEndEarlier) checkReaches(name, note, options.asOfMs)
  const state = new PastState(topic, options, note)
  let partitions = partitionsOf(topic)
  await outwaitTransactions(cluster, name, partitions, signal)
  for (let reads = 0; partitions.length > 0; reads++) {
    if (reads === MAX_READS) throw restless(name, partitions)
    for (const partition of partitions) await state.begin(partition)
    const starts = await listOffsets(cluster, name, partitions, 'start', signal)
    for await (const fetched of readTopic(cluster, name, { partitions, startOver: hasExpired, signal, onProgress })) {
      await state.take(fetched)
    }
    const traces = partitions.map((partition) => state.traces.get(partition) as CleanerTrace)
    for (const trace of traces) trace.expireBelow(starts.get(trace.partition) ?? 0)
    partitions = await findChanged(cluster, topic, traces, signal)
  }
  if (isPast) await findReaches(cluster, state, signal)
  await paced(state.finish())
  return state
}

/** An open transaction hides the committed records behind it. */
async function outwaitTransactions(
  cluster: Cluster,
  topic: string,
  partitions: number[],
  signal: AbortSignal,
): Promise<void> {
  const ends = await listOffsets(cluster, topic, partitions, 'end', signal)
  const holdUps = new HoldUpWatch(cluster, topic, signal)
  await cluster.retry(async () => {
    const stable = await listOffsets(cluster, topic, partitions, 'stable', signal)
    const [partition, offset] = [...stable].find(([index, at]) => at < (ends.get(index) ?? 0)) ?? []
    if (partition === undefined) return
    holdUps.see(partition, offset as number)
    throw new KeyfoldError('TRANSACTION_OPEN', {
      message: `A transaction is open at offset ${offset} of partition ${partition} of "${topic}", and hides what follows.`,
      remedy: 'Run it again once that transaction has ended or timed out.',
      details: { topic, partition, offset, retriable: true },
    })
  }, signal)
}

/** The partitions that were cleaned during the read, so that its parts may not fit together. */
async function findChanged(
  cluster: Cluster,
  topic: TopicMetadata,
  read: CleanerTrace[],
  signal: AbortSignal,
): Promise<number[]> {
  const traces = read.filter(({ lastGap }) => lastGap >= 0)
  if (traces.length === 0) return []
  const untouched = await findUntouched(cluster, topic, traces, signal)
  // Where the size proves nothing, the records are counted again.
  const doubtful = new Map(traces.filter(({ partition }) => !untouched.has(partition)).map((t) => [t.partition, t]))
  const counts = new Map<number, number>()
  const ranges = [...doubtful].map(([partition, trace]) => ({
    partition,
    start: { offset: trace.logStart },
    end: trace.offset,
  }))
  for await (const fetched of scanRanges(cluster, topic, ranges, { startOver: hasExpired, signal })) {
    const { partition, offset: end } = doubtful.get(fetched.partition) as CleanerTrace
    fetched.forEachBatch((view, at) => {
      if (nextOffset(view, at) <= end) counts.set(partition, (counts.get(partition) ?? 0) + recordCount(view, at))
    })
  }
  return [...doubtful.values()].filter((t) => (counts.get(t.partition) ?? 0) !== t.records).map((t) => t.partition)
}

async function findReaches(cluster: Cluster, { topic, traces }: PastState, signal: AbortSignal): Promise<void> {
  if ([...traces.values()].every(({ lastGap }) => lastGap < 0)) return
  const [told, config] = await Promise.all([askReach(cluster, topic, signal), visibleConfigs(cluster, topic, signal)])
  const kept = keptBySettings(parseDescribedConfig(config), cluster.clock.now())
  // The broker tells of its cleaner, but not of the tombstones that retention took.
  for (const trace of traces.values())
    trace.reach = (trace.logStart === 0 && told.get(trace.partition)) || trace.inferReach(kept)
}

function restless(topic: string, partitions: number[]): KeyfoldError {
  return new KeyfoldError('LOG_KEEPS_CHANGING', {
    message: `Partition ${partitions[0]} of "${topic}" was cleaned during each of ${MAX_READS} reads.`,
    remedy: 'Raise min.compaction.lag.ms or min.cleanable.dirty.ratio for a while, and run it again.',
    details: { topic, partitions },
  })
}
