import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { connect } from '../../../src/index.js'
import { change } from '../../support/change-log.js'
import { keyfold } from '../../support/cli.js'
import { tempDir } from '../../support/paths.js'
import { newTopics, stateOf, writeRecords } from '../../support/projection.js'
import { sharedKafka } from '../../support/shared-kafka.js'

const project = (...args: string[]) => keyfold(['project', ...args, '--brokers', sharedKafka()], { allowFailure: true })

it("projects with a user's module, finds its bug and mends it", async () => {
  await using kf = await connect({ brokers: [sharedKafka()] })
  using dir = tempDir()
  const [buggy, right] = ['buggy.mjs', 'right.cjs'].map((name) => join(dir.path, name))
  writeFileSync(buggy, 'export const map = ({ value }) => ({ key: value.id.toUpperCase(), value })')
  writeFileSync(right, 'module.exports = { map: ({ value }) => ({ key: value.id, value }) }')
  const { from, to } = await newTopics(kf, 3)
  await writeRecords(kf, from, [{ key: 'a@example.com', value: '{"id":"u1"}' }])
  expect(await project(from, to, '--with', buggy)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(sharedKafka()),
  })
  const verified = await project(from, to, '--with', right, '--verify', '--json')
  expect(verified.code).toBe(1)
  expect(JSON.parse(verified.stdout).differences).toEqual([
    { kind: 'extra', key: 'U1', expected: null, actual: '{"id":"u1"}' },
    { kind: 'missing', key: 'u1', expected: '{"id":"u1"}', actual: null },
  ])
  expect((await project(from, to, '--with', right, '--rebuild')).stdout).toContain('2 keys mended')
  expect(await stateOf(kf, to)).toEqual({ u1: { id: 'u1' } })
  await writeRecords(kf, from, [{ key: 'a@example.com', value: null }])
  await project(from, to, '--with', right)
  expect(await stateOf(kf, to)).toEqual({})
})

it('merges patches, and stops at a bad one unless it may set it aside', async () => {
  await using kf = await connect({ brokers: [sharedKafka()] })
  const { from, to } = await newTopics(kf)
  await writeRecords(
    kf,
    from,
    ['{"a":1}', 'oops', '{"b":2}'].map((value) => ({ key: 'k', value })),
  )
  const stopped = await project(from, to, '--from', 'merge-patch')
  expect(stopped).toMatchObject({ code: 1, stderr: expect.stringContaining(`topic ${from}, partition 0, offset 1`) })
  expect((await project(from, to, '--from', 'merge-patch', '--dead-letter', `${to}-dead`)).stdout).toContain(
    '1 set aside',
  )
  expect(await stateOf(kf, to)).toEqual({ k: { a: 1, b: 2 } })
})

it('picks columns, and stops when unread records have expired', async () => {
  await using kf = await connect({ brokers: [sharedKafka()] })
  const { from, to } = await newTopics(kf)
  const command = [from, to, '--from', 'debezium', '--columns', 'name:title']
  await writeRecords(kf, from, [change('c', { id: 1, name: 'a' })])
  await project(...command)
  await writeRecords(kf, from, [change('d', { id: 1 }), change('c', { id: 2, name: 'b' })])
  await kf.topics.deleteRecords(from, { 0: 2 })
  expect(await project(...command)).toMatchObject({ code: 1, stderr: expect.stringContaining('OFFSETS_OUT_OF_RANGE') })
  for (const flag of ['--verify', '--rebuild'])
    expect((await project(...command, flag)).stderr).toContain('HISTORY_INCOMPLETE')
  expect(await stateOf(kf, to)).toEqual({ 1: { title: 'a' } })
})

it.each([[[]], [['--from', 'merge-patch', '--columns', 'a']], [['--from', 'debezium', '--type', 'a=money']]])(
  'exits with 2 for %j',
  async (args) => expect((await project('a', 'b', ...args)).code).toBe(2),
)
