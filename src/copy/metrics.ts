import { LiveMetrics, metric } from '../base/metrics.js'
import type { CopyProgress, RepartitionProgress } from './types.js'

/** Read from the last progress that was reported, if there has been any. */
export function metricsOf(
  command: 'copy' | 'repartition',
): LiveMetrics<CopyProgress | RepartitionProgress | undefined> {
  return new LiveMetrics(
    ['source', 'destination'],
    [
      metric(
        `${command}_following`,
        '1 while the copy has caught up and is following.',
        (progress) => progress?.phase === 'following',
      ),
      metric(
        `${command}_remaining`,
        'What is left of the present phase: while copying or following, source offsets.',
        (progress) => progress && Math.max(0, progress.total - progress.done),
      ),
    ],
  )
}
