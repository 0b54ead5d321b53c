// Drives the logic without a broker, so that thousands of orders of arrival can be tried.
import { describe, expect, it } from 'vitest'
import {
  change,
  changeLog,
  envelope,
  keyOf,
  PLACEHOLDER,
  tombstone,
  truncate,
} from '../../../../test/support/change-log.js'
import { type RawRecord, seeded } from '../../../../test/support/projection.js'
import { BatchBuilder } from '../../../protocol/batch-builder.js'
import { RecordCursor, RecordGroup } from '../../../protocol/records.js'
import { viewOf } from '../../../protocol/wire.js'
import { State } from '../../run/state.js'
import type { DebeziumOptions } from '../../types.js'
import { DELETED_ROW_MEMORY_MS } from '../limits.js'
import { debeziumLogic } from '../logic.js'

const group = new RecordGroup()

const newStores = () => ({
  state: new State(2 ** 20),
  ledger: new State(2 ** 20),
  isShared: false,
  targetPartitions: 1,
})

function projection(options: DebeziumOptions = {}, stores = newStores()) {
  const logic = debeziumLogic('events', { resnapshot: 'sweep', ...options }, async function* () {})
  let applier = logic.open(stores)
  let offset = 0
  return {
    stores,
    apply(
      { key, value, timestamp = 0, headers = {}, partition = 0 }: RawRecord,
      mayWait = true,
      baseOffset = offset++,
    ) {
      const [keyBytes, valueBytes] = [key, value].map((part) => (part === null ? null : Buffer.from(part)))
      const fields = Object.keys(headers).map((name) => ({ name, value: null }))
      const batch = new BatchBuilder().append(keyBytes, valueBytes, timestamp, fields).finish({ baseOffset })
      const cursor = new RecordCursor()
      cursor.open(batch, viewOf(batch), 0)
      cursor.next(group)
      return applier.apply({ group, index: 0, partition, mayWait })
    },
    settle: () => applier.settle?.(() => true),
    /** As after a commit: only the stores are left. */
    async restart() {
      await applier.settle?.(() => true)
      for (const store of [stores.state, stores.ledger]) await store.drain(() => undefined)
      applier = logic.open(stores)
      const rows: Record<string, unknown> = {}
      await stores.state.scan((key, value) => Object.assign(rows, { [String(key)]: JSON.parse(String(value)) }))
      return rows
    },
  }
}

it('equals the table, whatever the order of partitions, repeats and restarts', async () => {
  for (let seed = 0; seed < 150; seed++) {
    const random = seeded(seed)
    const { lanes, rows } = changeLog(random, 3)
    const { apply, restart } = projection()
    for (let turns = 0; lanes.some((lane) => lane.length > 0); turns++) {
      expect(turns, `seed ${seed} waits for ever`).toBeLessThan(5000)
      const lane = lanes[random(3)]
      for (let left = random(60); left > 0 && lane.length > 0 && apply(lane[0]) === 'done'; left--) lane.shift()
      if (random(3) === 0) await restart()
    }
    expect(await restart(), `seed ${seed}`).toEqual(rows)
  }
})

it.each([1, 3])('equals the table or refuses when log follows a newer snapshot (%i partitions)', async (partitions) => {
  let refusals = 0
  const seeds = 150
  for (let seed = 0; seed < seeds; seed++) {
    const { lanes, rows } = changeLog(seeded(seed), partitions, true)
    const { apply, restart } = projection()
    const headMs = (lane: RawRecord[]) => lane[0]?.timestamp ?? Infinity
    try {
      while (lanes.some((lane) => lane.length > 0)) {
        const record = lanes.toSorted((a, b) => headMs(a) - headMs(b))[0].shift() as RawRecord
        apply(record, false)
        if (record.value?.includes('"last"')) await restart()
      }
    } catch (error) {
      expect(error, `seed ${seed}`).toMatchObject({ code: 'VALUE_UNKNOWN' })
      refusals++
      continue
    }
    expect(await restart(), `seed ${seed}`).toEqual(rows)
  }
  expect(refusals).toBeLessThan(seeds / 5)
})

it('takes the log that a connector resends after a new snapshot', async () => {
  const { apply, restart } = projection()
  const send = (op: string, id: number, memo: string, source: object, headers = {}) =>
    apply({ key: keyOf(id), value: envelope(op, { id, memo }, source), headers })
  send('c', 1, 'doomed', { lsn: 1 })
  send('c', 2, 'moved', { lsn: 2 })
  send('r', 2, 'newcomer', { lsn: 9, snapshot: 'first' })
  send('r', 3, 'moved', { lsn: 9, snapshot: 'last' })
  await restart()
  send('u', 1, PLACEHOLDER, { lsn: 3 })
  send('d', 1, '', { lsn: 4 })
  send('d', 2, '', { lsn: 5 }, { '__debezium.newkey': '' })
  send('c', 3, PLACEHOLDER, { lsn: 5 }, { '__debezium.oldkey': '' })
  send('c', 2, 'newcomer', { lsn: 6 })
  expect(await restart()).toEqual({ 2: { id: 2, memo: 'newcomer' }, 3: { id: 3, memo: 'moved' } })
})

describe('a row in two partitions, with timestamps against the order of the log', () => {
  const sent = (timestamp: number, op: string, lsn: number, memo = '') => ({
    ...change(op, { id: 1, lsn, memo }, { lsn }),
    timestamp,
  })

  /** What each order of arrival ends with: the row, or the code of a stop. It restarts after every record. */
  async function outcomes(...lanes: RawRecord[][]) {
    const count = lanes[0].length + lanes[1].length
    const found = new Map<string, unknown>()
    for (let order = 0; order < 2 ** count; order++) {
      const turns = Array.from({ length: count }, (_, at) => (order >> at) & 1)
      if (turns.filter(Boolean).length !== lanes[1].length) continue
      const { apply, restart } = projection()
      const next = [0, 0]
      let outcome: unknown
      try {
        for (const partition of turns) {
          apply({ ...lanes[partition][next[partition]], partition }, false, next[partition]++)
          outcome = (await restart())[1]
        }
      } catch (error) {
        outcome = (error as { code: string }).code
      }
      found.set(JSON.stringify(outcome), outcome)
    }
    return new Set(found.values())
  }

  it('ends with the last change in the log', async () => {
    const older = [sent(200, 'c', 1, 'a'), sent(201, 'u', 2, 'b')]
    expect(await outcomes(older, [sent(100, 'u', 3, 'c')])).toEqual(new Set([{ id: 1, lsn: 3, memo: 'c' }]))
    const deletion = [sent(100, 'd', 3), { ...tombstone(1), timestamp: 100 }]
    expect(await outcomes(older, deletion)).toEqual(new Set([undefined]))
  })

  it('outlives the tombstone of an earlier deletion', async () => {
    const older = [sent(200, 'c', 1), sent(201, 'd', 2), { ...tombstone(1), timestamp: 201 }]
    const newer = [sent(100, 'c', 3, 'a'), sent(101, 'u', 4, 'b')]
    expect(await outcomes(older, newer)).toEqual(new Set([{ id: 1, lsn: 4, memo: 'b' }]))
  })

  it('stops rather than keep a large value that a late event has replaced', async () => {
    const older = [sent(50, 'c', 1, 'a'), sent(200, 'u', 2, 'b')]
    const newer = [sent(100, 'u', 3, PLACEHOLDER), sent(101, 'u', 4, PLACEHOLDER)]
    expect(await outcomes(older, newer)).toEqual(new Set([{ id: 1, lsn: 4, memo: 'b' }, 'VALUE_UNKNOWN']))
  })

  it('goes on past a late event that leaves the large value alone, and past repeats', async () => {
    const { apply, restart } = projection()
    for (const [partition, record] of [
      [0, sent(50, 'c', 1, 'a')],
      [0, sent(51, 'u', 2, 'b')],
      [0, sent(52, 'u', 3, PLACEHOLDER)],
      [1, sent(100, 'c', 1, 'a')],
      [1, sent(101, 'u', 6, PLACEHOLDER)],
      [0, sent(200, 'u', 4, PLACEHOLDER)],
      [0, sent(201, 'u', 5, 'b')],
      [1, sent(202, 'c', 1, 'a')],
    ] as const)
      apply({ ...record, partition })
    expect(await restart()).toEqual({ 1: { id: 1, lsn: 6, memo: 'b' } })
  })
})

describe('a snapshot whose records are out of order', () => {
  /** Its op or its snapshot marker, row, log position, timestamp, partition, and the database's time. */
  type Sent = [what: string, id: number, lsn: number | undefined, timestamp: number, partition: number, timeMs?: number]
  const older: Sent[] = [
    ['first', 1, 10, 1, 0],
    ['last', 2, 10, 2, 1],
  ]
  const newer: Sent[] = [
    ['first', 2, 30, 10, 1],
    ['last', 4, 30, 11, 1],
  ]
  const tied = (lsn: number | undefined): Sent[] => [
    ['true', 1, lsn, 5, 0],
    ['first', 2, lsn, 5, 0],
    ['last', 3, lsn, 5, 0],
  ]

  it.each<[string, Sent[], string]>([
    ['keeps rows that a repartition put ahead of the first', tied(10), '123'],
    ['keeps them without log positions', tied(undefined), '123'],
    ['keeps a later insertion that is stamped earlier', [['c', 5, 40, 3, 0], ...newer], '245'],
    ['sweeps an earlier update that is stamped later', [...older, ['u', 1, 20, 20, 0], ...newer], '24'],
    ['sweeps it if it also arrives later', [...older, ...newer, ['u', 1, 20, 20, 0], ['u', 1, 21, 21, 0]], '24'],
    ['keeps such a row if it has it in another partition', [...older, ['u', 2, 20, 20, 0], ...newer], '24'],
    [
      'sweeps an earlier snapshot that arrives later',
      [...newer, ['first', 1, 10, 20, 0], ['last', 3, 10, 21, 0]],
      '24',
    ],
    ['keeps a row whose log is sent again', [...older, ...newer, ['u', 2, 20, 20, 1], ['u', 2, 21, 21, 1]], '24'],
    ['keeps a row that committed too late for it', [...newer, ['c', 5, 20, 20, 0], ['u', 5, 21, 21, 0]], '245'],
    ['drops its row behind a later deletion', [['d', 2, 40, 10, 1], ...newer], '4'],
    ['sweeps the rows of another log', [['c', 1, 90, 1, 0, 5], ...newer], '24'],
    ['sweeps an earlier snapshot at the same position', [['last', 1, 30, 1, 0, 5], ...newer], '24'],
  ])('%s', async (_, events, keys) => {
    for (const settlesEach of [false, true]) {
      const { apply, restart } = projection()
      for (const [what, id, lsn, timestamp, partition, ts_ms = lsn] of events) {
        const [op, snapshot] = what.length > 1 ? ['r', what] : [what]
        apply({ ...change(op, { id }, { lsn, ts_ms, snapshot }), timestamp, partition })
        if (settlesEach) await restart()
      }
      expect(Object.keys(await restart()).join('')).toBe(keys)
    }
  })
})

describe('two rows that swap their keys', () => {
  function swap(send: (record: RawRecord) => unknown, source: object) {
    for (const [at, [from, to]] of [
      [1, 9],
      [2, 1],
      [9, 2],
    ].entries()) {
      const place = { lsn: 10 + at, ...source }
      send({ ...change('d', { id: from }, place), headers: { '__debezium.newkey': '' } })
      send({ ...change('c', { id: to, memo: PLACEHOLDER }, place), headers: { '__debezium.oldkey': '' } })
    }
  }
  const read = (send: (record: RawRecord) => unknown, source: object) => {
    send(change('r', { id: 1, memo: 'b' }, { snapshot: 'first', ...source }))
    send(change('r', { id: 2, memo: 'a' }, { snapshot: 'last', ...source }))
  }

  it('stop it below a snapshot, which may or may not show the swap already', async () => {
    const { apply, restart } = projection()
    read(apply, { lsn: 20, ts_ms: 1000 })
    apply(change('u', { id: 1, memo: PLACEHOLDER }, { lsn: 9, ts_ms: 900 }))
    await restart()
    expect(() => swap(apply, { ts_ms: 900 })).toThrow(/after a newer snapshot.*REPLICA IDENTITY FULL/s)
  })

  it('are followed if they commit long after the snapshot', async () => {
    const { apply, restart } = projection()
    read(apply, { lsn: 20, ts_ms: 1000 })
    swap(apply, { ts_ms: 100_000 })
    expect(await restart()).toEqual({ 1: { id: 1, memo: 'a' }, 2: { id: 2, memo: 'b' } })
  })

  it('are not swapped back by a repeat after an incremental snapshot', async () => {
    const { apply, restart } = projection()
    apply(change('c', { id: 1, memo: 'a' }, { lsn: 1 }))
    apply(change('c', { id: 2, memo: 'b' }, { lsn: 2 }))
    swap(apply, {})
    read(apply, { snapshot: 'incremental' })
    swap(apply, {})
    expect(await restart()).toEqual({ 1: { id: 1, memo: 'b' }, 2: { id: 2, memo: 'a' } })
  })
})

const base64Of = (number: bigint) => {
  let bytes = 1
  while (BigInt.asIntN(8 * bytes, number) !== number) bytes++
  return Buffer.from(
    BigInt.asUintN(8 * bytes, number)
      .toString(16)
      .padStart(2 * bytes, '0'),
    'hex',
  ).toString('base64')
}

it('takes no schemaless decimal for text, and reads any exactly', async () => {
  const random = seeded(1)
  const told = projection({ types: { x: 'decimal(0)' } })
  const expected: Record<string, unknown> = {}
  for (let id = 0; id < 240; id++) {
    const digits = Array.from({ length: 1 + (id % 80) }, () => random(10)).join('')
    const number = (id % 7 === 0 ? 2n ** BigInt(id) : BigInt(digits)) * (random(2) ? 1n : -1n)
    const event = change('c', { id, x: base64Of(number) })
    const asKey = { ...event, key: JSON.stringify({ x: base64Of(number) }) }
    for (const record of [event, asKey]) {
      const { apply, settle } = projection()
      expect(apply(record), String(number)).toBe('wait')
      await settle()
      expect(() => apply(record, true, 0), String(number)).toThrow('"x=decimal(2)"')
    }
    told.apply(event)
    expected[id] = { id, x: String(number) }
  }
  expect(await told.restart()).toEqual(expected)
})

it('writes the same bytes, or stops alike, whether or not a record has the usual layout', async () => {
  const random = seeded(2)
  const pick = (choices: string[]) => choices[random(choices.length)]
  const text = [
    '"a"',
    '""',
    '"é😀"',
    String.raw`"\"\\\n"`,
    String.raw`"\u0041\/"`,
    '"null"',
    'null',
    `"${PLACEHOLDER}"`,
    `"${'QUJD'.repeat(600)}"`,
  ]
  const columns: [object, string[]][] = [
    [{ field: 'memo', type: 'string' }, text],
    [{ field: 'n', type: 'int64' }, ['0', '-7', '999999999999999', '9007199254740993', 'null']],
    [{ field: 'ratio', type: 'double' }, ['1.0', '-0.0', '0.10', '0.0000001', '1.0E10', '"NaN"', 'null']],
    [{ field: 'on', type: 'boolean', optional: true, default: true }, [...Array(9).fill('false'), 'true']],
    [
      { field: 'price', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } },
      ['"+x4="', '"AYaf"', 'null'],
    ],
    [{ field: 'made', name: 'io.debezium.time.Date' }, ['-1', '4095', '19000', 'null']],
    [
      { field: 'list', type: 'array', items: { type: 'double' } },
      ['null', 'null', 'null', '[1.5]', `[${Array(50).fill(1)}]`],
    ],
  ]
  const schema = JSON.stringify({
    type: 'struct',
    fields: [{ field: 'after', fields: columns.map(([field]) => field) }],
  })
  const sides = [0, 1].map(() => projection())
  const outcomes = new Set<string>()
  for (let lsn = 1; lsn < 3000; lsn++) {
    const id = pick(['0', '7', '12', '-3', '1234567890123456'])
    const row = `{${columns.map(([{ field }, values]: [{ field?: string }, string[]]) => `"${field}":${pick(values)}`)}}`
    const source = `{"version":"3","connector":"postgresql","name":"db","ts_ms":1,"snapshot":"false","db":"d","schema":"s","table":"t","lsn":${lsn},"xmin":null}`
    const payload = `{"before":null,"after":${row},"source":${source},"transaction":null,"op":"${pick(['c', 'u', 'u'])}"}`
    // A space is enough to keep a record off the quick paths.
    const [cut, parsed] = await Promise.all(
      sides.map(async ({ apply, settle, stores }, at) => {
        const space = ' '.repeat(at)
        try {
          const record = { key: `{"id":${space}${id}}`, value: `{"schema":${schema},"payload":${space}${payload}}` }
          if (apply(record, true, lsn) === 'wait') {
            await settle()
            apply(record, true, lsn)
          }
          return String(stores.state.get(Buffer.from(id)))
        } catch (error) {
          return String(error)
        }
      }),
    )
    expect(cut, payload).toBe(parsed)
    outcomes.add(cut)
  }
  expect(outcomes.size).toBeGreaterThan(1000)
})

it('forgets deleted rows in time, and only those', async () => {
  const { apply, restart, stores } = projection()
  for (const [op, id] of [
    ['c', 1],
    ['c', 2],
    ['d', 2],
  ] as const)
    apply({ key: keyOf(id), value: envelope(op, { id }) })
  apply({ key: keyOf(3), value: envelope('d', null), timestamp: DELETED_ROW_MEMORY_MS + 1 })
  await restart()
  expect([1, 2, 3].map((id) => stores.ledger.seek(Buffer.from(`r${id}`)))).toEqual([true, false, true])
})

describe('a ledger of format 1', () => {
  /** Two rows that changed at positions 10 and 11, after a truncate at 5. */
  function released(keys: string[]) {
    const stores = newStores()
    for (const [at, key] of keys.entries()) {
      const stamp = Buffer.alloc(37)
      for (const [field, value] of [10 + at, -1, 0, at].entries()) stamp.writeDoubleBE(value, 1 + 8 * field)
      stores.ledger.set(Buffer.from(`r${key}`), stamp)
      stores.state.set(Buffer.from(key), '{"n":1}')
    }
    const truncate = { position: 5, timeMs: -1, sentMs: 0, partition: 0, offset: 0, isRead: false }
    stores.ledger.set(Buffer.from('t'), JSON.stringify({ truncate, traits: [['status', 1]] }))
    return projection({}, stores)
  }
  const of = (table: string, lsn: number) => ({ table, lsn })

  it('goes on dropping repeats, and its rows are those of the one table', async () => {
    const { apply, restart } = released(['1', '2'])
    apply(change('u', { id: 1, n: 0 }, of('orders', 9)))
    apply(change('c', { id: 3 }, of('orders', 4)))
    apply(truncate(of('orders', 5)))
    apply(change('c', { id: 4, status: 'paid' }, of('orders', 12)))
    expect(await restart()).toEqual({ 1: { n: 1 }, 2: { n: 1 }, 4: { id: 4, status: 'paid' } })
    apply(truncate(of('orders', 13)))
    expect(await restart()).toEqual({})
  })

  it.each([
    ['another table has shown up', ['1', '2'], [change('c', { id: 3 }, of('west', 12))]],
    ['the keys are routed', ['{"__dbz__physicalTableIdentifier":"west","id":1}'], []],
  ])('asks for a rebuild at a truncate if %s', async (_, keys, events) => {
    const { apply, restart } = released(keys)
    for (const event of [...events, truncate(of('east', 13))]) apply(event)
    await expect(restart()).rejects.toThrow('--rebuild')
  })
})

it('refuses a ledger of a later format', () => {
  const stores = newStores()
  stores.ledger.set(Buffer.from('t'), '{"version":3}')
  expect(() => projection({}, stores)).toThrow('Upgrade keyfold')
})
