// What other cleaner settings would cost, in the steady state, at the topic's own write rate.

import type { TopicConfig } from '../../protocol/topic-config.js'
import { sumOf } from '../keys/load.js'
import type { TopicScan } from '../scan/types.js'
import { DAY_MS, HOUR_MS } from '../words.js'
import { knowsCleaner } from './outlook.js'

export interface TuningRow {
  /** The setting that differs from the present ones. Null in the row for those. */
  setting: 'min.cleanable.dirty.ratio' | 'min.compaction.lag.ms' | 'max.compaction.lag.ms' | null
  value: number | null
  /** Just before a clean. */
  peakBytes: number
  /** At that size. */
  restoreMs: number
  /** Null if the cleaner never starts. Then `peakBytes` is the size after a year. */
  cleanEveryMs: number | null
  /** Read and written. */
  cleanerBytesPerDay: number
}

/** Always an estimate. It assumes that the keys stay the same and the writes go on as they have. */
export interface Tuning {
  writeBytesPerDay: number
  rows: TuningRow[]
}

/** A topic that was filled a moment ago has no rate yet. Its writes count as those of this long. */
const MIN_SPAN_MS = HOUR_MS

const ALTERNATIVES = [
  ['min.cleanable.dirty.ratio', 'minDirtyRatio', [0.1, 0.25, 0.5, 0.75]],
  ['max.compaction.lag.ms', 'maxLagMs', [HOUR_MS, DAY_MS, 7 * DAY_MS]],
  ['min.compaction.lag.ms', 'minLagMs', [0, HOUR_MS, DAY_MS]],
] as const

export interface Workload {
  liveBytes: number
  writeBytesPerMs: number
  partitions: number
}

/** Undefined for a topic that is not compacted, has no records, or whose settings are hidden. */
export function tuningOf(scan: TopicScan): Tuning | undefined {
  const { config, partitions, atMs, bytes, records } = scan
  if (!config.compact || records === 0 || !knowsCleaner(config)) return undefined
  // Offsets count the writes that compaction has removed too.
  const rates = partitions.map(({ first, map }) =>
    first ? (map.edges[map.edges.length - 1] - first.offset) / Math.max(MIN_SPAN_MS, atMs - first.timestamp) : 0,
  )
  const writeBytesPerMs = (sumOf(rates) * bytes) / records
  const workload = { liveBytes: bytes - scan.freeableBytes, writeBytesPerMs, partitions: partitions.length }
  const row = (setting: TuningRow['setting'], value: number | null, tried: TopicConfig): TuningRow => {
    const cost = steadyState(workload, tried)
    return { setting, value, ...cost, restoreMs: Math.round(restoreMsAt(cost.peakBytes, scan)) }
  }
  const others = ALTERNATIVES.flatMap(([setting, name, values]) =>
    values.flatMap((value) => {
      const tried = { ...config, [name]: value }
      return value !== config[name] && tried.minLagMs <= tried.maxLagMs ? [row(setting, value, tried)] : []
    }),
  )
  return { writeBytesPerDay: Math.round(writeBytesPerMs * DAY_MS), rows: [row(null, null, config), ...others] }
}

/** Reading a small topic is mostly round trips, which don't grow with it. */
const SLOWEST_BYTES_PER_MS = 50_000

function restoreMsAt(size: number, { bytes, readMs }: TopicScan): number {
  const msPerByte = Math.min(readMs / bytes, bytes < 64 * 2 ** 20 ? 1 / SLOWEST_BYTES_PER_MS : Number.POSITIVE_INFINITY)
  return readMs + (size - bytes) * msPerByte
}

/** The cleaner takes whole segments, once their ratio is high enough or the oldest is too old. */
export function steadyState(
  { liveBytes, writeBytesPerMs: rate, partitions }: Workload,
  config: TopicConfig,
): Pick<TuningRow, 'peakBytes' | 'cleanEveryMs' | 'cleanerBytesPerDay'> {
  const { minDirtyRatio: ratio, minLagMs, maxLagMs } = config
  const segmentBytes = Math.min(config.segmentBytes * partitions, rate * Math.min(config.segmentMs, maxLagMs))
  const byRatio =
    ratio >= 1 ? Number.POSITIVE_INFINITY : Math.floor((liveBytes * ratio) / (1 - ratio) / segmentBytes) + 1
  const byAge =
    maxLagMs > Number.MAX_SAFE_INTEGER ? Number.POSITIVE_INFINITY : (rate * (maxLagMs - minLagMs)) / segmentBytes
  const dirtyBytes = Math.max(1, Math.min(byRatio, byAge)) * segmentBytes
  if (!Number.isFinite(dirtyBytes)) {
    return { peakBytes: Math.round(liveBytes + rate * 365 * DAY_MS), cleanEveryMs: null, cleanerBytesPerDay: 0 }
  }
  const cleanEveryMs = dirtyBytes / rate
  // A clean reads the dirty part for its keys, then reads both parts and writes what lives.
  const bytesPerClean = 2 * dirtyBytes + 2 * liveBytes
  return {
    peakBytes: Math.round(liveBytes + dirtyBytes + rate * minLagMs),
    cleanEveryMs: Math.round(cleanEveryMs),
    cleanerBytesPerDay: Math.round((bytesPerClean * DAY_MS) / cleanEveryMs),
  }
}
