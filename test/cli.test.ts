// The built command, run as users run it.
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { generate } from 'selfsigned'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { bytes, connect } from '../src/index.js'
import { lmdb } from '../src/table/stores/lmdb/index.js'
import { startTestBroker } from '../src/testing/index.js'
import { keyfold, launchKeyfold, serveKeyfold } from './support/cli.js'
import { tempDir } from './support/paths.js'
import { freePort } from './support/ports.js'
import { startFakeRegistry } from './support/registry.js'
import { waitFor } from './support/wait.js'

/** Words are split at spaces; `more` are passed as they are. */
const commandIn =
  (defaults) =>
  (line, { more = [], ...options } = {}) =>
    keyfold([...line.split(' '), ...more], { allowFailure: true, ...defaults, ...options })
const rowsOf = (text) =>
  text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
const linesOf = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('')
const failure = (code, text) => ({ code, stdout: '', stderr: expect.stringContaining(text) })

describe('embedded', () => {
  test('the main job', async () => {
    using dir = tempDir()
    const cli = commandIn({ cwd: dir.path })
    const loaded = await cli('load users - --key id', { input: 'id;plan\n007;free\nada;free\nada;pro\n' })
    expect(loaded).toMatchObject({ code: 0, stdout: 'Loaded 3 rows into "users".\n' })
    expect(loaded.stderr).toMatch(/^Created the compacted topic "users" in the folder .*keyfold-data\.\n$/)
    expect((await cli('set users big 12345678901234567890')).stdout).toBe('partition 0, offset 3\n')
    expect(rowsOf((await cli('--json delete users 007')).stdout)).toEqual([{ topic: 'users', partition: 0, offset: 4 }])
    expect((await cli('get users big')).stdout).toBe('12345678901234567890\n')
    expect(await cli('get users 007')).toEqual(failure(1, 'The key "007" is not in "users"'))

    const [compacted] = rowsOf((await cli('compact users --json')).stdout)
    expect(compacted).toMatchObject({ recordsRemoved: 2, durationMs: expect.any(Number) })
    expect(rowsOf((await cli('tail users --from-beginning')).stdout)).toMatchObject([
      { partition: 0, offset: 2, key: 'ada', value: { id: 'ada', plan: 'pro' }, headers: [] },
      { offset: 3, key: 'big' },
      { offset: 4, key: '007', value: null },
    ])
    expect((await cli('restore users --count')).stdout).toBe('2\n')
  })

  test('restore | load keeps any bytes, within one folder', async () => {
    using dir = tempDir()
    const hex = ['', 'ff00', '6e756c6c', '7b2261223a20317d', '0a310a', 'c3a9']
    const pairs = hex.map((key, i) => [key, hex[(i + 1) % hex.length]])
    for (let i = 0; i < 3000; i++) pairs.push([Buffer.from(`key ${i}`).toString('hex'), '31'.repeat(200)])
    const withTable = async (topic, use) => {
      await using kf = await connect({ dir: dir.path })
      return await use(await kf.table(topic, { key: bytes(), value: bytes(), create: true }))
    }
    await withTable('from', (table) =>
      Promise.all(pairs.map((pair) => table.set(...pair.map((part) => Buffer.from(part, 'hex'))))),
    )
    await using loading = await launchKeyfold(['load', 'to', '-', '--data', dir.path])
    await using restoring = await launchKeyfold(['restore', 'from', '--data', dir.path])
    restoring.process.stdout.pipe(loading.process.stdin)
    expect([await restoring.exited, await loading.exited], loading.stderr).toEqual([0, 0])
    const copied = await withTable('to', (table) => [...table].map((pair) => pair.map((part) => part.toString('hex'))))
    expect(copied.sort()).toEqual(pairs.sort())

    await using abandoned = await launchKeyfold(['restore', 'from', '--data', dir.path])
    abandoned.process.stdout.destroy()
    expect([await abandoned.exited, abandoned.stderr]).toEqual([0, ''])
  })

  test.for([
    ['get t k', 1, 'There is no keyfold data in'],
    ['set t k 1', 1, 'There is no keyfold data in'],
    ['load t missing.csv', 1, 'missing.csv'],
    ['load t -', 1, 'Line 1 of standard input'],
    ['topics create t', 2, '--policy compact'],
    ['topics create t --policy compat', 2, 'Allowed choices'],
    ['topics create t --policy compact --partitions 0', 2, 'whole number'],
    ['topics create t --policy compact --brokers=', 2, '--brokers is empty'],
    ['get t k --brokers a:1 --data d', 2, 'cannot be used with'],
    ['set t k null', 2, 'keyfold delete'],
    ['serve --tls-key k.pem', 2, '--tls-cert'],
  ])('%s fails and creates nothing', async ([line, code, text]) => {
    using dir = tempDir()
    expect(await commandIn({ cwd: dir.path })(line, { input: '{"key":1}' })).toEqual(failure(code, text))
    expect(readdirSync(dir.path)).toEqual([])
  })

  test('a locked folder is named', async () => {
    using dir = tempDir()
    await using _holder = await connect({ dir: dir.path })
    const { code, stderr } = await commandIn({})('topics list --json --data', { more: [dir.path] })
    expect([code, JSON.parse(stderr).error]).toMatchObject([1, { code: 'DATA_DIR_LOCKED', details: { dir: dir.path } }])
  })
})

describe('on a cluster', () => {
  let broker
  let kf
  let cli
  let env
  beforeAll(async () => {
    broker = await startTestBroker()
    kf = await broker.connect()
    env = { KEYFOLD_BROKERS: broker.address }
    cli = commandIn({ env })
  })
  afterAll(() => broker.close())

  test('topics', async () => {
    const created = await cli('topics create t --config cleanup.policy=compact,delete --config retention.ms=5000')
    expect(created).toEqual({
      code: 0,
      stdout: '',
      stderr: `Created the topic "t" on the cluster at ${broker.address}.\n`,
    })
    await cli('topics alter t --policy delete --delete-config retention.ms --partitions 2')
    const [{ overrides, partitions }] = rowsOf((await cli('topics describe t --json')).stdout)
    expect([overrides, partitions.length]).toEqual([{ 'cleanup.policy': 'delete' }, 2])
    expect(await cli('compact t')).toEqual(failure(1, 'NOT_COMPACTED'))
    expect((await cli('topics list')).stdout).toBe('t\n')
    await cli('topics delete t')
    expect(await cli('set t k 1')).toEqual(failure(1, `"t" does not exist on the cluster at ${broker.address}`))
  })

  test('a change that would lose keys needs --force, and a refusal changes nothing', async () => {
    await (await kf.table('kept', { create: true })).set('k', 1)
    expect(await cli('topics alter kept --delete-config cleanup.policy')).toEqual(failure(1, 'KEYS_WOULD_BE_LOST'))
    expect(await cli('topics alter kept --config segment.ms=9 --partitions 2')).toEqual(failure(1, 'KEYS_WOULD_SPLIT'))
    expect(await cli('topics create kept --policy delete --if-not-exists')).toEqual(failure(1, 'POLICY_MISMATCH'))
    expect((await kf.topics.describe('kept')).overrides).toEqual({ 'cleanup.policy': 'compact' })
    expect((await cli('topics alter kept --policy delete --force')).code).toBe(0)
    await kf.topics.delete('kept')
  })

  test('set and delete with a condition', async () => {
    await kf.topics.create('cas', { policy: 'compact' })
    const [{ offset }] = rowsOf((await cli('set cas k 1 --if-absent --json')).stdout)
    expect(await cli('set cas k 2 --if-absent')).toEqual(failure(1, `has a value at offset ${offset}`))
    expect(await cli('delete cas k --if-offset 700')).toEqual(failure(1, 'CONFLICT'))
    expect(await cli('delete cas k --if-offset 5000000000')).toEqual(failure(1, 'CONFLICT'))
    expect(await cli('set cas k 2 --if-absent --if-offset 0')).toEqual(failure(2, 'exclude'))
    expect((await cli(`delete cas k --if-offset ${offset}`)).code).toBe(0)
    expect((await cli('get cas k')).code).toBe(1)
    await kf.topics.configure('cas', { 'cleanup.policy': 'delete' })
    expect(await cli('set cas k 1')).toEqual(failure(1, '--allow-expiry'))
    expect((await cli('set cas k 1 --allow-expiry')).code).toBe(0)
    await kf.topics.delete('cas')
  })

  test('get and delete see every copy of a split key', async () => {
    await kf.topics.create('split', { policy: 'compact', partitions: 3 })
    const now = broker.clock.now()
    for (const [partition, age] of [3, 1, 2].entries()) {
      await kf.producer().send({ topic: 'split', key: 'k', value: partition, partition, timestamp: now - age })
    }
    expect((await cli('get split k')).stdout).toBe('1\n')
    await cli('delete split k --partitioner java')
    expect(rowsOf((await cli('tail split --last 1')).stdout).map(({ value }) => value)).toEqual([null, null, null])
  })

  test('following prints the state and then changes, and a signal ends it', async () => {
    const table = await kf.table('live', { create: true })
    await table.set('a', 1)
    await using restore = await launchKeyfold(['restore', 'live', '--follow'], { env })
    await using tail = await launchKeyfold(['tail', 'live', '--follow', '--from-beginning'], { env })
    await restore.waitForOutput(/"a"/)
    await kf.producer().send({ topic: 'live', key: 'b', value: 2, headers: { h: 'é', raw: Buffer.from([255]) } })
    await table.delete('a')
    await waitFor(() => restore.lines.length === 3 && tail.lines.length === 3)
    expect([await restore.stop('SIGINT'), await tail.stop('SIGTERM')]).toEqual([0, 0])
    const changes = [
      { key: 'a', value: 1 },
      { key: 'b', value: 2 },
      { key: 'a', value: null },
    ]
    expect(restore.stdout).toBe(linesOf(changes))
    expect(rowsOf(tail.stdout)).toMatchObject(changes)
    expect(rowsOf(tail.stdout)[1].headers).toEqual([
      { key: 'h', value: 'é' },
      { key: 'raw', value_base64: '/w==' },
    ])
  })

  test('restore --store resumes from its folder', async () => {
    using dir = tempDir()
    const table = await kf.table('stored', { create: true })
    await table.set('a', 1)
    const restore = (line) => cli(`restore stored ${line}`, { more: [dir.path] })
    expect((await restore('--count --store')).stdout).toBe('1\n')
    await Promise.all([table.delete('a'), table.set('b', 2)])
    expect((await restore('--store')).stdout).toBe('{"key":"b","value":2}\n')
    await using reopened = await kf.table('stored', { store: lmdb({ dir: dir.path }) })
    expect([reopened.get('b'), reopened.status.records]).toEqual([2, 0])
  })

  test('an interrupted load says what it wrote', async () => {
    const table = await kf.table('cut', { create: true })
    await using load = await launchKeyfold(['load', 'cut', '-'], { env })
    load.process.stdin.write(
      linesOf([
        { key: 'a', value: 1 },
        { key: 'b', value: 2 },
      ]),
    )
    await waitFor(() => table.size === 2)
    expect(await load.stop('SIGINT')).toBe(1)
    expect(load.stderr).toContain('Stopped by SIGINT. The first 2 rows were written, through line 2')
  })

  test('Avro through a registry', async () => {
    using dir = tempDir()
    const registry = await startFakeRegistry()
    await using _stop = { [Symbol.asyncDispose]: registry.stop }
    const schema = join(dir.path, 'user.avsc')
    writeFileSync(schema, JSON.stringify({ type: 'record', name: 'User', fields: [{ name: 'n', type: 'long' }] }))
    await kf.topics.create('avro', { policy: 'compact' })
    const avro = `--key-format int32 --value-format avro --schema-registry ${registry.url}`
    await cli(`set avro -5 {"n":9007199254740993} ${avro} --value-schema`, { more: [schema] })
    expect((await cli(`get avro -5 ${avro}`)).stdout).toBe('{"n":9007199254740993}\n')
    expect((await cli(`restore avro ${avro}`)).stdout).toMatch(
      /^{"key":-5,"value":{"n":9007199254740993},"value_schema":\d+}\n$/,
    )
    expect(await cli('get avro -5 --key-format int32')).toEqual(failure(1, 'partition 0, offset 0 is not in the json'))
  })

  test('an Avro key is found and deleted under any schema id', async () => {
    using dir = tempDir()
    const registry = await startFakeRegistry()
    await using _stop = { [Symbol.asyncDispose]: registry.stop }
    const fields = ['a', 'b'].map((name) => ({ name, type: 'int' }))
    const [first, second] = [fields, fields.toReversed()].map((fields, i) => {
      writeFileSync(join(dir.path, `${i}.avsc`), JSON.stringify({ type: 'record', name: 'Key', fields }))
      return {
        more: ['--key-format', 'avro', '--schema-registry', registry.url, '--key-schema', join(dir.path, `${i}.avsc`)],
      }
    })
    await kf.topics.create('avro-keys', { policy: 'compact' })
    await cli('set avro-keys {"a":1,"b":2} 7', first)
    expect((await cli('get avro-keys {"a":1,"b":2}', second)).stdout).toBe('7\n')
    await cli('delete avro-keys {"a":1,"b":2}', second)
    expect((await cli('restore avro-keys --count --key-format base64')).stdout).toBe('0\n')
  })
})

test('restore and snapshot stop where a delete may have been missed, unless --allow-missed-deletes', async () => {
  using dir = tempDir()
  await using broker = await startTestBroker()
  const kf = await broker.connect()
  const cli = commandIn({ cwd: dir.path, env: { KEYFOLD_BROKERS: broker.address } })
  const restore = 'restore t --start-from published --keep-expired'
  const snapshot = 'snapshot t published --keep-expired'
  // The commands go by the real time, in which any two of them are more than a millisecond apart.
  const config = { 'retention.ms': 864_000_000, 'delete.retention.ms': 1, 'max.compaction.lag.ms': 600_000 }
  await kf.topics.create('t', { policy: 'compact,delete', partitions: 1, config })
  const send = (key, value) => kf.producer().send({ topic: 't', key, value })
  await send('ada', 1)
  await send('bob', 1)
  await cli(snapshot)
  await broker.clock.advance('11d')
  await send('ada', null)
  await send('cy', 1)
  await broker.clock.advance('3h')

  const keysOf = ({ stdout }) =>
    rowsOf(stdout)
      .map(({ key }) => key)
      .sort()
  for (const line of [restore, snapshot]) {
    const refused = await cli(line)
    expect(refused).toEqual(failure(1, 'DELETES_MISSED'))
    expect(refused.stderr).toContain('--allow-missed-deletes')
  }
  expect(keysOf(await cli(`${restore} --allow-missed-deletes`))).toEqual(['ada', 'bob', 'cy'])
  expect((await cli(`${snapshot} --allow-missed-deletes`)).stdout).toMatch(/^Published 3 keys /)
  expect(keysOf(await cli(restore))).toEqual(['ada', 'bob', 'cy'])
})

describe('serve', () => {
  test('commands on its folder talk to it whatever it advertises, and go embedded again after a kill', async () => {
    using dir = tempDir()
    const data = join(dir.path, 'keyfold-data')
    const cli = commandIn({ cwd: dir.path })
    await using server = await serveKeyfold(data, ['--advertised-address', `127.0.0.1:${await freePort()}`])
    expect((await cli('load t -', { input: '{"key":"a","value":1}' })).stderr).toContain(`served at ${server.address}`)
    await server.stop('SIGKILL')
    expect((await cli('get t a')).stdout).toBe('1\n')
    expect(await cli(`get t a --brokers ${server.address}`)).toEqual(failure(1, server.address))
  })

  test('its console works although serving.json could not be written, as on a full disk', async () => {
    using dir = tempDir()
    await keyfold(['topics', 'create', 't', '--policy', 'compact', '--data', dir.path])
    mkdirSync(join(dir.path, 'serving.json.tmp'))
    await using server = await serveKeyfold(dir.path)
    const [, url] = await server.waitForOutput(/^console at (\S+)\n/m)
    expect(await (await fetch(`${url}/api/topics/t`)).json()).toMatchObject({ name: 't', policy: 'compact' })
    expect(await server.stop('SIGTERM')).toBe(0)
    expect(server.stderr).toContain('serving.json could not be written')
  })

  test('with TLS and users, until SIGTERM', async () => {
    using dir = tempDir()
    const { private: key, cert } = await generate([{ name: 'commonName', value: 'broker' }], {
      algorithm: 'sha256',
      extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
    })
    const login = 'security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-256\nsasl.username=ada\nsasl.password='
    const files = {
      key,
      cert,
      users: '# Who may log in\nada=hunter=2\r\n',
      right: `${login}hunter=2\nssl.truststore.location=cert`,
      inline: `${login}hunter=2\nssl.truststore.certificates=${cert.replace(/\s+/g, ' ')}`,
      wrong: `${login}hunter=3\nssl.truststore.location=cert`,
      untrusting: `${login}hunter=2`,
    }
    for (const [name, text] of Object.entries(files)) writeFileSync(join(dir.path, name), text)
    const options = '--tls-key key --tls-cert cert --users-file users'.split(' ')
    await using server = await serveKeyfold('keyfold-data', options, { cwd: dir.path })
    const cli = commandIn({ cwd: dir.path })
    expect(await cli('topics list')).toEqual(failure(1, 'needs TLS and a login'))
    expect(await cli('topics list --command-config wrong')).toEqual(failure(1, 'SASL_AUTHENTICATION_FAILED'))
    expect(await cli('topics list --command-config untrusting')).toEqual(failure(1, 'self-signed'))
    await cli('topics create t --policy compact --command-config right')
    expect((await cli(`--bootstrap-server ${server.address} topics list --command-config inline`)).stdout).toBe('t\n')

    expect(await server.stop('SIGTERM')).toBe(0)
    expect(rowsOf(server.stderr).at(-1)).toMatchObject({ msg: 'Stopped' })
    expect(server.stderr).not.toContain('hunter')
    expect(existsSync(join(dir.path, 'keyfold-data/serving.json'))).toBe(false)
  })
})
