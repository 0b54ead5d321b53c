import { LiveMetrics } from '../base/metrics.js'
import type { ProjectionStatus } from './types.js'

export const projectionMetrics = new LiveMetrics<ProjectionStatus>(
  ['source', 'destination'],
  [
    {
      name: 'keyfold_projection_lag',
      help: "Source offsets of this instance's partitions that are not committed yet.",
      type: 'gauge',
      read: ({ lag, partitions }) => (partitions.length > 0 ? lag : undefined),
    },
    {
      name: 'keyfold_projection_delay_seconds',
      help: "From the oldest source record of the last transaction to that transaction's end.",
      type: 'gauge',
      read: ({ delayMs }) => (delayMs === undefined ? undefined : delayMs / 1000),
    },
    {
      name: 'keyfold_projection_active',
      help: '1 while this instance is projecting some partitions.',
      type: 'gauge',
      read: ({ partitions }) => Number(partitions.length > 0),
    },
    {
      name: 'keyfold_projection_keys',
      help: "Live keys in this instance's part of the destination.",
      type: 'gauge',
      read: ({ keys }) => keys,
    },
    {
      name: 'keyfold_projection_records_total',
      help: 'Source records committed.',
      type: 'counter',
      read: ({ records }) => records,
    },
    {
      name: 'keyfold_projection_writes_total',
      help: 'Destination records committed.',
      type: 'counter',
      read: ({ writes }) => writes,
    },
    {
      name: 'keyfold_projection_dead_letters_total',
      help: 'Source records set aside in the dead-letter topic.',
      type: 'counter',
      read: ({ deadLetters }) => deadLetters,
    },
  ],
)
