import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { contentOf, copySuite, twoSides, writeBatch } from '../../test/suites/copy.js'
import { isCopyable, tempDir } from '../../test/support/paths.js'
import { readAll } from '../../test/support/read-all.js'
import { waitFor } from '../../test/support/wait.js'
import { Fetched, Workspace } from '../client/read/fetched.js'
import { connect, string } from '../index.js'
import { BatchBuilder } from '../protocol/batch-builder.js'
import { startTestBroker } from '../testing/index.js'
import { DELIVERY_MS } from './limits.js'
import { carryOver } from './prepare/settings.js'
import { noteTopicOf, readNote } from './progress/note.js'

let brokers
let connections
beforeAll(async () => {
  brokers = await Promise.all([startTestBroker(), startTestBroker()])
  connections = await Promise.all(brokers.map((broker) => broker.connect()))
})
afterAll(() => Promise.all(brokers.map((broker) => broker.close())))

copySuite(() => connections)

const advance = (time) => Promise.all(brokers.map(({ clock }) => clock.advance(time)))
const now = () => connections[0].cluster.clock.now()

async function stateOf(kf, topic) {
  await using table = await kf.table(topic, { value: string(), readOnly: true })
  return Object.fromEntries(table)
}

test.each([true, false])('after a month it resumes and repairs itself, with keepHistory %s', async (keepHistory) => {
  const f = await twoSides(...connections, 2)
  const at = (key, value, partition = 0) => ({ key, value, partition })
  await f.send([at('kept', '1'), at('deleted', '1'), at('moved', '1')])
  const stoppedAt = now()
  expect(await f.run({ keepHistory })).toMatchObject({ blindSpans: [], completeToMs: stoppedAt })
  await advance('1h')
  await f.send([at('deleted', null), at('moved', null)])
  await advance('1s')
  await f.send([at('moved', '2', 1), at('new', '1')])
  for (const time of ['15d', '15d']) {
    await brokers[0].compact(f.source)
    await advance(time)
  }
  const { mended, resumed, blindSpans, completeToMs } = await f.run({ keepHistory })
  expect({ mended, resumed, completeToMs }).toEqual({ mended: 2, resumed: true, completeToMs: now() })
  expect(blindSpans).toEqual([{ afterMs: stoppedAt - DELIVERY_MS - 1, toMs: now() }])
  expect(await stateOf(f.to, f.destination)).toEqual({ kept: '1', moved: '2', new: '1' })
  if (keepHistory) expect((await f.copied())[0]).toContain(`deleted=1 at ${stoppedAt} []`)
  await advance('1h')
  expect(await f.run({ keepHistory })).toMatchObject({ mended: 0, blindSpans })
})

test('expired offsets count once, although the first attempt commits nothing', async () => {
  const f = await twoSides(...connections, 1, { policy: 'compact,delete' })
  await f.send([{ key: 'copied', value: null }])
  await f.run()
  await f.send([{ key: 'lost', value: '1' }])
  await f.from.topics.deleteRecords(f.source, { 0: 2 })
  // The destination refuses this batch, so the copy starts again and opens it.
  await f.from.topics.configure(f.source, { 'cleanup.policy': 'delete' }, { force: true })
  await writeBatch(f.from, f.source, 1000, { keyOf: (n) => (n === 500 ? null : `${n}`) })
  await f.from.topics.configure(f.source, { 'cleanup.policy': 'compact,delete' })
  expect(await f.run()).toMatchObject({ copied: 999, skippedUnkeyed: 1, expiredOffsets: 1 })
})

test('a backup of a cleaned log, and a copy of that, say from when their history is exact', async () => {
  const f = await twoSides(...connections, 1)
  await f.send(['1', '2'].map((value) => ({ key: 'a', value })))
  await brokers[0].compact(f.source)
  const history = { blindSpans: [{ afterMs: null, toMs: now() }], completeToMs: now() }
  expect(await f.run({ keepHistory: true })).toMatchObject(history)
  await advance('1h')
  expect(await f.to.copy(f.destination, `${f.destination}-2`, { keepHistory: true })).toMatchObject(history)
})

test('a batch that passes unopened leaves the same mark as one that is opened', async () => {
  const f = await twoSides(...connections, 1)
  await writeBatch(f.from, f.source, 1000, { compression: 'lz4' })
  const markOf = async (topic, options) => {
    await f.from.copy(f.source, topic, options)
    return (await readNote(f.from.cluster, await f.from.cluster.topic(topic))).positions[0].mark
  }
  const opened = await markOf(`${f.source}-opened`, { compression: 'none' })
  expect(opened.offset).toBe(999)
  expect(await markOf(`${f.source}-passed`, {})).toEqual(opened)
})

test('a batch whose CRC is wrong is not passed on under a new one', async () => {
  const records = new BatchBuilder().append(Buffer.from('key'), Buffer.from('value'), 0).finish()
  records[records.length - 2] ^= 1
  const context = { topic: 't', from: 0, batchEpoch: -1, term: 0 }
  const fetched = new Fetched({ index: 0, records }, context, new Workspace())
  const taken = []
  const whole = { wants: () => true, take: (view) => taken.push(view) }
  await expect(fetched.forEachGroup(() => {}, whole)).rejects.toThrow('its CRC is wrong')
  expect(taken).toEqual([])
})

test('a source that is put back from an older folder stops the backup, which stays whole', async () => {
  using dir = tempDir()
  const [live, older] = ['live', 'older'].map((name) => join(dir.path, name))
  const backUp = async (folder, keys) => {
    await using kf = await connect({ dir: folder })
    const table = await kf.table('put-back', { create: { partitions: 1 } })
    for (const key of keys) await table.set(key, 1)
    return await kf.copy('put-back', { on: connections[1] }, { keepHistory: true, mend: true })
  }
  await backUp(live, ['a'])
  cpSync(live, older, { recursive: true, filter: isCopyable })
  await backUp(live, ['b', 'c'])
  const content = await contentOf(connections[1], 'put-back')
  // First with a shorter log, and then with a longer one.
  for (const keys of [[], ['x', 'y', 'z', 'x', 'y', 'z']]) {
    await expect(backUp(older, keys)).rejects.toMatchObject({ code: 'LOG_TRUNCATED' })
  }
  expect(await contentOf(connections[1], 'put-back')).toEqual(content)
})

test('a destination that has lost a record fails the verification', async () => {
  const f = await twoSides(...connections, 2)
  await f.send(['a', 'b'].map((key) => ({ key, value: '1', partition: 1 })))
  await f.run({ keepHistory: true })
  await f.to.topics.deleteRecords(f.destination, { 1: 1 })
  await expect(f.run({ keepHistory: true })).rejects.toMatchObject({
    code: 'VERIFICATION_FAILED',
    details: { examples: [{ key: 'a', difference: 'missing' }] },
  })
  expect(await f.run({ keepHistory: true, mend: true })).toMatchObject({ mended: 1, verifiedKeys: 2 })
})

test('a copy as of a time has that state, and is refused where the state is unknown', async () => {
  const f = await twoSides(...connections, 1)
  await f.send(['a', 'b'].map((key) => ({ key, value: 'old' })))
  const asOf = now()
  await advance('1m')
  await f.send([
    { key: 'a', value: 'new' },
    { key: 'b', value: null },
    { key: 'c', value: 'new' },
  ])
  await f.run({ keepHistory: true })
  await brokers[0].compact(f.source)
  const topic = `${f.source}-then`
  await expect(f.from.copy(f.source, topic, { asOf })).rejects.toMatchObject({ code: 'PAST_UNKNOWN' })
  await expect(f.from.topics.describe(topic)).rejects.toMatchObject({ code: 'TOPIC_NOT_FOUND' })

  const recover = (time) => f.to.copy(f.destination, { topic, on: f.from }, { asOf: time })
  await expect(recover(now() + 1)).rejects.toThrow('a backup that ends at')
  expect(await recover(asOf)).toMatchObject({ copied: 2, verifiedKeys: 2 })
  expect(await stateOf(f.from, topic)).toEqual({ a: 'old', b: 'old' })
  await expect(recover(asOf + 1)).rejects.toMatchObject({ code: 'DESTINATION_MISMATCH' })
  expect(await recover(asOf)).toMatchObject({ copied: 0, resumed: true })
})

test.each([true, false])(
  "a copy doesn't make up a past that its source had lost, with keepHistory %s",
  async (keepHistory) => {
    const f = await twoSides(...connections, 1)
    await f.send([{ key: 'a', value: 'old' }])
    const asOf = now()
    await advance('1m')
    await f.send([{ key: 'a', value: 'new' }])
    await brokers[0].compact(f.source)
    await f.run({ keepHistory })
    await expect(f.to.table(f.destination, { asOf })).rejects.toMatchObject({ code: 'PAST_UNKNOWN' })
  },
)

test('a key is erased from a backup with its whole history, and the backup goes on', async () => {
  const f = await twoSides(...connections, 1)
  await f.send(['a', 'b', 'a'].map((key) => ({ key, value: '1' })))
  await f.run({ keepHistory: true })
  await f.send([{ key: 'a', value: null }])
  await f.to.erase(f.destination, ['a'])
  expect(await f.run({ keepHistory: true })).toMatchObject({ copied: 1, verifiedKeys: 1 })
  expect((await f.copied())[0].filter((record) => record.startsWith('a=1'))).toEqual([])
})

test('a backup that follows outlasts an outage of either side', async () => {
  const impatient = await Promise.all(brokers.map((broker) => broker.connect({ retryForMs: 50 })))
  const f = await twoSides(...impatient, 1)
  const following = await f.follow({ keepHistory: true })
  for (const [side, request] of ['Fetch', 'EndTxn'].entries()) {
    following.phases.clear()
    brokers[side].faults.failNext(request, 'REQUEST_TIMED_OUT', { times: Number.POSITIVE_INFINITY })
    await f.send([{ key: request, value: '1' }])
    await waitFor(() => following.phases.has('waiting'))
    brokers[side].faults.clear()
    await waitFor(async () => (await readAll(connections[1], f.destination)).length > side)
  }
  expect(await following.stop()).toMatchObject({ verifiedKeys: 2 })
  await f.expectSame()
})

test('a topic with the longest name has a note of its own', async () => {
  const f = await twoSides(...connections, 1)
  const names = ['a', 'b'].map((last) => last.padStart(249, 'x'))
  expect(new Set(names.map(noteTopicOf)).size).toBe(2)
  await f.send([{ key: 'a', value: '1' }])
  await f.from.copy(f.source, names[0])
  expect(await contentOf(f.from, names[0])).toEqual(await contentOf(f.from, f.source))
})

test("another cluster's defaults don't decide which records stay, and what it can't have is named", () => {
  const overrides = { 'confluent.x': '1', 'remote.storage.enable': 'true', 'min.insync.replicas': '2', 'flush.ms': '5' }
  const shared = { 'cleanup.policy': 'delete', 'delete.retention.ms': '7' }
  const config = { ...shared, ...overrides, 'retention.ms': '-1', 'segment.ms': '1' }
  const defaults = { ...config, 'retention.ms': '1000', 'segment.ms': '2', 'confluent.x': undefined }
  const { settings, leftOut } = carryOver({ config, overrides }, JSON.parse(JSON.stringify(defaults)), 1)
  expect(settings.overrides).toEqual({ 'retention.ms': '-1', 'flush.ms': '5' })
  expect(leftOut).toEqual(['confluent.x', 'remote.storage.enable', 'min.insync.replicas'])
})

test('mend brings an erased value back to a backup only with the tombstone that hides it', async () => {
  const f = await twoSides(...connections, 2)
  await f.send([
    { key: 'ada', value: 'hidden', partition: 0, timestamp: now() - 2000 },
    { key: 'ada', value: null, partition: 1, timestamp: now() - 1000 },
  ])
  await f.run({ keepHistory: true })
  await f.to.erase(f.destination, ['ada'])
  await expect(f.run({ keepHistory: true })).rejects.toThrow('1 with a value that only the source has')
  expect(await f.run({ keepHistory: true, mend: true })).toMatchObject({ mended: 1 })
  expect(await stateOf(f.to, f.destination)).toEqual({})
})

test('an erased tombstone returns to a backup only when it has a value to hide', async () => {
  const f = await twoSides(...connections, 2)
  await f.send([{ key: 'ada', value: null, partition: 1, timestamp: now() - 1000 }])
  await f.run({ keepHistory: true })
  await f.to.erase(f.destination, ['ada'])
  await f.run({ keepHistory: true })
  expect(await readAll(f.to, f.destination)).toEqual([])
  await f.send([{ key: 'ada', value: 'late', partition: 0, timestamp: now() - 2000 }])
  expect(await f.run({ keepHistory: true })).toMatchObject({ mended: 1 })
  expect(await stateOf(f.to, f.destination)).toEqual({})
})
