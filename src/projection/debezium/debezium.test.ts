import { afterAll, beforeAll, describe, expect, it } from 'vitest'
import {
  change,
  changeLog,
  keyOf,
  PLACEHOLDER as P,
  projectedTable,
  type Row,
  tombstone,
  truncate,
} from '../../../test/support/change-log.js'
import {
  newTopics,
  type RawRecord,
  readRecords,
  seeded,
  stateOf,
  writeRecords,
} from '../../../test/support/projection.js'
import { guidHeader, startFakeRegistry } from '../../../test/support/registry.js'
import { waitFor } from '../../../test/support/wait.js'
import { avro, type Keyfold, schemaRegistry, string } from '../../index.js'
import { startTestBroker, type TestBroker } from '../../testing/index.js'

let broker: TestBroker
let kf: Keyfold
beforeAll(async () => {
  broker = await startTestBroker()
  kf = await broker.connect()
})
afterAll(() => broker.close())

const snapshot = (ids: number[], lsn: number) =>
  ids.map((id, at) =>
    change('r', { id }, { lsn, snapshot: at === ids.length - 1 ? 'last' : at === 0 ? 'first' : 'true' }),
  )

const table = (partitions = 1) => projectedTable(kf, partitions)
const POSTGRESQL = { connector: 'postgresql' }

describe.concurrent('changes', () => {
  it('changes a primary key, although both halves have one position', async () => {
    const { project } = await table()
    const events = [
      change('c', { id: 10 }, { lsn: 1 }),
      change('d', { id: 10 }, { lsn: 2 }),
      tombstone(10),
      change('c', { id: 11 }, { lsn: 2 }),
    ]
    expect(await project(events)).toEqual({ 11: { id: 11 } })
  })

  it('deletes for a d or a tombstone alone', async () => {
    const { project } = await table()
    await project([1, 2, 3].map((id) => change('c', { id })))
    expect(await project([change('d', { id: 1 }), tombstone(2)])).toEqual({ 3: { id: 3 } })
  })

  it('truncates', async () => {
    const { project, to } = await table()
    await project([change('c', { id: 1 }), change('c', { id: 2 })])
    expect(await project([truncate(), change('c', { id: 3 })])).toEqual({ 3: { id: 3 } })
    const tombstones = (await readRecords(kf, to)).filter(({ value }) => value === undefined)
    expect(tombstones.map(({ key }) => key).sort()).toEqual(['1', '2'])
  })

  it('stops at a truncate that nothing orders against another partition', async () => {
    const { project } = await table(2)
    const events = [{ ...change('c', { id: 1 }), partition: 1 }, truncate()]
    await expect(project(events)).rejects.toMatchObject({ code: 'CONNECTOR_SETTING_NEEDED' })
  })

  it('never goes back for repeated events', async () => {
    const { project } = await table()
    const run = [
      change('c', { id: 1, qty: 1 }, { lsn: 1 }),
      change('c', { id: 2 }, { lsn: 2 }),
      change('d', { id: 1 }, { lsn: 3 }),
      tombstone(1),
      change('c', { id: 1, qty: 2 }, { lsn: 4 }),
      change('d', { id: 2 }, { lsn: 5 }),
    ]
    await project(run)
    for (const event of run) expect(await project([event])).toEqual({ 1: { id: 1, qty: 2 } })
  })

  it('takes a lower position from another log, or from below a snapshot', async () => {
    const { project } = await table()
    const state = await project([
      change('c', { id: 1, qty: 1 }, { file: 'bin.000009', pos: 4, ts_ms: 1000 }),
      change('u', { id: 1, qty: 2 }, { file: 'bin.000001', pos: 4, ts_ms: 2000 }),
      change('r', { id: 2, qty: 1 }, { lsn: 50 }),
      change('u', { id: 2, qty: 2 }, { lsn: 40 }),
    ])
    expect(state).toEqual({ 1: { id: 1, qty: 2 }, 2: { id: 2, qty: 2 } })
  })

  it.each([1, 2, 3])('equals the table when partitions arrive one after another (seed %i)', async (seed) => {
    const { lanes, rows } = changeLog(seeded(seed), 3)
    const { from, to } = await table(3)
    const options = { from, to, debezium: true } as const
    await using projection = await kf.project(options)
    for (const [partition, lane] of lanes.entries()) {
      await writeRecords(kf, from, lane)
      await waitFor(() => projection.status.partitions.at(partition)?.position)
    }
    await projection.caughtUp()
    expect(await stateOf(kf, to)).toEqual(rows)
    expect(await kf.verifyProjection(options)).toMatchObject({ differing: 0, records: lanes.flat().length })
  })
})

describe.concurrent('unchanged TOAST values', () => {
  const forms = [
    P,
    Buffer.from(P).toString('base64'),
    [P],
    [...Buffer.from(P)],
    `{"${P}":"${P}"}`,
    { [P]: P },
    ['b68a35a7-17ad-35b3-af2a-ae46edb4545a'],
  ]

  it('fills them in, across a restart too', async () => {
    const { project } = await table()
    const updates = forms.map((memo) => change('u', { id: 1, qty: 2, memo }))
    const expected = { 1: { id: 1, qty: 2, memo: 'long' } }
    expect(await project([change('c', { id: 1, qty: 1, memo: 'long' }), updates[0]])).toEqual(expected)
    expect(await project(updates)).toEqual(expected)
  })

  it.each(forms.slice(0, 2))('reports %s as unknown without an earlier row', async (memo) => {
    const { project, from, to } = await table()
    await writeRecords(kf, from, [change('c', { id: 1, memo: 'long' }), change('u', { id: 1, memo }, POSTGRESQL)])
    await kf.topics.deleteRecords(from, { 0: 1 })
    await expect(project([])).rejects.toMatchObject({
      code: 'VALUE_UNKNOWN',
      message: expect.stringContaining('REPLICA IDENTITY FULL'),
      details: { column: 'memo', partition: 0, offset: 1 },
    })
    expect(await readRecords(kf, to)).toEqual([])
    expect(await project([], { columns: ['id'] })).toEqual({ 1: { id: 1 } })
  })

  it("stops at a key change whose old key's deletion doesn't come, and goes on when it has", async () => {
    const { project } = await table(2)
    const moved = { ...change('c', { id: 2, memo: P }, { lsn: 2 }), partition: 1, headers: { '__debezium.oldkey': '' } }
    const events = [{ ...change('c', { id: 1, memo: 'long' }, { lsn: 1 }), partition: 0 }, moved]
    await expect(project(events)).rejects.toMatchObject({ code: 'VALUE_UNKNOWN', details: { partition: 1 } })
    const deleted = { ...change('d', { id: 1 }, { lsn: 2 }), partition: 0, headers: { '__debezium.newkey': '' } }
    expect(await project([deleted])).toEqual({ 2: { id: 2, memo: 'long' } })
  })
})

describe.concurrent('snapshots', () => {
  it.each([
    [1, 'sweep', ['1', '3', '4', '9']],
    [3, 'sweep', ['1', '3', '4', '9']],
    [3, 'keep', ['1', '2', '3', '4', '9']],
  ] as const)('asks about rows that are left out (%i partitions, %s)', async (partitions, resnapshot, keys) => {
    const { project } = await table(partitions)
    await project(snapshot([1, 2, 3, 4], 10))
    await project(snapshot([1, 2, 3, 4], 20))
    const unanswered = { code: 'RESNAPSHOT_UNANSWERED', message: expect.stringMatching(/1 row .*"2"/) }
    await expect(project([...snapshot([1, 3, 4], 30), change('c', { id: 9 }, { lsn: 31 })])).rejects.toMatchObject(
      unanswered,
    )
    await expect(project([])).rejects.toMatchObject(unanswered)
    expect(Object.keys(await project([], { resnapshot }))).toEqual(keys)
    expect(Object.keys(await project([]))).toEqual(keys)
  })

  it('is not caught up before its sweep, although a partition is idle and it restarts', async () => {
    const { project, from, to } = await table(8)
    const options = { from, to, debezium: { resnapshot: 'sweep' } } as const
    await project(snapshot([1, 2, 3], 10))
    await writeRecords(
      kf,
      from,
      snapshot([2, 3], 20).map((record) => ({ ...record, timestamp: broker.clock.now() + 1000 })),
    )
    const first = await kf.project(options)
    await waitFor(() => first.status.records === 2)
    await first.close()
    await using second = await kf.project(options)
    await second.caughtUp()
    expect(Object.keys(await stateOf(kf, to))).toEqual(['2', '3'])
  }, 30_000)

  it('draws nothing from one that is unfinished or incremental, and knows one of a single row', async () => {
    const { project } = await table()
    await project(snapshot([1, 2, 3], 10))
    const partial = [change('r', { id: 1 }, { snapshot: 'incremental' }), ...snapshot([1, 2, 3], 20).slice(0, 2)]
    expect(Object.keys(await project(partial, { resnapshot: 'sweep' }))).toEqual(['1', '2', '3'])
    expect(Object.keys(await project(snapshot([1, 3], 30), { resnapshot: 'sweep' }))).toEqual(['1', '3'])
    expect(Object.keys(await project(snapshot([3], 40), { resnapshot: 'sweep' }))).toEqual(['3'])
  })

  it('rebuilds a source whose oldest records have expired only from a complete one', async () => {
    const { project, from, to } = await table()
    const options = { from, to, debezium: {} }
    await project(snapshot([1, 2, 3], 10))
    await writeRecords(kf, from, [change('d', { id: 2 }, { lsn: 11 }), change('u', { id: 1, memo: P }, { lsn: 12 })])
    await kf.topics.deleteRecords(from, { 0: 1 })
    await expect(kf.verifyProjection(options)).rejects.toMatchObject({ code: 'HISTORY_INCOMPLETE' })
    await kf.topics.deleteRecords(from, { 0: 4 })
    await expect(project([])).rejects.toMatchObject({ code: 'OFFSETS_OUT_OF_RANGE' })
    await expect(kf.rebuildProjection(options)).rejects.toMatchObject({ code: 'HISTORY_INCOMPLETE' })
    await writeRecords(kf, from, snapshot([1, 3, 4], 20))
    await expect(kf.rebuildProjection(options)).rejects.toMatchObject({ code: 'RESNAPSHOT_UNANSWERED' })
    expect(await kf.rebuildProjection({ from, to, debezium: { resnapshot: 'sweep' } })).toMatchObject({ differing: 2 })
    expect(Object.keys(await project([change('c', { id: 5 }, { lsn: 21 })]))).toEqual(['1', '3', '4', '5'])
    expect(await kf.verifyProjection(options)).toMatchObject({ differing: 0 })
  })
})

describe.concurrent('shapes and types', () => {
  const DECIMAL = { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } }
  const typed = (fields: object[], after: string, key = '{"id":1}'): RawRecord => ({
    key: `{"schema":{"type":"struct","fields":[]},"payload":${key}}`,
    value: `{"schema":${JSON.stringify({ type: 'struct', fields: [{ type: 'struct', field: 'after', fields }] })},"payload":{"after":${after},"op":"c","ts_ns":1700000000000000001}}`,
  })

  it('reads signed decimals exactly', async () => {
    const { project } = await table()
    const encoded = ['+x4=', '/g==', 'AMg=', 'Ap1Ctk52cUJEyw==']
    const state = await project(
      encoded.map((text, id) => typed([{ ...DECIMAL, field: 'price' }], `{"price":"${text}"}`, keyOf(id))),
    )
    expect(Object.values(state)).toEqual(
      ['-12.50', '-0.02', '2.00', '123456789012345678901.23'].map((price) => ({ price })),
    )
  })

  it('keeps 64-bit integers apart, spells composite keys one way, and reads dates and times', async () => {
    const { project } = await table()
    const cases = [
      ['Date', '-1', '1969-12-31'],
      ['MicroTime', '86400000000', '24:00:00'],
      ['Timestamp', '1700000000120', '2023-11-14T22:13:20.12'],
      ['MicroTimestamp', '-1', '1969-12-31T23:59:59.999999'],
      ['MicroTimestamp', '253402300799999999', '9999-12-31T23:59:59.999999'],
      ['MicroTimestamp', '9223372036825200000', 'infinity'],
      ['MicroTimestamp', '-9223372036854775808', '-infinity'],
      ['NanoTimestamp', '1700000000000000001', '2023-11-14T22:13:20.000000001'],
    ]
    const fields = cases.map(([name], at) => ({ name: `io.debezium.time.${name}`, field: `c${at}` }))
    const state = await project([
      typed(fields, `{${cases.map(([, raw], at) => `"c${at}":${raw}`)}}`, '{"b":"x","a":2}'),
      ...['9007199254740992', '9007199254740993'].map((id) => typed([], `{"id":${id}}`, `{"id":${id}}`)),
    ])
    expect(state).toEqual({
      '{"a":2,"b":"x"}': Object.fromEntries(cases.map(([, , text], at) => [`c${at}`, text])),
      '9007199254740992': { id: 9007199254740992n },
      '9007199254740993': { id: 9007199254740993n },
    })
  })

  it("reads PostgreSQL's usual layout as it reads any other", async () => {
    const { project } = await table()
    const usual = (row: string, lsn: number) => ({
      key: keyOf(1),
      value: `{"before":null,"after":${row},"source":{"version":"3","connector":"postgresql","name":"db","ts_ms":1,"snapshot":"false","db":"d","sequence":"\\"lsn\\":9,","schema":"s","table":"t","lsn":${lsn},"xmin":null},"transaction":null,"op":"u","ts_ms":2}`,
    })
    expect(await project([usual('{"n":1}', 5), usual('{"n":0}', 4)])).toEqual({ 1: { n: 1 } })
    const awkward = usual('{"n":9007199254740993,"source":{"version":"x"}}', 6)
    expect(await project([awkward])).toEqual({ 1: { n: 9007199254740993n, source: { version: 'x' } } })
  })

  it('picks and renames columns', async () => {
    const { project } = await table()
    const events = [
      change('c', { id: 1, name: 'long text', cost: 'B88=' }),
      change('u', { id: 1, name: P, cost: 'B88=' }),
    ]
    await expect(project(events, { columns: ['nmae'] })).rejects.toThrow('no column "nmae"')
    expect(await project([], { columns: ['name:title', 'later?'] })).toEqual({ 1: { title: 'long text' } })
  })

  it.each([
    ['schemas.enable=true', change('c', { id: 1, x: 'B88=' }), { types: { x: 'decimal(2)' } }, '19.99'],
    [
      'replace.null.with.default=false',
      typed([{ field: 'x', optional: true, default: 5 }], '{"x":5}'),
      { trustDefaults: true },
      5,
    ],
  ])('asks for %s', async (setting, event, answer, x) => {
    const { project } = await table()
    await expect(project([event])).rejects.toThrow(setting)
    expect(await project([], answer)).toMatchObject({ 1: { x } })
  })

  it.each([
    ['message.key.columns', { ...change('c', { id: 1 }), key: null }],
    ['decimal.format=BASE64', typed([{ ...DECIMAL, field: 'x' }], '{"x":19.99}')],
    ['--schema-registry', { key: keyOf(1), value: Buffer.from([0, 0, 0, 0, 1]) }],
    ['holds its default', typed([{ field: 'x', optional: true, default: [1] }], '{"x":[1]}')],
    ['JsonConverter or an Avro', { key: keyOf(1), value: 'Struct{after=Struct{id=1},op=c}' }],
    ['It has no row', { key: keyOf(1), value: '{"op":"c","after":7}' }],
    ['In the column "x"', typed([{ ...DECIMAL, field: 'x' }], '{"x":"19.99"}')],
    ['CloudEvent', { key: keyOf(1), value: '{"specversion":"1.0","iodebeziumop":"d","data":{}}' }],
    ['neither a change event nor a row', { key: keyOf(1), value: '[1]' }],
  ])('stops with "%s", which no dead-letter topic would mend', async (text, event) => {
    const { message } = await (await table()).project([event]).catch((error) => error)
    expect(message).toContain(text)
    expect(message).not.toContain('dead-letter')
  })

  it("names the transform's own setting for a default in a flattened event", async () => {
    const schema = { type: 'struct', fields: [{ field: 'x', optional: true, default: 5 }] }
    const event = { key: keyOf(1), value: JSON.stringify({ schema, payload: { x: 5, __deleted: 'false' } }) }
    await expect((await table()).project([event])).rejects.toThrow('transforms.NAME.replace.null.with.default=false')
  })

  it('stops at a null that may be a large unchanged array, and is rebuilt from a later snapshot', async () => {
    const { project, from, to } = await table()
    const event = (op: string, ratios: number[] | null, more = {}) => {
      const record = typed([{ field: 'ratios', type: 'array', items: { type: 'double' } }], '{}')
      const payload = { op, after: { ratios }, ...more }
      return { ...record, value: JSON.stringify({ ...JSON.parse(String(record.value)), payload }) }
    }
    const large = Array(400).fill(0.5)
    const cleared = [
      event('c', [0.5]),
      event('u', null),
      event('u', large),
      event('u', null, { before: { ratios: large } }),
    ]
    expect(await project(cleared)).toEqual({ 1: { ratios: null } })
    const unknown = { code: 'VALUE_UNKNOWN', details: { column: 'ratios', offset: 5 } }
    await expect(project([event('u', large), event('u', null)])).rejects.toMatchObject(unknown)
    await expect(kf.rebuildProjection({ from, to, debezium: true })).rejects.toMatchObject(unknown)
    await writeRecords(kf, from, [event('r', large, { source: { snapshot: 'last' } })])
    await kf.rebuildProjection({ from, to, debezium: true })
    expect(await project([])).toEqual({ 1: { ratios: large } })
  })

  it('takes what may be a decimal for text once its column has held other text', async () => {
    const { project } = await table()
    const status = (id: number, status: string) => change('c', { id, status })
    await expect(project([status(1, 'A100')])).rejects.toThrow('"status=plain"')
    expect(await project([status(2, 'created')])).toMatchObject({ 1: { status: 'A100' } })
    expect(await project([status(3, 'B2B1')])).toMatchObject({ 3: { status: 'B2B1' } })
    await expect(project([status(4, 'B88=')])).rejects.toThrow('"status=plain"')
    expect(await project([], { types: { '*': 'plain' } })).toMatchObject({ 4: { status: 'B88=' } })
  })

  it('names all columns in doubt in one stop, however they are spelled, and remembers the answers', async () => {
    const { project, from, to } = await table(2)
    const events = [
      change('c', { id: 1, status: 'paid', price: 'Anna', name: 'Keyboard' }),
      change('c', { id: 2, price: '19.99', name: 'Mouse' }),
      change('c', { id: 3, "it's $HOME": 'AYaf', digest: 'a0'.repeat(16) }),
    ]
    const error = await project(events).catch((error) => error)
    expect(error.details.columns.toSorted()).toEqual(['digest', "it's $HOME", 'price', 'status'])
    expect(error.remedy).toContain('--type "status=plain"')
    expect(error.remedy).toContain(`--type 'it'\\''s $HOME=decimal(2)'`)
    const types = { "it's $HOME": 'decimal(2)', '*': 'plain' }
    expect(await project([], { types })).toMatchObject({ 1: { status: 'paid' }, 3: { "it's $HOME": '999.99' } })
    expect(await project([change('c', { id: 4, "it's $HOME": 'B88=' })])).toMatchObject({
      4: { "it's $HOME": '19.99' },
    })
    for (const replay of [kf.verifyProjection, kf.rebuildProjection, kf.verifyProjection]) {
      expect(await replay.call(kf, { from, to, debezium: true })).toMatchObject({ keys: 4, differing: 0 })
    }
    const corrected = { types: { "it's $HOME": 'decimal(1)' } }
    expect(await kf.rebuildProjection({ from, to, debezium: corrected })).toMatchObject({ differing: 2 })
    expect(await kf.verifyProjection({ from, to, debezium: true })).toMatchObject({ differing: 0 })
  })

  it('looks as far ahead as the source goes, in any partition', async () => {
    const { project, from, to } = await table(2)
    const paid = Array.from({ length: 3000 }, (_, id) => change('c', { id, status: 'paid', pad: '.'.repeat(2000) }))
    const events = [
      ...paid.map((event) => ({ ...event, partition: 0 })),
      { ...change('c', { id: -1, status: 'shipped' }), partition: 1, timestamp: Date.now() + 60_000 },
    ]
    expect(Object.keys(await project(events, { columns: ['status'] }))).toHaveLength(3001)
    expect(await kf.verifyProjection({ from, to, debezium: { columns: ['status'] } })).toMatchObject({ differing: 0 })
  })

  describe('a null in an update of a row that is not known', () => {
    const update = (field: object, before: unknown = null) => ({
      key: keyOf(1),
      value: JSON.stringify({
        schema: { type: 'struct', fields: [{ field: 'after', fields: [{ ...field, field: 'x' }] }] },
        payload: { op: 'u', before, after: { id: 1, n: 8, x: null }, source: POSTGRESQL },
      }),
    })
    const digits = (precision: string) => ({
      ...DECIMAL,
      parameters: { scale: '2', 'connect.decimal.precision': precision },
    })
    const numbers = { type: 'array', items: { type: 'int64' } }
    const bare = (id: number, x: unknown) => change('u', { id, x }, POSTGRESQL)

    it.each([
      ['an array of numbers', [update(numbers)]],
      ['a string, which may be bytes', [update({ type: 'string' })]],
      ['a wide decimal', [update(digits('500'))]],
      ['a bit string', [update({ type: 'bytes', name: 'io.debezium.data.Bits', parameters: { length: '9000' } })]],
      ['an event with only an old key', [update(numbers, { id: 1, n: 0, x: null })]],
      ['a column of which nothing is known', [bare(1, null)]],
      ['a column that has held only digits', [bare(2, '19.99'), bare(1, null)]],
    ])('stops it in %s', async (_, events) => {
      const { project } = await table()
      await expect(project(events)).rejects.toMatchObject({ code: 'VALUE_UNKNOWN', details: { columns: ['x'] } })
      expect(await project([], { types: { x: 'nullable' } })).toMatchObject({ 1: { x: null } })
    })

    it.each([
      ['an integer', [update({ type: 'int32' })]],
      ['a narrow decimal', [update(digits('10'))]],
      ['text', [update({ type: 'string', parameters: { '__debezium.source.column.type': 'VARCHAR' } })]],
      ['an event with the whole old row', [update(numbers, { id: 1, n: 7, x: null })]],
      ['a column that has held a number', [bare(2, 5), bare(1, null)]],
      ['a column that later holds text', [bare(1, null), bare(2, 'some text')]],
    ])('is NULL in %s', async (_, events) => {
      expect(await (await table()).project(events)).toMatchObject({ 1: { x: null } })
    })

    it("keeps a column's type when it is said to be nullable", async () => {
      const { project } = await table()
      const events = [bare(1, null), bare(2, 'B88=')]
      await expect(project(events, { types: { x: 'decimal(2)' } })).rejects.toThrow('"x=decimal(2),nullable"')
      await expect(project([], { types: { x: 'nullable' } })).rejects.toThrow('"x=decimal(2),nullable"')
      expect(await project([], { types: { x: 'decimal(2),nullable' } })).toMatchObject({ 2: { x: '19.99' } })
    })
  })

  describe('a null without a schema', () => {
    const hosts = Array(40).fill('10.0.0.1')
    const update = (id: number, hosts: unknown, source: object = POSTGRESQL) => change('u', { id, hosts }, source)

    it.each([
      ['a large array', [update(1, hosts), update(1, null)]],
      ['a large struct', [update(1, { wkb: 'a'.repeat(3000), srid: 1 }), update(1, null)]],
      ['an array of a row that is not known', [update(2, ['::1']), update(1, null)]],
    ])('stops it in place of %s', async (_, events) => {
      const { project } = await table()
      await expect(project(events)).rejects.toMatchObject({ code: 'VALUE_UNKNOWN', details: { column: 'hosts' } })
      expect(await project([], { types: { hosts: 'nullable' } })).toMatchObject({ 1: { hosts: null } })
    })

    it('stops it although the event has an old key', async () => {
      const value = JSON.stringify({ op: 'u', before: { id: 1, hosts: null }, after: { id: 1, hosts: null } })
      await expect((await table()).project([update(1, hosts), { key: keyOf(1), value }])).rejects.toThrow('"hosts"')
    })

    it.each([
      ['a small array', [update(1, ['::1'])], POSTGRESQL],
      ['long text', [update(1, 'long text '.repeat(400))], POSTGRESQL],
      ['a column that has shown the placeholder', [update(1, hosts), update(1, [P])], POSTGRESQL],
      ["MySQL's values", [update(1, hosts)], { file: 'bin.1', pos: 4 }],
    ])('is NULL for %s', async (_, events, source) => {
      const { project } = await table()
      await project(events)
      expect(await project([update(1, null, source)])).toEqual({ 1: { id: 1, hosts: null } })
    })
  })

  it('reads flattened events', async () => {
    const { project } = await table()
    const flat = (row: Row) => ({ key: keyOf(row.id), value: JSON.stringify(row) })
    const state = await project([
      ...[1, 2, 3].map((id) => flat({ id, op: 'x', memo: 'long' })),
      flat({ id: 1, op: 'y', memo: P, __deleted: 'false', __lsn: 5 }),
      flat({ id: 1, op: 'old', memo: P, __deleted: 'false', __lsn: 4 }),
      flat({ id: 2, __deleted: 'true' }),
      tombstone(3),
    ])
    expect(state).toEqual({ 1: { id: 1, op: 'y', memo: 'long' } })
  })

  it('stops at a null that may hide a value, in a flattened event without op of an unknown row', async () => {
    const flat = (row: Row) => ({ key: keyOf(row.id), value: JSON.stringify(row) })
    const rows = { 1: { id: 1, n: null, samples: null }, 2: { id: 2, n: 7, samples: [1.5] } }
    const { project } = await table()
    await expect(project([flat(rows[1]), flat(rows[2])])).rejects.toMatchObject({
      code: 'VALUE_UNKNOWN',
      details: { offset: 0, columns: ['samples'] },
      remedy: expect.stringContaining('add.fields=op'),
    })
    expect(await project([], { types: { samples: 'nullable' } })).toEqual(rows)
    for (const added of [{ __op: 'c' }, { __snapshot: 'true' }, { __connector: 'mysql' }]) {
      expect(await (await table()).project([flat({ ...rows[1], ...added }), flat(rows[2])])).toEqual(rows)
    }
  })

  it("doesn't take a flattened row of an audit table for an envelope", async () => {
    const rows = ['c', 'd', 't'].map((op, id) => ({ id, op, before: '{"a": 1}', after: null }))
    const events = rows.map((row) => ({ key: keyOf(row.id), value: JSON.stringify({ ...row, __op: 'c' }) }))
    expect(await (await table()).project(events)).toEqual({ ...rows })
  })

  it.each(['a frame', 'a header'])('reads Avro, whatever the schema id of a key, from %s', async (place) => {
    const server = await startFakeRegistry()
    const registry = schemaRegistry({ url: server.url })
    const record = (name: string, fields: Record<string, unknown>) => ({
      type: 'record',
      name,
      namespace: 'db.inventory.products',
      fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
    })
    const row = record('Value', {
      id: 'long',
      price: [
        'null',
        {
          type: 'bytes',
          logicalType: 'decimal',
          scale: 2,
          'connect.name': DECIMAL.name,
          'connect.parameters': DECIMAL.parameters,
        },
      ],
      made: { type: 'int', 'connect.name': 'io.debezium.time.Date' },
      weight: 'float',
      photo: ['null', 'bytes'],
    })
    const schemas = [
      record('Envelope', {
        before: ['null', row],
        after: ['null', 'Value'],
        source: record('Source', { lsn: 'long' }),
        op: 'string',
      }),
      record('Key', { id: 'long' }),
      { ...record('Key', { id: 'long' }), doc: 'a later version' },
    ]
    const [values, ...keys] = schemas.map((schema, at) => avro({ registry, schema, subject: `s${at}` }))
    for (const codec of [values, ...keys]) await codec.prepareEncode()
    const id = 2n ** 60n + 1n
    const events = ['png', P].map((photo, lsn) => {
      const after = { id, price: Buffer.from('+x4=', 'base64'), made: lsn, weight: 0.1, photo: Buffer.from(photo) }
      const key = keys[lsn].encode({ id })
      const value = values.encode({ before: null, after, source: { lsn }, op: 'u' })
      if (place === 'a frame') return { key, value }
      const headers = { __key_schema_id: guidHeader(key), __value_schema_id: guidHeader(value) }
      return { key: key.subarray(5), value: value.subarray(5), headers }
    })
    const state = await (await table())
      .project(events, { registry: schemaRegistry({ url: server.url }) })
      .finally(server.stop)
    expect(state).toEqual({ [String(id)]: { id, price: '-12.50', made: '1970-01-02', weight: 0.1, photo: 'cG5n' } })
  })
})

it("gives a map's codecs the schema ids that are in headers", async () => {
  const server = await startFakeRegistry()
  const codec = avro({ registry: schemaRegistry({ url: server.url }), schema: '"string"', subject: 's' })
  await codec.prepareEncode()
  const [key, value] = ['k', 'v'].map((text) => codec.encode(text))
  const topics = await newTopics(kf)
  const headers = { __key_schema_id: guidHeader(key), __value_schema_id: guidHeader(value) }
  await writeRecords(kf, topics.from, [{ key: key.subarray(5), value: value.subarray(5), headers }])
  const source = { key: codec, value: codec }
  const projection = await kf.project({ ...topics, source, key: string(), map: (record) => record, follow: false })
  await projection.done.finally(server.stop)
  expect(await stateOf(kf, topics.to)).toEqual({ k: 'v' })
})

it.each(['compact', 'compact,delete'] as const)(
  'drops rows whose tombstones were cleaned unread (%s)',
  async (policy) => {
    await using own = await startTestBroker()
    const client = await own.connect()
    const options = { from: 'rows', to: 'state', debezium: true, follow: false } as const
    await client.topics.create('rows', { policy, config: { 'retention.ms': -1 } })
    const project = async () => (await client.project(options)).done
    await writeRecords(
      client,
      'rows',
      [1, 2, 3].map((id) => change('c', { id }, { lsn: id })),
    )
    await project()
    await writeRecords(client, 'rows', [
      change('d', { id: 2 }, { lsn: 4 }),
      tombstone(2),
      change('c', { id: 4 }, { lsn: 5 }),
    ])
    if (policy === 'compact,delete') await client.topics.deleteRecords('rows', { 0: 1 })
    await own.compact('rows')
    await own.clock.advance('2d')
    await own.compact('rows')
    expect((await readRecords(client, 'rows')).map(({ key }) => key)).not.toContain(keyOf(2))
    if (policy === 'compact') await project()
    else {
      // Row 1 has only expired, but nothing shows that.
      await expect(project()).rejects.toMatchObject({ code: 'HISTORY_INCOMPLETE' })
      await (await client.project({ ...options, partialHistory: true })).done
    }
    expect(Object.keys(await stateOf(client, 'state'))).toEqual(policy === 'compact' ? ['1', '3', '4'] : ['3', '4'])
  },
)
