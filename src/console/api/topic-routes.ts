// The list of topics, and one topic's log, scan and readers.

import { Hono } from 'hono'
import { LRUCache } from 'lru-cache'
import { isKeyfoldError, KeyfoldError, problemOf } from '../../base/errors.js'
import type { TopicSummary } from '../../client/topics.js'
import { type CleanerOutlook, cleanerOutlook } from '../../inspect/cleaner-outlook.js'
import { readerLags } from '../../inspect/readers.js'
import { counted } from '../../inspect/words.js'
import { ESTIMATE_MAX_AGE_MS, KEPT_ESTIMATES, LIST_RESCAN_MS, MAP_SEGMENTS, TOPICS_PER_PAGE } from '../limits.js'
import type { LogView, ReaderView, ScanView, TopicHead, TopicList, TopicRow } from '../views.js'
import type { Shared } from './context.js'
import { type Look, lookAt } from './look.js'
import { Scans } from './scans.js'

export function topicRoutes(shared: Shared): Hono {
  const { kf, trends } = shared
  const { cluster } = kf
  const scans = new Scans(shared)
  const estimates = new LRUCache<string, Promise<CleanerOutlook>>({
    max: KEPT_ESTIMATES,
    ttl: ESTIMATE_MAX_AGE_MS,
    ttlResolution: 0,
  })

  function estimateOf(look: Look): Promise<CleanerOutlook> {
    const known = estimates.get(look.identity)
    if (known) return known
    const outlook = cleanerOutlook(cluster, look.topic.name)
    estimates.set(look.identity, outlook)
    return outlook
  }

  async function rowOf({ name, partitions }: TopicSummary): Promise<TopicRow> {
    try {
      const look = await lookAt(cluster, name)
      const reading = scans.of(look)
      const { isStale, resultAtMs = 0 } = reading.status(look)
      if (isStale && Date.now() - resultAtMs > LIST_RESCAN_MS) reading.refresh(look)
      const { result } = reading
      const summary = result && {
        liveKeys: result.liveKeys,
        freeableShare: result.freeableShare,
        isEstimate: result.isEstimate,
      }
      const { policy, sizeBytes } = headOf(look)
      return {
        name,
        partitions,
        policy,
        sizeBytes,
        scan: reading.status(look),
        summary,
        health: healthOf(look, result),
      }
    } catch (error) {
      if (!isKeyfoldError(error)) throw error
      return { name, partitions, health: { level: 'unknown', text: problemOf(error) } }
    }
  }

  return new Hono()
    .get('/', async (c) => {
      const { filter = '', page } = c.req.query()
      const all = await kf.topics.list()
      const matching = all.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()))
      const from = (Number(page) || 0) * TOPICS_PER_PAGE
      const rows = await Promise.all(matching.slice(from, from + TOPICS_PER_PAGE).map(rowOf))
      return c.json<TopicList>({ total: all.length, matching: matching.length, pageSize: TOPICS_PER_PAGE, rows })
    })
    .get('/:topic', async (c) => c.json(headOf(await lookAt(cluster, c.req.param('topic')))))
    .get('/:topic/log', async (c) => {
      const look = await lookAt(cluster, c.req.param('topic'))
      const logs = look.outlook ? undefined : scans.currentLogs(look)
      const outlook =
        look.outlook ?? (await (logs ? cleanerOutlook(cluster, look.topic.name, { logs }) : estimateOf(look)))
      trends?.record(look.topic, Date.now(), outlook.partitions)
      return c.json(logView(outlook))
    })
    .get('/:topic/scan', async (c) => {
      const look = await lookAt(cluster, c.req.param('topic'))
      const reading = scans.of(look)
      reading.refresh(look)
      return c.json(reading.status(look))
    })
    .post('/:topic/scan/:action{start|cancel}', async (c) => {
      const look = await lookAt(cluster, c.req.param('topic'))
      if (c.req.param('action') === 'start') scans.of(look).start(look)
      else scans.of(look).cancel()
      return c.json({})
    })
    .get('/:topic/scan/result', async (c) => {
      const { result } = scans.of(await lookAt(cluster, c.req.param('topic')))
      if (result) return c.json(result)
      throw new KeyfoldError('NOT_READY', { message: 'The topic has not been scanned.', remedy: 'Scan it first.' })
    })
    .get('/:topic/what-if', async (c) =>
      c.json(
        scans.whatIf(await lookAt(cluster, c.req.param('topic')), Number(c.req.query('partitions'))) ?? {
          shares: [],
          sentence: '',
        },
      ),
    )
    .get('/:topic/readers', async (c) => c.json<ReaderView[]>(await readerLags(cluster, c.req.param('topic'))))
}

function headOf({ topic: { name, partitions, config, overrides }, config: { compact }, sizeBytes }: Look): TopicHead {
  const policy = config['cleanup.policy']
  return { name, policy, isCompacted: compact, partitions: partitions.length, sizeBytes, config, overrides }
}

function healthOf({ outlook }: Look, scan: ScanView | undefined): TopicRow['health'] {
  const logs = outlook?.partitions ?? []
  if (logs.some(({ waitingFor }) => waitingFor === 'uncleanable')) return { level: 'error', text: 'cleaning failed' }
  for (const level of ['error', 'warning'] as const) {
    const count = scan?.findings.filter(({ severity }) => severity === level).length
    if (count) return { level, text: counted(count, level) }
  }
  if (logs.some(({ overdue }) => overdue)) return { level: 'warning', text: 'cleaning overdue' }
  return scan ? { level: 'ok', text: 'healthy' } : { level: 'unknown', text: 'not scanned' }
}

function logView({ isEstimate, partitions }: CleanerOutlook): LogView {
  return {
    isEstimate,
    partitions: partitions.map(({ segments, ...state }) => {
      const step = Math.ceil(segments.length / MAP_SEGMENTS)
      return { ...state, segmentOffsets: segments.filter((_, i) => i % step === 0).map(({ baseOffset }) => baseOffset) }
    }),
  }
}
