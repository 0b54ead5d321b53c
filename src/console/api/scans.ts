// Each topic's last scan, as the page shows it. Only the latest few keep their sample of keys, for what-ifs.
import { LRUCache } from 'lru-cache'
import type { Pace } from '../../base/async.js'
import { sleep } from '../../base/async.js'
import { KeyfoldError } from '../../base/errors.js'
import type { SeenLog } from '../../inspect/cleaner/kafka-cleaner.js'
import { diagnose } from '../../inspect/doctor/doctor.js'
import { type Labeller, labellerFor } from '../../inspect/keys/key-label.js'
import { compactedSkew } from '../../inspect/keys/load.js'
import { keysReport, type WhatIf } from '../../inspect/keys/report.js'
import { type ScanMemory, scanTopic } from '../../inspect/scan/scan.js'
import type { TopicScan } from '../../inspect/scan/types.js'
import {
  DETAIL_CHARACTERS,
  KEPT_SCAN_MEMORIES,
  KEPT_SCANS,
  KEPT_SUMMARIES,
  MAP_CELLS,
  MAP_COLUMNS,
  SHARED_TURN_MS,
  SHOWN_HOT_KEYS,
} from '../limits.js'
import type { LoadView, ScanView } from '../views.js'
import type { Shared } from './context.js'
import type { Look } from './look.js'
import { type ReadWork, type TopicRead, TopicReads } from './reading.js'

/** Works and sleeps in turns. */
class HalfPace implements Pace {
  #turnEndsAt = 0

  get due(): boolean {
    return performance.now() >= this.#turnEndsAt
  }

  async rest(): Promise<void> {
    await sleep(SHARED_TURN_MS)
    this.#turnEndsAt = performance.now() + SHARED_TURN_MS
  }
}

interface WholeScan {
  scan: TopicScan
  label: Labeller
}

export class Scans {
  readonly #shared: Shared
  readonly #readings: TopicReads<ScanView>
  /** Small topics have theirs apart, or browsing them would drop a scan that took minutes. */
  readonly #small = new LRUCache<string, WholeScan>({ max: KEPT_SCANS })
  readonly #large = new LRUCache<string, WholeScan>({ max: KEPT_SCANS })
  readonly #memories = new LRUCache<string, ScanMemory>({ max: KEPT_SCAN_MEMORIES })

  constructor(shared: Shared) {
    this.#shared = shared
    this.#readings = new TopicReads(shared.turns, KEPT_SUMMARIES)
  }

  /** A small topic's first scan starts by itself. */
  of(look: Look, mayStart = true): TopicRead<ScanView> {
    return this.#readings.of(look, '', look.isSmall && mayStart, this.#read)
  }

  #wholeOf({ identity }: Look): WholeScan | undefined {
    return this.#small.get(identity) ?? this.#large.get(identity)
  }

  /** Undefined unless the log is still as it was scanned. */
  currentLogs(look: Look): SeenLog[] | undefined {
    return this.of(look).status(look).isStale ? undefined : this.#wholeOf(look)?.scan.logs
  }

  /** Empty while a small topic is scanned again for it. */
  whatIf(look: Look, partitions: number): LoadView {
    const whole = this.#wholeOf(look)
    if (!whole && !look.isSmall) {
      throw new KeyfoldError('NOT_READY', { message: 'A what-if needs a recent scan.', remedy: 'Scan the topic.' })
    }
    if (!whole) {
      this.of(look).start(look)
      return { shares: [], sentence: '' }
    }
    const { scan, label } = whole
    const { partitioner } = this.#shared
    const { records, sentence } = keysReport(scan, { partitions, partitioner, label }).whatIf as WhatIf
    // What compaction has left would be drawn as an even load.
    const shares = compactedSkew(scan.partitions) ? [] : records.map((count) => count / Math.max(1, scan.records))
    return { shares, sentence }
  }

  readonly #read: ReadWork<ScanView> = async ({ signal, onProgress }, { look, mayGoOn }) => {
    const { identity, isSmall } = look
    const { name, partitions } = look.topic
    const { kf, formatsOf, keyIds, commandOptions, isBesideBroker } = this.#shared
    const buckets = Math.max(1, Math.min(MAP_COLUMNS, Math.floor(MAP_CELLS / partitions.length)))
    const memory = (mayGoOn && this.#memories.get(identity)) || {}
    if (!isSmall) this.#memories.set(identity, memory)
    const formats = await formatsOf(name)
    const { keyFormat } = formats
    const run = { signal, pace: isBesideBroker && !isSmall ? new HalfPace() : undefined }
    const scan = await scanTopic(kf.cluster, name, { ...run, onProgress, buckets, memory, keyFormat: keyFormat.name })
    // One console shows topics of all kinds, so JSON is only a guess, as it is for the doctor by default.
    const valueFormat = formats.valueFormat.name === 'json' ? undefined : formats.valueFormat
    const { findings, notes } = await diagnose(kf.cluster, scan, { ...run, keyFormat, valueFormat, commandOptions })
    const label = await labellerFor(scan, keyFormat)
    const load = keysReport(scan, { label, top: SHOWN_HOT_KEYS })
    const [kept, other] = isSmall ? [this.#small, this.#large] : [this.#large, this.#small]
    other.delete(identity)
    kept.set(identity, { scan: { ...scan, evidence: undefined }, label })
    const hotKeys = load.topKeys.map(async ({ partition, records, share }, index) => ({
      key: await keyIds.show(scan.hotKeys[index].key, keyFormat),
      ...{ partition, records, share },
    }))
    const { records, liveKeys, replaced, tombstones, isEstimate } = scan
    return {
      ...{ records, liveKeys, replaced, tombstones, isEstimate, notes },
      freeableShare: scan.config.compact ? scan.freeableBytes / Math.max(1, scan.bytes) : undefined,
      maps: scan.partitions.map(({ map }) => map),
      load: {
        shares: load.partitions.map(({ writes, share }) => (load.cause === 'compacted' ? writes / scan.writes : share)),
        sentence: load.sentence,
      },
      hotKeys: await Promise.all(hotKeys),
      findings: findings.map(({ evidence, remedy, command, ...finding }) => ({
        ...finding,
        remedy: command ? remedy.slice(0, -command.length).trimEnd() : remedy,
        command,
        evidence: JSON.stringify(evidence, null, 2).slice(0, DETAIL_CHARACTERS),
      })),
    }
  }
}
