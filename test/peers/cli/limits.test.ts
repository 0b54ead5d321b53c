// Goes past each limit of docs/reference/limits.md that input can reach, with the built command under a cap on memory and time.
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { DEFAULT_LIMITS } from '../../../src/broker/limits.js'
import { ApiVersions, ListTransactions } from '../../../src/protocol/messages/index.js'
import { builtCli } from '../../support/cli.js'
import { tempDir } from '../../support/paths.js'
import { run } from '../../support/process.js'
import { rawClient } from '../../support/raw-client.js'
import { waitFor } from '../../support/wait.js'
import { CAPS, launchCapped, serveCapped } from './caps.js'

const ENDLESS = `tr '\\0' x </dev/zero`
const repeat = (text: string, count: number) => `head -c ${count} /dev/zero | tr '\\0' '${text}'`
const dir = tempDir('limits')

/** A shell line in which `keyfold` is the capped command. */
async function shell(line: string, command = builtCli()) {
  const script = `keyfold() { (${CAPS} && exec "$NODE" "$CLI" "$@"); }; ${line}`
  const env = { NODE: process.execPath, CLI: await command, KEYFOLD_BROKERS: undefined }
  return run('sh', ['-c', script], { cwd: dir.path, env, allowFailure: true, timeoutMs: 120_000 })
}

const refusal = (message: RegExp) => ({ code: 1, stdout: '', stderr: expect.stringMatching(message) })

beforeAll(() => shell('keyfold topics create t --policy compact --config max.message.bytes=100000; keyfold set t k 1'))
afterAll(dir.remove)

test('the cap on memory bites', async () => {
  const { stderr } = await shell(`keyfold 'Buffer.alloc(2 ** 30, 1)'`, Promise.resolve('--eval'))
  expect(stderr).toMatch(/allocation failed/)
})

test.each([
  [
    'a record in load',
    `{ printf '{"key":"k","value":"'; ${repeat('x', 30_000_000)}; echo '"}'; } | keyfold load t -`,
    /Line 1 .*max\.message\.bytes is 100000.*MESSAGE_TOO_LARGE/s,
  ],
  [
    'a record in set',
    `keyfold set t k "$(${repeat('x', 110_000)})" --value-format string`,
    /max\.message\.bytes is 100000.*MESSAGE_TOO_LARGE/s,
  ],
  [
    'nesting in load',
    `{ printf '{"key":"k","value":'; tr '\\0' '[' </dev/zero; } | keyfold load t -`,
    /Line 1 .*1000 deep/,
  ],
  ['nesting in set', `keyfold set t k "$(${repeat('[', 1001)}; ${repeat(']', 1001)})"`, /1000 deep/],
  ['a JSON line', `{ printf '{"key":"'; ${ENDLESS}; } | keyfold load t -`, /Line 1 .*longer than 64 MiB/],
  ['a gzipped line', `{ printf '[{"key":"'; ${ENDLESS}; } | gzip -1 | keyfold load t -`, /longer than 64 MiB/],
  ['a CSV line', `{ printf 'id,v\\nk,'; ${ENDLESS}; } | keyfold load t - --key id`, /Line 2 .*longer than 64 MiB/],
  [
    'the cells of a CSV line',
    `{ printf 'id,v\\nk'; tr '\\0' , </dev/zero; } | keyfold load t - --key id`,
    /Line 2 .*longer than 64 MiB/,
  ],
  [
    'the cells of a CSV row',
    `{ printf 'id,v\\nk'; ${repeat(',', 60_000_000)}; echo; } | keyfold load t - --key id`,
    /Line 2 .*16384 cells/,
  ],
  ['the columns of a header', `{ printf id,; seq -s, 100000; } | keyfold load t - --key id`, /Line 1 .*16384 cells/],
  ['the fields of a JSON line', `{ printf '{'; yes '"a":1,'; } | keyfold load t - --key a`, /longer than 64 MiB/],
  [
    'the fields of a row',
    `{ printf '{'; yes '"a":1,' | head -9000000; echo '"key":1}'; } | keyfold load t -`,
    /Line 1 .*1000000 fields/,
  ],
  ['partitions of a new topic', 'keyfold topics create u --policy compact --partitions 2147483647', /1 to 10000 part/],
  [
    'added partitions',
    'keyfold topics alter t --partitions 10001 --force',
    /2 to 10000 partitions.*INVALID_PARTITIONS/,
  ],
])('past the limit on %s comes a refusal that names it, and nothing changes', async (_, line, message) => {
  expect(await shell(line)).toEqual(refusal(message))
  expect((await shell('keyfold restore t')).stdout).toBe('{"key":"k","value":1}\n')
})

test('serve refuses more default partitions than a topic can have', async () => {
  const { code, stderr } = await shell('keyfold serve --port 0 --default-partitions 10001')
  expect([code === 0, stderr]).toEqual([false, expect.stringMatching(/defaultPartitions.*10001.*10,?000/s)])
})

test('snapshots repeat every 24 days at the most', async () => {
  const data = join(dir.path, 'keyfold-data')
  await using publisher = await launchCapped([
    'snapshot',
    't',
    join(dir.path, 'snapshots'),
    '--every',
    '24d',
    '--data',
    data,
  ])
  await publisher.waitForOutput(/keyfold-snapshot/)
  await publisher.stop()
  const { code, stderr } = await shell(`keyfold snapshot t snapshots --every ${24 * 86_400_000 + 1}ms`)
  expect([code, stderr]).toEqual([2, expect.stringMatching(/1ms to 24d/)])
})

test('a pattern is taken up to the limit on its length, and refused past it', async () => {
  using data = tempDir('limits')
  await using server = await serveCapped(data.path)
  const client = await rawClient((await server.waitForOutput(/^listening on (\S+)\n/m))[1])
  const list = (pattern: string) =>
    client.request(ListTransactions, { phases: [], producerIds: [], longerThanMs: -1, pattern }, 2)
  const INVALID_REGULAR_EXPRESSION = 128

  expect((await list('a?'.repeat(4096))).errorCode).toBe(0)
  expect((await list(`${'a?'.repeat(4096)}a`)).errorCode).toBe(INVALID_REGULAR_EXPRESSION)
  client.stream.destroy()
})

test('past the limit on connections a new one is closed, and the others go on', async () => {
  using data = tempDir('limits')
  await using server = await serveCapped(data.path)
  const [, address] = await server.waitForOutput(/^listening on (\S+)\n/m)
  const list = () => shell(`keyfold --brokers ${address} topics list`)
  const clients = []
  while (clients.length < DEFAULT_LIMITS.maxConnections) {
    clients.push(await rawClient(address))
    await clients.at(-1).request(ApiVersions, {}, 0)
  }

  expect(await list()).toEqual(refusal(/limit on connections.*BROKER_UNREACHABLE/s))
  await server.waitForOutput(/"limit":4096.*too many are open/)
  expect((await clients[0].request(ApiVersions, {}, 0)).errorCode).toBe(0)
  for (const client of clients) client.stream.destroy()
  await waitFor(async () => (await list()).code === 0)
})
