import fc from 'fast-check'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { DAY_MS, makeTopic, write } from '../../../test/support/inspect.js'
import { TransactionalWriter } from '../../client/write/transactions.js'
import { json } from '../../index.js'
import { startTestBroker } from '../../testing/index.js'

let broker
let kf
beforeAll(async () => {
  broker = await startTestBroker()
  kf = await broker.connect()
})
afterAll(() => broker.close())

async function stateOf(topic) {
  await using table = await kf.table(topic, { key: json(), readOnly: true })
  return Object.fromEntries([...table.entries()].map(([{ a }, value]) => [a, value]))
}

async function outliveTombstones(topic) {
  await broker.compact(topic)
  await broker.clock.advance(2 * DAY_MS)
  await broker.compact(topic)
}

test('it changes no state, and no deleted key comes back after the tombstones have gone', async () => {
  const row = fc.record({
    a: fc.nat(3),
    isSpaced: fc.boolean(),
    partition: fc.nat(2),
    isDelete: fc.boolean(),
    ageMs: fc.nat(3),
  })
  let mended = 0
  await fc.assert(
    fc.asyncProperty(fc.array(row, { minLength: 8 }), async (made) => {
      const rows = made.map(({ a, isSpaced, isDelete, ...place }, i) => [
        `{"a":${isSpaced ? ' ' : ''}${a}}`,
        isDelete ? null : { i },
        place,
      ])
      const topic = await makeTopic(kf, { rows })
      const before = await stateOf(topic)
      const options = { keyFormat: 'json' }
      const plan = await kf.fix(topic, options)
      expect(await kf.fix(topic, { ...options, apply: true })).toEqual({ ...plan, applied: true })
      mended += plan.keys
      expect(await stateOf(topic)).toEqual(before)
      expect((await kf.fix(topic, options)).keys).toBe(0)
      await outliveTombstones(topic)
      expect(Object.keys(await stateOf(topic))).toEqual(Object.keys(before))
      await kf.topics.delete(topic)
    }),
    { seed: 3, numRuns: 12 },
  )
  expect(mended).toBeGreaterThan(3)
})

test('a key that is written again during the repair keeps its value', async () => {
  const stranded = (a) => [
    [`{"a":${a}}`, { old: true }, { partition: 0, ageMs: 9 }],
    [`{"a":${a}}`, null, { partition: 1, ageMs: 5 }],
  ]
  const topic = await makeTopic(kf, { rows: [...stranded(1), ...stranded(2)] })
  const { open } = TransactionalWriter
  using _spy = vi.spyOn(TransactionalWriter, 'open').mockImplementationOnce(async (...args) => {
    await write(kf, topic, [['{"a":1}', { again: true }, { partition: 0 }]])
    return open(...args)
  })
  expect(await kf.fix(topic, { apply: true })).toMatchObject({ keys: 1, tombstones: 1, skipped: 1 })
  await outliveTombstones(topic)
  expect(await stateOf(topic)).toEqual({ 1: { again: true } })
})

test.each([
  ['{"a":"Jos\\u00e9"}', '{"a":"José"}'],
  ['{"b":1,"a":"x\\/y"}', '{"a":"x/y","b":1}'],
  ['{"a":1.0}', '{"a":1}'],
  ['{"b": 1e2, "a": 10.50}', '{"a":10.5,"b":100}'],
  ['[-0]', '[0]'],
  ['"\\u0061"', '"a"'],
])('the doctor finds a value under %s that only a tombstone under %s hides', async (spelling, other) => {
  const place = { partition: 0 }
  const topic = await makeTopic(kf, {
    rows: [
      [spelling, { i: 1 }, place],
      [other, null, place],
    ],
  })
  const { findings } = await kf.doctor(topic, { keyFormat: 'json' })
  expect(findings).toContainEqual(expect.objectContaining({ id: 'key-variants', severity: 'error' }))
  expect((await kf.fix(topic, { keyFormat: 'json' })).keys).toBe(1)
})

test('the doctor counts no hidden value for a split spelling of a key that lives on', async () => {
  const rows = [
    ['{"a":1,"b":2}', { i: 1 }, { partition: 0, ageMs: 3000 }],
    ['{"a":1,"b":2}', null, { partition: 1, ageMs: 2000 }],
    ['{"b":2,"a":1}', { i: 2 }, { partition: 2, ageMs: 1000 }],
  ]
  const hiddenIn = async (rows) => {
    const topic = await makeTopic(kf, { rows })
    const { findings } = await kf.doctor(topic)
    return [findings.find(({ id }) => id === 'split-keys').evidence.hiddenValues, (await kf.fix(topic)).keys]
  }
  expect(await hiddenIn(rows.slice(0, 2))).toEqual([1, 1])
  expect(await hiddenIn(rows)).toEqual([0, 0])
})
