import { LRUCache } from 'lru-cache'
import { TREND_INTERVAL_MS, TREND_POINTS, TREND_TOPICS } from './limits.js'
import type { TrendPoint } from './views.js'

interface PartitionSample {
  sizeBytes: number
  dirtyRatio: number
}

/** Each topic's size and dirty ratio since the process began to sample it, ever coarser so that its memory is fixed. */
export class Trends {
  readonly #topics = new LRUCache<string, { id: string; intervalMs: number; points: TrendPoint[] }>({
    max: TREND_TOPICS,
  })

  record({ name, id }: { name: string; id: string }, atMs: number, partitions: readonly PartitionSample[]): void {
    const known = this.#topics.get(name)
    const trend = known?.id === id ? known : { id, intervalMs: TREND_INTERVAL_MS, points: [] }
    this.#topics.set(name, trend)
    const { points } = trend
    // The last point is always the newest sample, and stays once it is an interval past the one before it.
    if (points.length > 1 && points[points.length - 1].atMs - points[points.length - 2].atMs < trend.intervalMs) {
      points.pop()
    }
    points.push({
      atMs,
      sizeBytes: partitions.reduce((all, one) => all + one.sizeBytes, 0),
      dirtyRatio: partitions.reduce((most, one) => Math.max(most, one.dirtyRatio), 0),
    })
    if (points.length <= TREND_POINTS) return
    trend.points = points.filter((_, index) => index % 2 === 0)
    trend.intervalMs *= 2
  }

  of(topic: string): TrendPoint[] {
    return this.#topics.get(topic)?.points ?? []
  }
}
