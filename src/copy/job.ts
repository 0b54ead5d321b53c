import type { Cluster, TopicMetadata } from '../client/cluster.js'
import type { TopicConfig } from '../protocol/topic-config.js'
import type { SettingsPlan } from './prepare/settings.js'
import type { Placer } from './transfer/placement.js'
import type { CommonCopyOptions, RepartitionProgress, Tally } from './types.js'

/** What the steps of one run share. */
export interface CopyJob {
  /** The source's cluster, and the destination's. They may be one. */
  from: Cluster
  to: Cluster
  source: TopicMetadata
  /** As it was at the start. It grows with the source, if records keep their partitions. */
  destination: TopicMetadata
  /** The source's. If that is a backup, what it remembers. */
  config: TopicConfig
  settings: SettingsPlan
  options: CommonCopyOptions
  /** Is added to at each commit. */
  tally: Tally
  /** Lets no batch pass unopened. */
  opensBatches?: boolean
  /** A key's partition in the destination. Without it, each record keeps its partition. */
  place?: Placer
  /** The destination is a backup: it is never cleaned. */
  keepsHistory?: boolean
  /** Records with later timestamps are left out. */
  asOfMs?: number
  /** The remedy when the copy can't go on. */
  startOver: string
  signal: AbortSignal
  report(progress: RepartitionProgress): void
}

export function emptyTally(): Tally {
  return { copied: 0, rewritten: 0, skippedUnkeyed: 0, expiredOffsets: 0, mended: 0 }
}
