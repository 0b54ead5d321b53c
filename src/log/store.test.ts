import {
  appendFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { batchOf, openTestStore, readCommitted, testLog } from '../../test/support/log.js'
import { tempDir } from '../../test/support/paths.js'
import { Code } from '../protocol/codes.js'
import { kafkaCodeOf } from './index.js'

const refused = (code: string, text: string) => ({ code, message: expect.stringContaining(text) })

describe('the data folder', () => {
  test('is held by one store at a time', async () => {
    using dir = tempDir()
    const path = join(dir.path, 'a', 'b')
    const first = await openTestStore({ dir: path })
    await expect(openTestStore({ dir: path })).rejects.toMatchObject(refused('DATA_DIR_LOCKED', path))
    await Promise.all([first.close(), first.close()])
    const second = await openTestStore({ dir: path })
    expect(second.clusterId).toBe(first.clusterId)
    await second.close()
  })

  test('is refused, untouched, if it is foreign, newer or no folder', async () => {
    using dir = tempDir()
    writeFileSync(join(dir.path, 'meta.properties'), '')
    await expect(openTestStore({ dir: dir.path })).rejects.toMatchObject(refused('DATA_DIR_FOREIGN', 'meta.properties'))
    expect(readdirSync(dir.path)).toEqual(['meta.properties'])
    writeFileSync(join(dir.path, 'keyfold.json'), '{"format":3}')
    await expect(openTestStore({ dir: dir.path })).rejects.toMatchObject(refused('DATA_DIR_NEWER', 'format 3'))
    const file = join(dir.path, 'meta.properties')
    await expect(openTestStore({ dir: file })).rejects.toMatchObject(refused('DATA_DIR_UNUSABLE', file))
  })

  test('opens after a clean close without reading a segment or writing anything', async () => {
    const t = await testLog({ 'cleanup.policy': 'compact', 'segment.bytes': 200 })
    for (let i = 0; i < 9; i++) await t.write([`k${i % 4}=1`])
    await t.log.compact()
    await t.write(['a=1'])
    await t.store.close()
    expect(t.disk.openFiles).toBe(0)
    const operations = new Set<string>()
    t.disk.before = (operation) => operations.add(operation)
    await t.reopen()
    await t.store.close()
    expect([...operations].sort()).toEqual(['list', 'makeDir', 'readFile', 'stat', 'syncDir'])
  })

  test('serves 1,000 partitions with a bounded number of open files', async () => {
    const t = await testLog()
    await t.store.addPartitions('t', 1000)
    await Promise.all(t.log.topic.partitions.map((log) => log.append(batchOf([`a=${log.index}`]))))
    await t.reopen()
    const records = await Promise.all(t.log.topic.partitions.map((log) => readCommitted(log)))
    expect(records.map(([{ text }]) => text)).toEqual(records.map((_, index) => `a=${index}`))
    expect(t.disk.mostOpenFiles).toBeLessThan(300)
  })
})

describe('damage', () => {
  const SEGMENT = '00000000000000000000.log'
  const edit = (change: (bytes: Buffer) => Buffer) => (path: string) => {
    writeFileSync(path, change(readFileSync(path)))
    utimesSync(path, 1, 1)
  }

  test.each<[string, string, (path: string) => void]>([
    ['a changed record', SEGMENT, edit((bytes) => bytes.fill(9, 66, 67))],
    ['a changed offset', SEGMENT, edit((bytes) => bytes.fill(9, 77, 78))],
    ['a shortened segment', SEGMENT, edit((bytes) => bytes.subarray(0, 70))],
    ['a missing segment', SEGMENT, rmSync],
    ['a changed state file', 'state.json', edit((bytes) => Buffer.from(`${bytes}`.replace('Offset":0', 'Offset":1')))],
    ['a missing state file', 'state.json', rmSync],
  ])('below the recovery point refuses the start: %s', async (_, name, damage) => {
    using dir = tempDir()
    const t = await testLog({}, { dir: dir.path })
    await Promise.all([t.write(['a=1']), t.write(['a=2'])])
    await t.store.close()
    const path = join(dir.path, 't-0', name)
    damage(path)
    for (const _attempt of [1, 2]) await expect(t.reopen()).rejects.toMatchObject(refused('DATA_DAMAGED', path))
  })

  test.each([
    ["a partition's folder", () => 't-0'],
    ["a topic's file", (dir: string) => join('topics', readdirSync(join(dir, 'topics'))[0])],
  ])('a start without %s is refused, rather than showing no records', async (_, nameIn) => {
    using dir = tempDir()
    const t = await testLog({}, { dir: dir.path })
    await t.write(['a=1'])
    await t.store.close()
    const [path, aside] = [join(dir.path, nameIn(dir.path)), join(dir.path, '.aside')]
    renameSync(path, aside)
    await expect(t.reopen()).rejects.toMatchObject(refused('DATA_DAMAGED', join(dir.path, 't-0')))
    renameSync(aside, path)
    await t.reopen()
    expect(await t.contents()).toEqual(['0 a=1'])
    await t.store.close()
  })

  test('above it, the log is cut at the first bad batch and the rest is kept aside', async () => {
    using dir = tempDir()
    const t = await testLog({}, { dir: dir.path })
    await t.write(['a=0'])
    await t.store.close()
    const [sound, bad, after] = [1, 2, 3].map((baseOffset) =>
      batchOf([`a=${baseOffset}`], { baseOffset, leaderEpoch: 0 }),
    )
    const folder = join(dir.path, 't-0')
    appendFileSync(join(folder, SEGMENT), Buffer.concat([sound, bad.fill(9, 66, 67), after]))
    await t.reopen()
    await t.write(['a=next'])
    expect(await t.contents()).toEqual(['0 a=0', '1 a=1', '2 a=next'])
    const cuts = readdirSync(folder).filter((name) => name.endsWith('.cut'))
    expect(cuts.map((name) => readFileSync(join(folder, name)))).toEqual([Buffer.concat([bad, after])])
    await t.store.close()
  })
})

describe('topics', () => {
  test('keep their id, partitions, flag and configs through a restart', async () => {
    const t = await testLog({ 'retention.ms': 5 })
    const { id } = await t.store.createTopic({ name: 'u', partitions: 2, internal: true })
    await t.store.addPartitions('u', 3)
    await t.store.alterConfig('t', (current) => ({ ...current, 'cleanup.policy': 'compact' }))
    await t.store.addPartitions('u', 9, { validateOnly: true })
    await t.store.alterConfig('t', () => ({}), { validateOnly: true })
    await t.store.createTopic({ name: 'v', partitions: 1 }, { validateOnly: true })
    await t.reopen()
    expect(t.store.topics().map(({ name }) => name)).toEqual(['t', 'u'])
    expect(t.store.topicById(id)).toMatchObject({ name: 'u', internal: true, partitions: { length: 3 } })
    expect(t.store.topic('t')?.overrides).toEqual({ 'retention.ms': '5', 'cleanup.policy': 'compact' })
  })

  test.each([
    [{ name: 't' }, Code.TopicAlreadyExists],
    [{ name: '../x' }, Code.InvalidTopicException],
    [{ name: '..' }, Code.InvalidTopicException],
    [{ name: 'x'.repeat(250) }, Code.InvalidTopicException],
    [{ name: 'a_b' }, Code.InvalidTopicException],
    [{ partitions: 0 }, Code.InvalidPartitions],
    [{ partitions: 2 ** 31 - 1 }, Code.InvalidPartitions],
    [{ configs: { 'retention.ms': 'soon' } }, Code.InvalidConfig],
  ])('%j is refused', async (topic, code) => {
    const { store } = await testLog()
    await store.createTopic({ name: 'a.b', partitions: 1 })
    expect(await store.createTopic({ name: 'x', partitions: 1, ...topic }).catch(kafkaCodeOf)).toBe(code)
  })

  test('deleting one wakes its readers, removes its files and leaves nothing for the next of that name', async () => {
    const t = await testLog({ 'cleanup.policy': 'compact' })
    await t.write(['a=1', 'a=2'])
    let isWoken = false
    t.log.onVisible(() => {
      isWoken = true
    })
    const cleaning = t.log.compact().catch(kafkaCodeOf)
    await t.store.deleteTopic('t')
    expect([isWoken, await cleaning, await t.write(['a=1']).catch(kafkaCodeOf)]).toEqual([true, 3, 3])
    expect([[...t.disk.files().keys()], t.disk.openFiles]).toEqual([['/data/keyfold.json'], 0])
    const again = await t.store.createTopic({ name: 't', partitions: 1 })
    expect([again.id === t.log.topic.id, again.partitions[0].highWatermark]).toEqual([false, 0])
  })

  test('the longest name, names that differ in case and a left-over folder all get folders of their own', async () => {
    using dir = tempDir()
    const t = await testLog({}, { dir: dir.path })
    mkdirSync(join(dir.path, 'old-0'))
    await t.reopen()
    await t.write(['a=1'])
    for (const name of ['T', 'old', 'x'.repeat(249)]) {
      await (await t.store.createTopic({ name, partitions: 1 })).partitions[0].append(batchOf(['a=1']))
    }
    const folders = readdirSync(dir.path).filter((name) => name.endsWith('-0'))
    expect(new Set(folders.map((name) => name.toLowerCase())).size).toBe(5)
    await t.store.close()
  })
})
