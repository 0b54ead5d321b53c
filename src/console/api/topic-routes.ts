// The list of topics, and one topic's log, scan and readers.

import type { Hono } from 'hono'
import { LRUCache } from 'lru-cache'
import { KeyfoldError } from '../../base/errors.js'
import { type CleanerOutlook, cleanerOutlook } from '../../inspect/cleaner/outlook.js'
import { readerLags } from '../../inspect/topic/readers.js'
import { defaultsOf } from '../../topics/defaults.js'
import { ESTIMATE_MAX_AGE_MS, KEPT_ESTIMATES, MAP_SEGMENTS } from '../limits.js'
import type { CleanerView, TopicHead } from '../views.js'
import type { Shared } from './context.js'
import { type Look, lookAt, openTransactionIn } from './look.js'
import { startAndCancel } from './reading.js'
import { Scans } from './scans.js'
import { topicLister } from './topic-list.js'

export function topicRoutes(shared: Shared): Hono {
  const { kf, trends } = shared
  const { cluster } = kf
  const scans = new Scans(shared)
  const list = topicLister(shared, scans)
  const estimates = new LRUCache<string, CleanerOutlook, Look>({
    max: KEPT_ESTIMATES,
    ttl: ESTIMATE_MAX_AGE_MS,
    ttlResolution: 0,
    ignoreFetchAbort: true,
    fetchMethod: (_identity, _expired, { context: look }) => cleanerOutlook(cluster, look.topic.name),
  })

  async function outlookOf(look: Look): Promise<CleanerOutlook> {
    if (look.outlook) return look.outlook
    const logs = scans.currentLogs(look)
    if (logs) return cleanerOutlook(cluster, look.topic.name, { logs })
    return estimates.forceFetch(look.identity, { context: look })
  }

  return startAndCancel(cluster, '/:topic/scan', (look) => scans.of(look))
    .get('/', async (c) => c.json(await list(c.req.query())))
    .get('/:topic', async (c) => c.json(headOf(await lookAt(cluster, c.req.param('topic')))))
    .get('/:topic/log', async (c) => {
      const look = await lookAt(cluster, c.req.param('topic'))
      const outlook = await outlookOf(look)
      trends?.record(look.topic, Date.now(), outlook.partitions)
      return c.json(logView(outlook))
    })
    .get('/:topic/scan', async (c) => {
      const look = await lookAt(cluster, c.req.param('topic'))
      const reading = scans.of(look)
      reading.refresh(look)
      return c.json(reading.status(look))
    })
    .get('/:topic/scan/result', async (c) => {
      const { result } = scans.of(await lookAt(cluster, c.req.param('topic')))
      if (result) return c.json(result)
      throw new KeyfoldError('NOT_READY', { message: 'The topic has not been scanned.', remedy: 'Scan it first.' })
    })
    .get('/:topic/what-if', async (c) => {
      const look = await lookAt(cluster, c.req.param('topic'))
      return c.json(scans.whatIf(look, Number(c.req.query('partitions'))))
    })
    .get('/:topic/defaults/:name', async (c) => {
      const { topic, name } = c.req.param()
      return c.json({ value: (await defaultsOf(cluster, topic, [name]))[name] })
    })
    .get('/:topic/readers', async (c) => c.json(await readerLags(cluster, c.req.param('topic'))))
}

function headOf(look: Look): TopicHead {
  const { id, name, partitions, config, overrides } = look.topic
  const open = openTransactionIn(look)
  return {
    ...{ id, name, config, overrides },
    policy: config['cleanup.policy'],
    isCompacted: look.config.compact,
    partitions: partitions.length,
    sizeBytes: look.sizeBytes,
    holdUp: open && `${open} A write waits until it ends.`,
  }
}

function logView({ isEstimate, partitions }: CleanerOutlook): CleanerView {
  return {
    isEstimate,
    partitions: partitions.map(({ segments, ...state }) => {
      const step = Math.ceil(segments.length / MAP_SEGMENTS)
      return { ...state, segmentOffsets: segments.filter((_, i) => i % step === 0).map(({ baseOffset }) => baseOffset) }
    }),
  }
}
