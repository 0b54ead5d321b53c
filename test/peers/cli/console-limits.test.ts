// Tries the console on both sides of its limits in docs/reference/limits.md, under a cap on memory and time.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { type AddressInfo, connect as connectSocket, type Socket } from 'node:net'
import { afterEach, expect, test } from 'vitest'
import { bytes, connect, type Keyfold, string } from '../../../src/index.js'
import { tempDir } from '../../support/paths.js'
import type { Child } from '../../support/process.js'
import { waitFor } from '../../support/wait.js'
import { capsOf, serveCapped } from './caps.js'

const MiB = 1024 * 1024
const KEY_ID = `k${Buffer.from('a').toString('base64url')}`
const upTo = (length: number) => Array.from({ length }, (_, i) => i)
const sockets: Socket[] = []
let data: ReturnType<typeof tempDir>
let server: Child
let url: URL
let kf: Keyfold

async function serve(how?: Parameters<typeof serveCapped>[1]) {
  data = tempDir('limits')
  server = await serveCapped(data.path, how)
  url = new URL((await server.waitForOutput(/^console at (\S+)\n/m))[1])
  kf = await connect({ brokers: (await server.waitForOutput(/^listening on (\S+)\n/m))[1] })
  await kf.topics.create('t', { policy: 'compact', config: { 'max.message.bytes': 2 * MiB } })
}

afterEach(async () => {
  for (const socket of sockets.splice(0)) socket.destroy()
  await kf.close()
  await server.stop()
  data.remove()
})

async function ask(path: string, body?: string) {
  const request = { method: body ? 'POST' : 'GET', body, headers: { 'Content-Type': 'application/json' } }
  return (await fetch(new URL(`/api/topics/${path}`, url), request)).json()
}

/** A connection that has sent this much, and waits. */
async function begin(text: string): Promise<Socket> {
  const socket = connectSocket(Number(url.port), url.hostname).setEncoding('utf8')
  sockets.push(socket.on('error', () => {}))
  await once(socket, 'connect')
  socket.write(text)
  return socket
}

/** What it is answered first, or nothing if it is closed. */
const answerOn = (socket: Socket) =>
  new Promise<string>((resolve) => socket.once('data', resolve).once('close', () => resolve('')))

const postHead = (bytes: number, more = '') =>
  `POST /api/topics/t/key-id HTTP/1.1\r\nHost: ${url.host}\r\nContent-Type: application/json\r\nContent-Length: ${bytes}\r\n${more}\r\n`

test('the connection after the 256th is closed, and the others go on', async () => {
  await serve()
  const head = `GET /healthz HTTP/1.1\r\nHost: ${url.host}\r\n`
  while (sockets.length < 256) await begin(head)
  expect(await answerOn(await begin(`${head}\r\n`))).toBe('')
  sockets[255].write('\r\n')
  expect(await answerOn(sockets[255])).toMatch(/^HTTP\/1.1 200/)
})

test('the request after the 64th is refused, until one has ended', async () => {
  await serve()
  const body = '{"key":"a"}'
  // The server says "100 Continue" as it takes a request up.
  const hold = async () => answerOn(await begin(postHead(body.length, 'Expect: 100-continue\r\n')))
  while (sockets.length < 63) await hold()
  expect(await ask('t/key-id', body)).toEqual({ id: KEY_ID })
  await hold()
  expect((await ask('t/key-id', body)).error.code).toBe('CONSOLE_BUSY')
  sockets[0].write(body)
  expect(await answerOn(sockets[0])).toMatch(/^HTTP\/1.1 200/)
  expect(await ask('t/key-id', body)).toEqual({ id: KEY_ID })
})

test('a body of 8 MiB is taken, and a longer one is refused before it is sent', async () => {
  await serve()
  expect(await ask('t/key-id', '{"key":"a"}'.padEnd(8 * MiB))).toEqual({ id: KEY_ID })
  expect(await answerOn(await begin(postHead(8 * MiB + 1)))).toMatch(/^HTTP\/1.1 413/)
})

/** Writes a version of the key for each size, and waits until the console shows them all. */
async function versionsOf(sizes: number[]) {
  const table = await kf.table('t', { value: string() })
  for (const [i, size] of sizes.entries()) await table.set('a', `{"n":${i},"text":"`.padEnd(size - 2, 'x').concat('"}'))
  return waitFor(async () => {
    const versions = (await ask(`t/keys/${KEY_ID}`)).history?.versions
    return versions?.length === sizes.length && versions.toSorted((a, b) => a.offset - b.offset)
  })
}

test.each([
  [MiB, true],
  [MiB + 1, false],
])('a value of %i bytes is offered for editing: %s', async (size, isOffered) => {
  await serve()
  await versionsOf([size])
  expect((await ask(`t/keys/${KEY_ID}/draft`)).text !== '').toBe(isOffered)
})

test('versions are compared up to 64 KiB', async () => {
  await serve()
  const versions = await versionsOf([65_536, 65_536, 65_537])
  expect(versions.map(({ changes }) => changes?.length)).toEqual([undefined, 1, undefined])
})

test.each([
  [1000, 100, 0],
  [1001, 100, 1],
  [33, 1e6, 0],
  [34, 1e6, 1],
])("of %i versions with %i bytes each, a key's page leaves out the oldest %i", async (count, size, omitted) => {
  await serve()
  await kf.topics.configure('t', { 'min.compaction.lag.ms': 3_600_000 })
  const producer = kf.producer({ value: string() })
  await Promise.all(upTo(count).map(() => producer.send({ topic: 't', key: 'a', value: 'x'.repeat(size) })))
  const history = await waitFor(async () => (await ask(`t/keys/${KEY_ID}`)).history)
  expect(history.omitted).toBe(omitted)
  expect(history.versions.map(({ offset }) => offset).reverse()).toEqual(upTo(count).slice(omitted))
})

test.each([50, 51])('of %i changed fields, 50 are shown', async (count) => {
  await serve()
  const table = await kf.table('t')
  for (const value of [1, 2]) await table.set('a', Object.fromEntries(upTo(count).map((i) => [`f${i}`, value])))
  const history = await waitFor(async () => (await ask(`t/keys/${KEY_ID}`)).history)
  expect(history.versions[0].changes).toHaveLength(50)
})

test('the read after the 100th is refused, until one is cancelled', async () => {
  await using registry = createServer()
  await once(registry.listen(0, '127.0.0.1'), 'listening')
  const address = `http://127.0.0.1:${(registry.address() as AddressInfo).port}`
  await serve({ options: ['--value-format', 'avro', '--schema-registry', address] })
  const topics = upTo(100).map((i) => `t${i}`)
  await Promise.all(topics.map((topic) => kf.topics.create(topic, { policy: 'compact', partitions: 1 })))
  await kf.topics.create('large', { policy: 'compact' })
  const producer = kf.producer({ value: string() })
  await Promise.all(upTo(34).map((i) => producer.send({ topic: 'large', key: `${i}`, value: 'x'.repeat(1e6) })))
  const stateOf = async (topic: string) => (await ask(`${topic}/scan`)).state
  // The first read waits for its value's schema, and holds up the rest.
  await kf.producer({ value: bytes() }).send({ topic: 't', key: 'a', value: Buffer.from([0, 0, 0, 0, 1, 2]) })
  const [[, response]] = await Promise.all([once(registry, 'request'), ask(`t/keys/${KEY_ID}`)])
  // A large topic takes its turn in a second line.
  expect(await stateOf('large')).toBe('idle')
  await ask('large/scan/start', '{}')
  await waitFor(async () => (await stateOf('large')) === 'done')

  for (const topic of topics.slice(0, 99)) expect(await stateOf(topic)).toBe('waiting')
  expect(await stateOf('t99')).toBe('idle')
  expect((await ask('t99/scan/start', '{}')).error.code).toBe('CONSOLE_BUSY')
  await ask('t0/scan/cancel', '{}')
  expect(await stateOf('t99')).toBe('waiting')

  response.setHeader('Connection', 'close').end(JSON.stringify({ schema: '"int"' }))
  for (const topic of topics.slice(1)) await waitFor(async () => (await stateOf(topic)) === 'done')
})

test('a fifth open table takes the place of the first', async () => {
  await serve()
  const topics = ['t0', 't1', 't2', 't3', 't4']
  for (const topic of topics) {
    await (await kf.table(topic, { create: true })).set('a', 1)
    await ask(`${topic}/table/start`, '{}')
    await waitFor(async () => (await ask(`${topic}/rows`)).matching === 1)
  }
  const answers = await Promise.all(topics.map((topic) => ask(`${topic}/rows`)))
  expect(answers.map(({ matching }) => matching)).toEqual([undefined, 1, 1, 1, 1])
})

test('a table of 1,000 MB is shown, and one of 1,100 MB is given up', async () => {
  await serve({ caps: capsOf(1792, 30) })
  const producer = kf.producer({ value: string(), compression: 'lz4' })
  const value = 'x'.repeat(1e6)
  const fill = async (from: number, to: number) => {
    for (let key = from; key < to; key++) await producer.send({ topic: 't', key: `${key}`, value })
  }
  await fill(0, 1000)
  await ask('t/table/start', '{}')
  await waitFor(async () => (await ask('t/table')).status.state !== 'running')
  expect(await ask('t/table')).toMatchObject({ status: { state: 'done' }, keys: 1000 })
  await fill(1000, 1100)
  const failure = await waitFor(async () => (await ask('t/table')).status.failure)
  expect(failure.code).toBe('CONSOLE_FULL')
  expect(await ask('t/key-id', '{"key":"a"}')).toEqual({ id: KEY_ID })
})
