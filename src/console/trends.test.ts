import { expect, test } from 'vitest'
import { TREND_INTERVAL_MS, TREND_POINTS } from './limits.js'
import { Trends } from './trends.js'

test('a trend covers the whole run in a fixed number of points, and ends with the newest sample', () => {
  const trends = new Trends()
  const samples = 20 * TREND_POINTS
  for (let i = 0; i <= samples; i++) {
    const partitions = [
      { sizeBytes: i, dirtyRatio: 0.25 },
      { sizeBytes: 1, dirtyRatio: 0.5 },
    ]
    trends.record({ name: 't', id: 'a' }, i * TREND_INTERVAL_MS, partitions)
    expect(trends.of('t').at(-1)).toEqual({ atMs: i * TREND_INTERVAL_MS, sizeBytes: i + 1, dirtyRatio: 0.5 })
  }
  const points = trends.of('t')
  expect(points[0].atMs).toBe(0)
  expect(points.length).toBeGreaterThanOrEqual(TREND_POINTS / 2)
  expect(points.length).toBeLessThanOrEqual(TREND_POINTS)

  trends.record({ name: 't', id: 'created again' }, 0, [])
  expect(trends.of('t')).toHaveLength(1)
})
