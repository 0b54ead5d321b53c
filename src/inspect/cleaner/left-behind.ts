// What a clean on demand had to leave, and every reason for it.
import type { Cluster } from '../../client/cluster.js'
import { readTopicConfig } from '../../client/configs.js'
import { isForEver } from '../../protocol/topic-config.js'
import { counted, duration, percent } from '../words.js'
import { finalDirtyRatio, minLagEndsMs } from './holds.js'
import { cleanerOutlook, type PartitionOutlook } from './outlook.js'

export interface LeftBehind {
  /** Whether records are left that the clean could not look at. That tombstones stay is no shortfall. */
  isHeldUp: boolean
  sentences: string[]
}

/** Call it after the clean. */
export async function leftBehind(cluster: Cluster, topic: string, signal?: AbortSignal): Promise<LeftBehind> {
  const config = await readTopicConfig(cluster, topic, signal)
  const { partitions, atMs } = await cleanerOutlook(cluster, topic, { signal })
  const waitingFor = (wait: string): PartitionOutlook[] => partitions.filter((log) => log.waitingFor === wait)
  // The active segment has only what was written since the clean.
  const uncleaned = ({ segments, firstDirtyOffset }: PartitionOutlook): PartitionOutlook['segments'] =>
    segments.slice(0, -1).filter((_, index) => segments[index + 1].baseOffset > firstDirtyOffset)
  const lagEndsMs = (log: PartitionOutlook): number[] =>
    uncleaned(log)
      .map((segment) => minLagEndsMs(segment, config))
      .filter((ms) => ms > atMs)
  const young = partitions.filter((log) => lagEndsMs(log).length > 0)
  const open = partitions.filter(({ stableOffset, segments }) => stableOffset < (segments.at(-1)?.baseOffset ?? 0))
  const held = [...new Set([...young, ...open])]
  const failed = waitingFor('uncleanable')
  const tombstones = waitingFor('tombstone-retention')
  const untilOf = ({ waitingUntilMs }: PartitionOutlook): number => waitingUntilMs ?? Number.NaN
  const youngUntilMs = young.map((log) => (log.waitingFor === 'min-lag' ? untilOf(log) : lagEndsMs(log)[0]))
  const deadline = isForEver(config.maxLagMs) ? '' : `, or for ${duration(config.maxLagMs)} (max.compaction.lag.ms)`
  const reasons: [PartitionOutlook[], string][] = [
    [young, `records younger than min.compaction.lag.ms stay${firstMayGo(youngUntilMs)}`],
    [open, 'a transaction is open, and its segment and all after it stay until it ends'],
    [
      held.filter((log) => finalDirtyRatio(log) <= config.minDirtyRatio),
      `unless you compact again, they then wait for a dirty ratio above ${percent(config.minDirtyRatio)} (min.cleanable.dirty.ratio)${deadline}`,
    ],
    [failed, "the cleaner has failed; see the broker's log"],
    [tombstones, `tombstones stay for delete.retention.ms${firstMayGo(tombstones.map(untilOf))}`],
    // A broker tells of tombstones only when it waits for nothing else.
    [held, 'any tombstones also stay for delete.retention.ms after a clean has passed them'],
  ]
  return {
    isHeldUp: held.length + failed.length > 0,
    sentences: reasons.flatMap(([{ length }, text]) =>
      length > 0 ? `In ${counted(length, 'partition')}, ${text}.` : [],
    ),
  }
}

function firstMayGo(timesMs: number[]): string {
  const first = new Date(Math.min(...timesMs))
  return Number.isNaN(first.getTime()) ? '' : `; the first may go at ${first.toISOString()}`
}
