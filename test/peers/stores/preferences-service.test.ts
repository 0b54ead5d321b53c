import { cpSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { startTestBroker } from '../../../src/testing/index.js'
import { builtCli } from '../../support/cli.js'
import { repoDir, tempDir } from '../../support/paths.js'
import { launch } from '../../support/process.js'
import { waitFor } from '../../support/wait.js'

/** A copy of the example beside a fresh build, which it imports by the package's name. */
async function install(dir) {
  cpSync(join(repoDir, 'package.json'), join(dir, 'package.json'))
  cpSync(join(repoDir, 'examples/preferences-service/server.js'), join(dir, 'server.js'))
  symlinkSync(dirname(await builtCli()), join(dir, 'dist'))
  symlinkSync(join(repoDir, 'node_modules'), join(dir, 'node_modules'))
}

async function start(cwd, brokers = '') {
  const child = launch(process.execPath, ['server.js'], { cwd, env: { PORT: '0', KEYFOLD_BROKERS: brokers } })
  const [, url] = await child.waitForOutput(/listening on (\S+)\n/)
  async function call(path, method = 'GET', body = undefined) {
    const response = await fetch(url + path, { method, body })
    return [response.status, await response.text()]
  }
  return Object.assign(child, { call, ready: () => waitFor(async () => (await call('/ready'))[0] === 200) })
}

const ADA = '/users/ada/preferences'

test('it serves preferences, and has them after a restart without reading them again', async () => {
  using dir = tempDir()
  await install(dir.path)
  await using first = await start(dir.path)
  await first.ready()
  expect((await first.call(ADA))[0]).toBe(404)
  for (const body of ['null', '[]', '{', `{"a":"${'x'.repeat(20_000)}"}`]) {
    expect((await first.call(ADA, 'PUT', body))[0]).toBe(400)
  }
  expect((await first.call(ADA, 'PUT', '{"email":true}'))[0]).toBe(200)
  expect(await first.stop()).toBe(0)

  await using second = await start(dir.path)
  await second.ready()
  expect(await second.call(ADA)).toEqual([200, '{"email":true}'])
  expect((await second.call('/metrics'))[1]).toContain('keyfold_table_records_total{topic="user-preferences"} 0')
  expect((await second.call(ADA, 'DELETE'))[0]).toBe(200)
  expect((await second.call(ADA))[0]).toBe(404)
})

test('it is live, but not ready, while it restores', async () => {
  using dir = tempDir()
  await install(dir.path)
  await using broker = await startTestBroker()
  await (await (await broker.connect()).table('user-preferences', { create: true })).set('ada', { push: true })
  broker.faults.failNext('Fetch', 'NOT_LEADER_OR_FOLLOWER', { times: Infinity })
  await using service = await start(dir.path, broker.address)
  const statuses = await Promise.all(['/live', '/ready', ADA].map(async (path) => (await service.call(path))[0]))
  expect(statuses).toEqual([200, 503, 503])
  broker.faults.clear()
  await service.ready()
  expect(await service.call(ADA)).toEqual([200, '{"push":true}'])
})
