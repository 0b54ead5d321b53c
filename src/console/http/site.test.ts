import { request } from 'node:http'
import { text } from 'node:stream/consumers'
import { Registry } from 'prom-client'
import { expect, onTestFinished, test } from 'vitest'
import { silentLogger } from '../../base/logger.js'
import { MAX_BODY_BYTES } from '../limits.js'
import { Trends } from '../trends.js'
import { listen } from './listen.js'

const TOKEN = 'a-token-of-enough-length'
const JSON_TYPE = { 'content-type': 'application/json' }

function siteOf(options = {}) {
  const asked = []
  const api = { ask: async (request) => asked.push(request) && { status: 200, body: '{}' }, close: async () => {} }
  const console = { api, trends: new Trends(), pageDir: new URL('../web/', import.meta.url) }
  const site = {
    token: undefined,
    logger: silentLogger,
    notReady: () => undefined,
    metrics: async () => new Registry(),
  }
  return { asked, site: { ...site, console, ...options } }
}

async function start(options = {}) {
  const { asked, site } = siteOf(options)
  const { url, close } = await listen({ host: '127.0.0.1', port: 0 }, site)
  onTestFinished(close)
  // Unlike fetch, this may set any header.
  const send = (path, headers = {}, body = undefined) =>
    new Promise((resolve, reject) => {
      const method = body === undefined ? 'GET' : 'POST'
      const answered = async (response) =>
        resolve({ status: response.statusCode, headers: response.headers, body: await text(response) })
      request(url + path, { method, headers, agent: false }, answered)
        .on('error', reject)
        .end(body)
    })
  return { url, asked, send, status: async (...args) => (await send(...args)).status }
}

test('without a token, only loopback names are answered, on any port', async () => {
  const { status, asked } = await start()
  for (const host of ['rebound.test', '127.0.0.1.rebound.test', 'localhost.rebound.test:9093']) {
    for (const path of ['/', '/metrics', '/api/topics']) expect(await status(path, { host }), host + path).toBe(403)
  }
  expect(asked).toEqual([])
  for (const host of ['localhost:1234', '127.0.0.1', '[::1]:9093'])
    expect(await status('/api/topics', { host })).toBe(200)
})

test.each([undefined, TOKEN])("another origin's requests never reach the API (token: %s)", async (token) => {
  const { url, status, asked } = await start({ token })
  const own = { authorization: `Bearer ${TOKEN}`, ...JSON_TYPE }
  const foreign = [
    ...['http://other.test', 'null', 'http://127.0.0.1:1', `${url}.other.test`].map((origin) => ({ origin })),
    ...['cross-site', 'same-site'].map((site) => ({ 'sec-fetch-site': site })),
  ]
  for (const headers of foreign) {
    expect(await status('/api/x', { ...own, ...headers })).toBe(403)
    expect(await status('/api/x', { ...own, ...headers }, '{}')).toBe(403)
  }
  expect(await status('/api/x', { ...own, 'content-type': 'text/plain; application/json' }, '{}')).toBe(403)
  expect(asked).toEqual([])
  expect(await status('/api/x?a=1', { ...own, origin: url, 'sec-fetch-site': 'same-origin' }, '{}')).toBe(200)
  expect(asked).toEqual([{ method: 'POST', path: '/api/x?a=1', body: '{}' }])
})

test('a token guards the API and the metrics, and leaves the probes and the sign-in page open', async () => {
  const { status, send } = await start({ token: TOKEN, notReady: () => 'stopping' })
  for (const path of ['/api/topics', '/api/topics/t/trend', '/metrics']) {
    for (const authorization of ['', 'Bearer ', `Bearer ${TOKEN}x`, `Bearer ${TOKEN.slice(0, -1)}`, TOKEN]) {
      expect(await status(path, { authorization })).toBe(401)
    }
    expect(await status(path, { authorization: `Bearer ${TOKEN}`, host: 'keyfold.test' })).toBe(200)
  }
  expect([await status('/healthz'), await status('/')]).toEqual([200, 200])
  expect(await send('/readyz')).toMatchObject({ status: 503, body: 'stopping\n' })
})

test('the page may load only its own files, and may not be framed', async () => {
  const { headers } = await (await start()).send('/')
  expect(headers['content-security-policy']).toMatch(/default-src 'none'; script-src 'self';.*frame-ancestors 'none'/)
  expect(headers['content-security-policy']).not.toContain('unsafe')
  expect(headers).toMatchObject({ 'x-content-type-options': 'nosniff', 'cache-control': 'no-store' })
})

test('a body past the limit is refused by its length', async () => {
  const { status, asked } = await start()
  expect(await status('/api/x', { ...JSON_TYPE, 'content-length': MAX_BODY_BYTES + 1 }, '{}')).toBe(413)
  expect(asked).toEqual([])
})

test('a body that comes in chunks is passed on', async () => {
  const { status, asked } = await start()
  expect(await status('/api/x', { ...JSON_TYPE, 'transfer-encoding': 'chunked' }, '{}')).toBe(200)
  expect(asked).toEqual([{ method: 'POST', path: '/api/x', body: '{}' }])
})

test('no other address is bound without a token, and only a port that was not chosen gives way', async () => {
  const { site } = siteOf()
  for (const host of ['0.0.0.0', '::']) await expect(listen({ host, port: 0 }, site)).rejects.toThrow('needs a token')
  await expect(listen({ host: '', port: 0 }, { ...site, token: TOKEN })).rejects.toThrow('is empty')
  const { url } = await start()
  const taken = { host: '127.0.0.1', port: Number(new URL(url).port) }
  await expect(listen(taken, site)).rejects.toMatchObject({ code: 'ADDRESS_IN_USE' })
  const other = await listen({ ...taken, orAnyPort: true }, site)
  await other.close()
  expect(other.url).not.toBe(url)
})
