// What the API answers. The page is compiled against this file, so it imports nothing.

export interface Failure {
  code: string
  message: string
  remedy: string
}

export interface ClusterView {
  /** Such as "on the cluster at HOST:PORT". */
  where: string
  isKeyfold: boolean
  isWritable: boolean
  keyFormat: string
  valueFormat: string
}

/** Work that reads a whole topic. `idle` has not been asked for. */
export interface ReadStatus {
  state: 'idle' | 'waiting' | 'running' | 'done' | 'cancelled' | 'failed'
  progress: { done: number; total: number }
  failure?: Failure
  /** The log has changed since the result was read. */
  isStale: boolean
  /** When the result that is on offer was read. */
  resultAtMs?: number
}

/** A key or value for people. */
export interface Shown {
  /** For `binary`, in hexadecimal. */
  text: string
  /** `text` is UTF-8 that the chosen format can't read. */
  kind: 'formatted' | 'text' | 'binary'
  bytes: number
  isCut: boolean
}

export interface ShownKey extends Shown {
  /** Names the exact bytes in requests. */
  id: string
}

export type Severity = 'info' | 'warning' | 'error'

export interface ScanSummary {
  liveKeys: number
  freeableShare: number
  isEstimate: boolean
}

export interface TopicRow {
  name: string
  partitions: number
  policy?: string
  /** Missing if this user may not ask. */
  sizeBytes?: number
  scan?: ReadStatus
  summary?: ScanSummary
  health: { level: 'unknown' | 'ok' | 'warning' | 'error'; text: string }
}

export interface TopicList {
  /** Topics in the cluster, and those among them that match the filter. */
  total: number
  matching: number
  pageSize: number
  rows: TopicRow[]
}

export interface PartitionView {
  partition: number
  startOffset: number
  firstDirtyOffset: number
  firstUncleanableOffset: number
  endOffset: number
  segmentOffsets: number[]
  sizeBytes: number
  dirtyRatio: number
  overdue: boolean
  waitingFor: string | null
  sentence: string
}

export interface TopicHead {
  name: string
  policy: string
  isCompacted: boolean
  partitions: number
  sizeBytes?: number
  config: Record<string, string>
  overrides: Record<string, string>
}

export interface LogView {
  /** The cleaner's side is inferred, as it has to be on Apache Kafka. */
  isEstimate: boolean
  partitions: PartitionView[]
}

/** Column `i` runs from `edges[i]` to before `edges[i + 1]`. */
export interface MapColumns {
  edges: number[]
  live: number[]
  replaced: number[]
  tombstones: number[]
  nullKeys: number[]
  gaps: number[]
}

export interface FindingView {
  id: string
  severity: Severity
  message: string
  remedy: string
  command?: string
  /** As indented JSON. */
  evidence: string
}

export interface ScanView extends ScanSummary {
  records: number
  replaced: number
  tombstones: number
  /** By partition. */
  maps: MapColumns[]
  load: LoadView
  hotKeys: { key: ShownKey; partition: number; records: number; share: number }[]
  findings: FindingView[]
  /** What the doctor checked only in part. */
  notes: string[]
}

export interface LoadView {
  /** Each partition's share of the load. */
  shares: number[]
  sentence: string
}

export interface TrendPoint {
  atMs: number
  sizeBytes: number
  /** Of the dirtiest partition. */
  dirtyRatio: number
}

export interface RecordView {
  partition: number
  offset: number
  timestamp: number
  /** Null is a tombstone. */
  value: Shown | null
}

export interface StateRow extends RecordView {
  key: ShownKey
}

export interface TableView {
  status: ReadStatus
  /** What holds the table up, if something does. */
  holdUp?: string
  keys: number
  /** The newest first. */
  changes: StateRow[]
}

export interface StatePage {
  matching: number
  /** In the order of the keys' bytes. */
  rows: StateRow[]
  hasMore: boolean
}

export interface VersionView extends RecordView {
  role: 'wins' | 'replaced' | 'stranded'
  removableAtMs: number | null
  sentence: string
  headers: { name: string; value: Shown | null }[]
}

export interface KeyView {
  key: ShownKey
  status: ReadStatus
  history?: {
    partition: number
    state: 'live' | 'deleted' | 'absent'
    /** The one that wins first, and then the newest. */
    versions: VersionView[]
    omitted: number
  }
}

export interface ReaderView {
  groupId: string
  state: string
  lag: number
  oldestUnread: { partition: number; offset: number; ageMs: number } | null
}

/** What an action did, for people. */
export interface Outcome {
  message: string
}
