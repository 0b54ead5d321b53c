import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { keyfold, launchKeyfold } from '../../support/cli.js'
import { propertiesText } from '../../support/java.js'
import { startJavaClient } from '../../support/java-client.js'
import { kafkaTool, startKafka } from '../../support/kafka.js'
import { uniqueName } from '../../support/names.js'
import { tempDir } from '../../support/paths.js'
import { freePort } from '../../support/ports.js'
import { run } from '../../support/process.js'
import { startRedis } from '../../support/redis.js'
import { sharedKafka } from '../../support/shared-kafka.js'
import { waitFor } from '../../support/wait.js'

const cli = (line, options = {}) =>
  keyfold([...line.split(' '), '--brokers', sharedKafka()], { allowFailure: true, ...options })

test("a topic that kcat wrote is written to only with librdkafka's partitioner", async () => {
  const topic = uniqueName('kcat')
  await cli(`topics create ${topic} --policy compact --partitions 5`)
  const input = Array.from({ length: 40 }, (_, n) => `k${n}:${n}\n`).join('')
  await run('kcat', ['-P', '-b', sharedKafka(), '-t', topic, '-K', ':'], { input })
  const { partition } = JSON.parse((await cli(`get ${topic} k7 --json`)).stdout)
  for (const line of [`set ${topic} k7 0`, `delete ${topic} k7`, `load ${topic} -`]) {
    const refused = await cli(line, { input: '{"key":"k7","value":0}' })
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('--partitioner librdkafka') })
  }
  expect((await cli(`set ${topic} k7 0 --partitioner librdkafka`)).stdout).toContain(`partition ${partition},`)
})

test("load's size check agrees with Kafka to the byte", async () => {
  const topic = uniqueName('tight')
  await cli(`topics create ${topic} --policy compact --config max.message.bytes=1000`)
  const rows = [...Array(500).fill(1), 927, 928, 1].map((size) => JSON.stringify({ key: 'k', value: 'x'.repeat(size) }))
  const { stderr } = await cli(`load ${topic} -`, { input: rows.join('\n') })
  expect(stderr).toMatch(/Line 502 of standard input.* The first 501 rows were written/)
  expect(JSON.parse((await cli(`topics describe ${topic} --json`)).stdout).partitions[0].endOffset).toBe(501)
  expect((await cli(`set ${topic} k "${'x'.repeat(928)}"`)).stderr).toContain('MESSAGE_TOO_LARGE')
})

test('get says that it waits for an open transaction, which tail stops before', async () => {
  const topic = uniqueName('open')
  await cli(`load ${topic} -`, { input: '{"key":"k","value":1}' })
  await using java = await startJavaClient(sharedKafka())
  const producer = await java.producer({ transactionalId: topic })
  await producer.begin()
  await producer.send(topic, [{ key: 'k', value: '2' }])
  expect((await cli(`tail ${topic}`)).stdout.match(/"value":\d/g)).toEqual(['"value":1'])
  expect((await cli(`tail ${topic} --uncommitted`)).stdout.match(/"value":\d/g)).toEqual(['"value":1', '"value":2'])
  await using get = await launchKeyfold(['get', topic, 'k', '--brokers', sharedKafka()])
  await get.waitForOutput(/Waiting for an open transaction/)
  await producer.commit()
  expect([await get.exited, get.stdout]).toEqual([0, '2\n'])
})

test('restore --follow keeps Redis up to date, and never prints its password', async () => {
  const topic = uniqueName('warm')
  await cli(`load ${topic} -`, { input: '{"key":"a","value":1}' })
  await using redis = await startRedis()
  const ask = async (...words) => (await run('redis-cli', ['-p', String(redis.port), ...words])).stdout.trim()
  await ask('ACL', 'SETUSER', 'warmer', 'on', '>hunter/2', '~*', '+@all')
  const address = `127.0.0.1:${redis.port}`
  const refused = await cli(`restore ${topic} --store redis://warmer:hunter3@${address}`)
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(address) })

  const args = ['restore', topic, '--follow', '--store', `redis://warmer@${address}`, '--brokers', sharedKafka()]
  await using follower = await launchKeyfold(args, { env: { KEYFOLD_REDIS_PASSWORD: 'hunter/2' } })
  await follower.waitForOutput(/has the 1 key/)
  expect(await ask('GET', `${topic}:a`)).toBe('1')
  await cli(`load ${topic} -`, { input: '{"key":"a","value":null}\n{"key":"b","value":2}' })
  await waitFor(async () => (await ask('GET', `${topic}:b`)) === '2')
  expect(await ask('EXISTS', `${topic}:a`)).toBe('0')
  expect([await follower.stop(), follower.stdout]).toEqual([0, ''])
  expect(refused.stderr + follower.stderr).not.toContain('hunter')
})

test("one properties file, with a PKCS12 key store, serves Kafka's tools and keyfold", async () => {
  using dir = tempDir()
  const path = (name) => join(dir.path, name)
  const openssl = (line) => run('openssl', line.split(' '), { cwd: dir.path })
  await openssl(
    'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert',
  )
  await openssl('pkcs12 -export -inkey key -in cert -passout pass:secret -out store.p12')
  const trust = { 'ssl.truststore.type': 'PEM', 'ssl.truststore.location': path('cert') }
  const identity = {
    'ssl.keystore.type': 'PKCS12',
    'ssl.keystore.location': path('store.p12'),
    'ssl.keystore.password': 'secret',
  }
  const port = await freePort()
  await using _kafka = await startKafka({
    config: (node) => ({
      listeners: `PLAINTEXT://127.0.0.1:${node.port},CONTROLLER://127.0.0.1:${node.controllerPort},SSL://127.0.0.1:${port}`,
      'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL',
      'ssl.client.auth': 'required',
      ...trust,
      ...identity,
    }),
  })
  const optionsFor = (name, properties) => {
    writeFileSync(path(name), propertiesText({ 'security.protocol': 'SSL', ...properties }))
    return ['--bootstrap-server', `127.0.0.1:${port}`, '--command-config', path(name)]
  }
  const options = optionsFor('client', { ...trust, ...identity })
  await keyfold(['topics', 'create', 'secured', '--policy', 'compact', ...options])
  expect((await kafkaTool('kafka-topics', ['--list', ...options])).stdout).toBe('secured\n')
  const anonymous = await keyfold(['topics', 'list', ...optionsFor('anonymous', trust)], { allowFailure: true })
  expect(anonymous).toMatchObject({ code: 1, stdout: '' })
})
