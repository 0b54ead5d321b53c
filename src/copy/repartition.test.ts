import fc from 'fast-check'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { copyFixture, repartitionSuite } from '../../test/suites/repartition.js'
import { readAll } from '../../test/support/read-all.js'
import { readTopicConfig } from '../client/configs.js'
import { TransactionalWriter } from '../client/write/transactions.js'
import { json, string } from '../index.js'
import { startTestBroker } from '../testing/index.js'
import { GroupLedger } from './progress/group-ledger.js'
import { placerOf } from './transfer/placement.js'
import { verify } from './verify/verify.js'

let broker
let kf
beforeAll(async () => {
  broker = await startTestBroker()
  kf = await broker.connect()
})
afterAll(() => broker.close())

repartitionSuite(() => kf)

test("any history, copied in any instalments, ends in the source table's state and loses no record", async () => {
  const record = fc.record({
    key: fc.constantFrom('a', 'b', 'c', 'd', 'e', 'f'),
    partition: fc.nat(2),
    ms: fc.nat(5),
    size: fc.option(fc.nat(300), { freq: 3 }),
  })
  const instalments = fc.array(fc.array(record, { maxLength: 25, size: 'max' }), { minLength: 1, maxLength: 3 })
  const property = fc.asyncProperty(instalments, async (parts) => {
    const f = await copyFixture(kf, 3)
    let n = 0
    for (const part of parts) {
      const rest = (ms, size) => ({
        timestamp: f.t + ms,
        value: size === null ? null : `${n}`.padEnd(size),
        headers: { n: `${n++}` },
      })
      await f.send(part.map(({ key, partition, ms, size }) => ({ key, partition, ...rest(ms, size) })))
      await f.run(2)
      expect(await f.state(f.destination)).toEqual(await f.state(f.source))
    }
    expect(new Set((await f.copied()).map(({ headers }) => headers.n)).size).toBe(n)
  })
  await fc.assert(property, { seed: 6, numRuns: 12 })
})

async function dropTombstones(broker, topic) {
  await broker.compact(topic)
  await broker.clock.advance('2s')
  await broker.compact(topic)
}

test('a copy that was stopped for longer than delete.retention.ms repairs itself', async () => {
  await using own = await startTestBroker()
  const f = await copyFixture(await own.connect(), 2, { config: { 'delete.retention.ms': 1000 } })
  await f.send(Array.from({ length: 200 }, (_, n) => ({ key: `key-${n}`, value: '1' })))
  await f.run(3)
  await f.send(['key-1', 'key-2', 'key-3'].map((key) => ({ key, value: null })))
  await dropTombstones(own, f.source)
  // So little memory that the comparison takes several passes.
  expect(await f.run(3, { stateBytes: 8000 })).toMatchObject({ mended: 3, verifiedKeys: 197 })
  expect(await f.state(f.destination)).toEqual(await f.state(f.source))
  expect(await f.run(3)).toMatchObject({ mended: 0, verifiedKeys: 197 })
})

test('a key that has come back in the source fails the verification, and mend puts it right', async () => {
  await using own = await startTestBroker()
  const f = await copyFixture(await own.connect(), 2, { config: { 'delete.retention.ms': 1000 } })
  await f.send([
    { key: 'hidden', value: 'returns', partition: 0, timestamp: f.t },
    { key: 'hidden', value: null, partition: 1, timestamp: f.t + 1 },
  ])
  await f.run(3)
  await dropTombstones(own, f.source)
  await expect(f.run(3)).rejects.toMatchObject({
    code: 'VERIFICATION_FAILED',
    remedy: expect.stringContaining('--mend'),
    details: { differences: { extra: 0, missing: 1, different: 0 } },
  })
  expect(await f.run(3, { mend: true })).toMatchObject({ mended: 1, verifiedKeys: 1 })
  expect(await f.state(f.destination)).toEqual(await f.state(f.source))
})

test('a cancelled copy resumes without duplicates', async () => {
  const f = await copyFixture(kf, 1, { policy: 'delete' })
  const count = 45_000
  // So large that a step, which takes two fetches at most, stays below 10,000 records on any machine.
  await f.send(Array.from({ length: count }, (_, n) => ({ key: `key-${n % 999}`, value: `${n}`.padEnd(500) })))
  const stop = new AbortController()
  const onProgress = ({ done }) => done > 30_000 && stop.abort(new Error('cancelled'))
  await expect(f.run(4, { signal: stop.signal, onProgress })).rejects.toThrow('cancelled')
  const { resumed, copied } = await f.run(4)
  expect(resumed).toBe(true)
  expect(copied).toBeGreaterThan(0)
  expect(copied).toBeLessThan(count)
  const values = (await f.copied()).map(({ value }) => value)
  expect([values.length, new Set(values).size]).toEqual([count, count])
})

test('what retention takes from the source is no difference, and is reported if it was never copied', async () => {
  const f = await copyFixture(kf, 1, { policy: 'delete' })
  await f.send([{ key: 'copied', value: '1' }])
  await f.run(2)
  await f.send(['lost', 'kept'].map((key) => ({ key, value: '1' })))
  await kf.topics.deleteRecords(f.source, { 0: 2 })
  expect(await f.run(2)).toMatchObject({ copied: 1, expiredOffsets: 1, verifiedKeys: 1 })
})

test('an open transaction in the source holds nothing up, and the result says that more is to come', async () => {
  const f = await copyFixture(kf, 1)
  await f.send(['a', 'b'].map((key) => ({ key, value: '1' })))
  const open = await TransactionalWriter.open(kf.cluster, { transactionalId: f.source })
  open.sender.queue(f.source, 0).append(Buffer.from('a'), Buffer.from('2'), f.t)
  await open.sender.flush()
  expect(await f.run(2)).toMatchObject({ copied: 2, isCaughtUp: false })
  await open.commit()
  await open.close()
  expect(await f.run(2)).toMatchObject({ copied: 1, isCaughtUp: true })
  expect(await readAll(kf, f.destination)).toHaveLength(3)
})

test('a split key whose winner retention has taken from the source is no difference', async () => {
  const f = await copyFixture(kf, 2, { policy: 'delete' })
  await f.send(
    [0, 1].map((partition) => ({ key: 'split', value: `${partition}`, partition, timestamp: f.t + partition })),
  )
  await f.run(3)
  await kf.topics.deleteRecords(f.source, { 1: 1 })
  expect(await f.run(3)).toMatchObject({ copied: 0, verifiedKeys: 0 })
})

test('a key that is written and cleaned during the verification is not compared', async () => {
  await using own = await startTestBroker()
  const connection = await own.connect()
  const f = await copyFixture(connection, 1)
  await f.send(['a', 'b'].map((key) => ({ key, value: '1' })))
  await f.run(2)
  await f.send([{ key: 'a', value: '2' }])
  await own.compact(f.source)
  const { cluster } = connection
  const job = {
    from: cluster,
    to: cluster,
    source: await cluster.topic(f.source),
    destination: await cluster.topic(f.destination),
    config: await readTopicConfig(cluster, f.source),
    place: placerOf('java', 2),
    options: {},
    report: () => {},
  }
  const verdict = await verify(job, await new GroupLedger(job, 'java').read({ isFenced: true }))
  expect(verdict).toMatchObject({ verifiedKeys: 1, examples: [] })
})

test('a destination that has lost an event fails the verification, also if no key shows it', async () => {
  const f = await copyFixture(kf, 1, { policy: 'delete' })
  await f.send(['1', '2'].map((value) => ({ key: 'a', value })))
  await f.run(1)
  await kf.topics.configure(f.destination, { 'cleanup.policy': 'compact' })
  await broker.compact(f.destination)
  await expect(f.run(1)).rejects.toThrow('Their records differ')
})

const [AB, BA] = ['{"a":1,"b":2}', '{"b":2,"a":1}']
// The body looks framed itself, as one in Protobuf does.
const [ID_1, ID_2] = ['\0\0\0\0\x01\0\nbody', '\0\0\0\0\x02\0\nbody']

/** Each record is a key, a value, a partition and a time. */
async function spelled(records) {
  const f = await copyFixture(kf, 3)
  for (const [key, value, partition, ms] of records) await f.send([{ key, value, partition, timestamp: f.t + ms }])
  return f
}

async function readAsJson(topic) {
  await using table = await kf.table(topic, { key: json(), value: string(), readOnly: true })
  return table.get({ a: 1, b: 2 })
}

test.each([
  ['a value', BA, 'new'],
  ['a tombstone', BA, null],
  ['a value, where no key is canonical', '{"a": 1, "b": 2}', 'new', BA],
])("the write that joins one spelling doesn't hide another's newer record: %s", async (_, newer, value, older = AB) => {
  for (const partitions of [1, 2, 3, 4]) {
    const f = await spelled([
      ['{"other": 1}', 'x', 0, 20],
      [older, 'oldest', 0, 10],
      [older, 'old', 1, 15],
      [newer, value, 2, 60],
    ])
    await f.run(partitions, { stateBytes: 300 })
    expect(await readAsJson(f.destination)).toBe(value ?? undefined)
    expect(await f.state(f.destination)).toEqual(await f.state(f.source))
    expect(await f.run(partitions)).toMatchObject({ mended: 0, rewritten: 0 })
  }
})

test.each([
  ['JSON', AB, BA, 'new'],
  ['schema ids', ID_1, ID_2, 'new'],
  ['numbers, which are two keys', '\0\0\0\0\0\0\0\x07', '\0\0\0\0\x01\0\0\x07', 'old'],
  ['numbers that all look framed', '\0\0\0\0\x02\0\0\x07', '\0\0\0\0\x01\0\0\x07', 'old'],
])('the last record after a backdated one, with %s', async (_, older, newer, last) => {
  const f = await spelled([
    ['other', 'x', 0, 30],
    [older, 'old', 0, 10],
    [newer, 'new', 1, 20],
  ])
  expect(await f.run(1)).toMatchObject({ verifiedKeys: 3, mended: last === 'new' ? 1 : 0 })
  expect((await f.copied()).at(-1).value).toBe(last)
})

test.each([
  ['set', 'parted', []],
  ['delete', 'parted', []],
  [
    'set',
    'joined',
    [
      [BA, 'hidden', 1, 30],
      [AB, 'older', 1, 5],
    ],
  ],
])('a winner that no order of records can keep fails the copy until a %s: %s', async (cure, layout, more) => {
  const f = await spelled([[AB, 'old', 0, 20], [BA, 'new', 0, 10], ...more])
  const partitions = layout === 'parted' ? 2 : 1
  const partitioner = (key) => (key.toString() === AB ? 0 : partitions - 1)
  await expect(f.run(partitions, { partitioner })).rejects.toMatchObject({
    code: 'VERIFICATION_FAILED',
    remedy: expect.stringContaining('Set or delete'),
    details: { examples: [{ key: AB, difference: 'outvoted' }] },
  })
  expect((await kf.diff(f.source, f.destination, { key: json() })).counts.changed).toBe(1)
  await using table = await kf.table(f.source, { key: json(), value: string(), partitioner: 'java' })
  await (cure === 'set' ? table.set({ a: 1, b: 2 }, 'again') : table.delete({ a: 1, b: 2 }))
  await f.run(partitions, { partitioner })
  expect(await readAsJson(f.destination)).toBe(cure === 'set' ? 'again' : undefined)
  expect(await f.state(f.destination)).toEqual(await f.state(f.source))
})
