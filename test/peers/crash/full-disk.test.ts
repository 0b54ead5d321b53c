// The operating system's own refusal to write, by `ulimit -f`: it takes part of a write and then fails, as a full disk does.
import { readdirSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Code } from '../../../src/protocol/codes.js'
import { DeleteTopics } from '../../../src/protocol/messages/index.js'
import { builtCli } from '../../support/cli.js'
import { tempDir } from '../../support/paths.js'
import { launch, run } from '../../support/process.js'
import { batchOf, rawClient } from '../../support/raw-client.js'

async function serveWithin(dir: string, blocks: number | 'unlimited') {
  const serve = [process.execPath, await builtCli(), 'serve', '--data', dir, '--port', '0', '--console-port', '0']
  const child = launch('sh', ['-c', `ulimit -f ${blocks} && exec "$@"`, 'sh', ...serve])
  const [, address] = await child.waitForOutput(/^listening on (\S+)\n/m)
  return Object.assign(child, { client: await rawClient(address) })
}

test('a full disk fails the write, damages nothing, and still lets the broker start, read and delete', async () => {
  using dir = tempDir('full')
  const value = 'x'.repeat(3000)
  const acknowledged: string[] = []

  await using filling = await serveWithin(dir.path, 100)
  await filling.client.createTopic('kept')
  await filling.client.createTopic('spare')
  await filling.client.produce('spare', batchOf([['k', value]]))
  const write = ({ client }, key = 'next') => client.produce('kept', batchOf([[key, value]]))
  let answer = await write(filling, 'k')
  for (; answer.errorCode === Code.None && acknowledged.length < 100; answer = await write(filling, 'k')) {
    acknowledged.push(`${answer.baseOffset} k=${value}`)
  }
  expect([answer.errorCode, acknowledged.length > 10]).toEqual([Code.KafkaStorageError, true])
  expect(await filling.client.readAll('kept')).toEqual(acknowledged)
  await filling.stop('SIGKILL')

  await using full = await serveWithin(dir.path, 0)
  expect(await full.client.readAll('kept')).toEqual(acknowledged)
  expect((await write(full)).errorCode).toBe(Code.KafkaStorageError)
  expect((await full.client.request(DeleteTopics, { names: ['spare'] })).topics[0].errorCode).toBe(Code.None)
  await full.waitForOutput(/^console at/m)
  expect(await full.stop()).toBe(0)

  await using freed = await serveWithin(dir.path, 'unlimited')
  expect((await write(freed)).errorCode).toBe(Code.None)
  expect(await freed.client.readAll('kept')).toEqual([...acknowledged, `${acknowledged.length} next=${value}`])
  expect(readdirSync(dir.path, { recursive: true }).filter((name) => /spare|\.cut$/.test(String(name)))).toEqual([])
})

test.each([0, 100])(
  'an embedded load with %i blocks of room fails with the cause, and not by timing out',
  async (blocks) => {
    using dir = tempDir('full')
    const load = [process.execPath, await builtCli(), 'load', 't', '-', '--data', dir.path, '--partitions', '1']
    const row = (value: string) => `${JSON.stringify({ key: 'k', value })}\n`
    await run(load[0], load.slice(1), { input: row('first') })
    const { stderr } = await run('sh', ['-c', `ulimit -f ${blocks} && exec "$@"`, 'sh', ...load], {
      input: row('x'.repeat(3000)).repeat(1000),
      allowFailure: true,
    })
    expect(stderr).toContain('EFBIG')
    expect(stderr).not.toContain('in time')
  },
)
