// The list of topics, the worst first. Each request looks at the rows that it shows, and at a page of the others.
import { LRUCache } from 'lru-cache'
import { isKeyfoldError, problemOf } from '../../base/errors.js'
import type { TopicSummary } from '../../client/topics.js'
import { counted } from '../../inspect/words.js'
import { KEPT_SUMMARIES, LIST_RESCAN_MS, LIST_WAITING_READS, TOPICS_PER_PAGE } from '../limits.js'
import type { HealthLevel, ReadStatus, ScanView, TopicList, TopicRow } from '../views.js'
import type { Shared } from './context.js'
import { type Look, lookAt } from './look.js'
import type { Scans } from './scans.js'

/** The last two are alike, so that rows stay in place while their scans end. */
const RANKS: Record<HealthLevel, number> = { error: 0, warning: 1, unknown: 2, ok: 2 }

interface Seen {
  row: TopicRow
  at: number
  /** Its scan is about to start or end. */
  isPending: boolean
}

/** Gives the function that answers a request for the list. */
export function topicLister(
  { kf, turns }: Shared,
  scans: Scans,
): (query: Record<string, string>) => Promise<TopicList> {
  const seen = new LRUCache<string, Seen>({ max: KEPT_SUMMARIES + TOPICS_PER_PAGE })

  async function list({ filter = '', health, page }: Record<string, string>): Promise<TopicList> {
    const all = await kf.topics.list()
    const named = all.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()))
    const surveyed = named.slice(0, KEPT_SUMMARIES - TOPICS_PER_PAGE)
    const startedAt = performance.now()
    const seenAt = ({ name }: TopicSummary): number => seen.get(name)?.at ?? Number.NEGATIVE_INFINITY
    const isPending = ({ name }: TopicSummary): boolean => seen.get(name)?.isPending ?? true
    const rowOf = ({ name, partitions }: TopicSummary): TopicRow =>
      seen.get(name)?.row ?? { name, partitions, health: { level: 'unknown', text: 'not looked at' } }
    const matching = (): TopicRow[] =>
      named
        .map(rowOf)
        .filter((row) => !health || row.health.level === health)
        .sort((a, b) => RANKS[a.health.level] - RANKS[b.health.level])
    const from = (Number(page) || 0) * TOPICS_PER_PAGE
    const pageOf = (rows: TopicRow[]): TopicRow[] => rows.slice(from, from + TOPICS_PER_PAGE)
    const lookAtAll = (topics: TopicSummary[]) => Promise.all(topics.map(survey))

    const due = surveyed.filter((topic) => isPending(topic) || startedAt - seenAt(topic) > LIST_RESCAN_MS)
    await lookAtAll(due.sort((a, b) => seenAt(a) - seenAt(b) || 0).slice(0, TOPICS_PER_PAGE))
    const shown = new Set(pageOf(matching()).map(({ name }) => name))
    await lookAtAll(named.filter((topic) => shown.has(topic.name) && seenAt(topic) < startedAt))

    const counts = { error: 0, warning: 0, unknown: 0, ok: 0 }
    for (const topic of named) counts[rowOf(topic).health.level]++
    const rows = matching()
    return {
      ...{ total: all.length, matching: rows.length, counts, isSurveying: surveyed.some(isPending) },
      pageSize: TOPICS_PER_PAGE,
      rows: pageOf(rows),
    }
  }

  async function survey({ name, partitions }: TopicSummary): Promise<void> {
    const note = (row: Omit<TopicRow, 'name' | 'partitions'>, isPending: boolean): void =>
      void seen.set(name, { row: { name, partitions, ...row }, isPending, at: performance.now() })
    try {
      const look = await lookAt(kf.cluster, name)
      const hasRoom = turns.waiting < LIST_WAITING_READS
      const reading = scans.of(look, hasRoom)
      const { state, isStale, resultAtMs = 0 } = reading.status(look)
      if (hasRoom && (state === 'failed' || (isStale && Date.now() - resultAtMs > LIST_RESCAN_MS)))
        reading.refresh(look)
      const { result } = reading
      const scan = reading.status(look)
      const summary = result && {
        liveKeys: result.liveKeys,
        freeableShare: result.freeableShare,
        isEstimate: result.isEstimate,
      }
      const policy = look.topic.config['cleanup.policy']
      const isPending = ['waiting', 'running'].includes(scan.state) || (scan.state === 'idle' && look.isSmall)
      note({ policy, sizeBytes: look.sizeBytes, scan, summary, health: healthOf(look, scan, result) }, isPending)
    } catch (error) {
      if (!isKeyfoldError(error)) throw error
      note({ health: { level: 'unknown', text: problemOf(error) } }, false)
    }
  }
  return list
}

function healthOf({ outlook }: Look, status: ReadStatus, scan: ScanView | undefined): TopicRow['health'] {
  const logs = outlook?.partitions ?? []
  if (logs.some(({ waitingFor }) => waitingFor === 'uncleanable')) return { level: 'error', text: 'cleaning failed' }
  for (const level of ['error', 'warning'] as const) {
    const count = scan?.findings.filter(({ severity }) => severity === level).length
    if (count) return { level, text: counted(count, level) }
  }
  if (logs.some(({ overdue }) => overdue)) return { level: 'warning', text: 'cleaning overdue' }
  if (status.state === 'failed') return { level: 'unknown', text: 'scan failed' }
  if (status.isStale) return { level: 'unknown', text: 'out of date' }
  return scan ? { level: 'ok', text: 'healthy' } : { level: 'unknown', text: 'not scanned' }
}
