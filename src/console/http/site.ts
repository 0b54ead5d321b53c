// What the HTTP port serves: probes, metrics and, for the console, its page and API.
import { readFile } from 'node:fs/promises'
import type { RequestListener } from 'node:http'
import { getRequestListener } from '@hono/node-server'
import { Hono } from 'hono'
import { bodyLimit } from 'hono/body-limit'
import { KeyfoldError } from '../../base/errors.js'
import type { Logger } from '../../base/logger.js'
import type { MetricsRegistry } from '../../base/metrics.js'
import { MAX_BODY_BYTES, MAX_REQUESTS_IN_FLIGHT } from '../limits.js'
import type { Trends } from '../trends.js'
import { loopbackHostOnly, pagePolicy, sameOriginOnly, tokenOnly } from './access.js'
import { answerFailure } from './failure.js'

/** Plain data, so that the API can be in another process. */
export interface ApiRequest {
  method: string
  /** With its query. */
  path: string
  body?: string
}

export interface ApiAnswer {
  status: number
  /** JSON. */
  body: string
}

export interface Api {
  ask(request: ApiRequest): Promise<ApiAnswer>
  close(): Promise<void>
}

export interface ConsoleParts {
  /** The folder of the built page. */
  pageDir: URL
  api: Api
  trends: Trends
}

export interface Site {
  /** Needed for all but the probes and the page's own files. */
  token: string | undefined
  logger: Logger
  /** Why the process should be given no work now. Undefined when it is ready. */
  notReady(): string | undefined | Promise<string | undefined>
  metrics(): Promise<MetricsRegistry>
  console?: ConsoleParts
}

const PAGE_FILES = [
  ['/', 'index.html', 'text/html'],
  ['/app.js', 'app.js', 'text/javascript'],
  ['/app.css', 'app.css', 'text/css'],
  ['/icon.svg', 'icon.svg', 'image/svg+xml'],
]

export function handlerOf(site: Site): RequestListener {
  const app = new Hono().onError(answerFailure)
  app.use(pagePolicy, async (c, next) => {
    await next()
    c.header('Cache-Control', 'no-store')
  })
  // Probes come under any name and without a token, so they name no topic and no address.
  app.get('/healthz', (c) => c.text('ok\n'))
  app.get('/readyz', async (c) => {
    const reason = await site.notReady()
    return reason ? c.text(`${reason}\n`, 503) : c.text('ok\n')
  })
  if (!site.token) app.use(loopbackHostOnly)
  if (site.console) addPage(app, site.console.pageDir)
  app.use(sameOriginOnly)
  if (site.token) app.use(tokenOnly(site.token))
  app.get('/metrics', async (c) => {
    const registry = await site.metrics()
    return c.body(await registry.metrics(), 200, { 'Content-Type': registry.contentType })
  })
  if (site.console) addApi(app, site.console)
  return getRequestListener(app.fetch)
}

function addPage(app: Hono, pageDir: URL): void {
  for (const [path, file, type] of PAGE_FILES) {
    const headers = { 'Content-Type': `${type}; charset=utf-8` }
    app.get(path, async (c) => c.body(await readFile(new URL(file, pageDir), 'utf8'), 200, headers))
  }
}

function addApi(app: Hono, { api, trends }: ConsoleParts): void {
  const onError = (): never => {
    throw new KeyfoldError('BODY_TOO_LARGE', {
      message: `The request has more than ${MAX_BODY_BYTES} bytes.`,
      remedy: 'Write so large a value with "keyfold load".',
    })
  }
  let inFlight = 0
  app.get('/api/topics/:topic/trend', (c) => c.json(trends.of(c.req.param('topic'))))
  app.on(['GET', 'POST'], '/api/*', bodyLimit({ maxSize: MAX_BODY_BYTES, onError }), async (c) => {
    if (inFlight >= MAX_REQUESTS_IN_FLIGHT) {
      throw new KeyfoldError('CONSOLE_BUSY', {
        message: `The console is working on ${inFlight} requests.`,
        remedy: 'Close some of its pages, or wait.',
      })
    }
    inFlight++
    try {
      const { method, url } = c.req
      const { pathname, search } = new URL(url)
      const sent = method === 'POST' ? await c.req.text() : undefined
      const { status, body } = await api.ask({ method, path: pathname + search, body: sent })
      return new Response(body, { status, headers: { 'Content-Type': 'application/json' } })
    } finally {
      inFlight--
    }
  })
}
