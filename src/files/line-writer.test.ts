import { Readable } from 'node:stream'
import fc from 'fast-check'
import { expect, it, onTestFinished } from 'vitest'
import { startFakeRegistry } from '../../test/support/registry.js'
import { schemaRegistry } from '../codecs/index.js'
import { formatOf, LineWriter, readRows } from './index.js'

const formats = (name, options) => ({
  keyFormat: formatOf(name, { topic: 't', role: 'key', ...options }),
  valueFormat: formatOf(name, { topic: 't', role: 'value', ...options }),
})

async function print(records, { keyFormat, valueFormat }) {
  const lines = new LineWriter(keyFormat, valueFormat)
  for (const [key, value] of records) {
    await lines.prepare(key, value)
    lines.add(key, value)
  }
  return lines.take()
}

async function load(text, options) {
  const records = []
  for await (const { rows } of readRows(Readable.from([Buffer.from(text)]), options)) {
    for (const { key, value } of rows) records.push([key, value])
  }
  return records
}

const awkward = ['', 'null', ' 1', '1\n', '1.0', '-0', '{"b":1, "a":\r2}', '"\\ud800"', '\ufeff1', '1e999', '\u2028']
const anyBytes = fc
  .oneof(
    fc.uint8Array(),
    fc.uint8Array({ minLength: 4, maxLength: 8 }),
    fc.uint8Array().map((bytes) => [0x22, ...bytes.filter((byte) => byte > 0x7f), 0x22]),
    fc.string({ unit: 'binary' }),
    fc.string({ unit: 'binary-ascii' }),
    fc.json(),
    fc.constantFrom(...awkward, ...[1000, 1001].map((depth) => '['.repeat(depth) + ']'.repeat(depth))),
  )
  .map((content) => Buffer.from(content))

it.each(['string', 'json', 'base64', 'int32', 'int64'])('loads back any bytes printed as %s', async (name) => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(anyBytes, fc.option(anyBytes))), async (records) => {
      const lines = await print(records, formats(name))
      expect(lines.toString().split('\n').slice(0, -1).map(JSON.parse)).toHaveLength(records.length)
      expect(await load(lines, formats(name))).toEqual(records)
    }),
    { seed: 11, numRuns: 150 },
  )
})

it('prints readable lines, and base64 only where it must', async () => {
  const lines = new LineWriter(formats('string').keyFormat, formats('json').valueFormat)
  lines.add(Buffer.from('é"'), Buffer.from('{"b":1.0,"a":12345678901234567890}'))
  lines.add(Buffer.of(0xff), Buffer.from('null'))
  lines.add(null, null, '"offset":7,', ',"headers":{}')
  expect(lines.take().toString().split('\n')).toEqual([
    '{"key":"é\\"","value":{"b":1.0,"a":12345678901234567890}}',
    '{"key_base64":"/w==","value_base64":"bnVsbA=="}',
    '{"offset":7,"key":null,"value":null,"headers":{}}',
    '',
  ])
})

it('prints a record larger than its buffer', async () => {
  const record = [Buffer.alloc(600_000, 'k'), Buffer.alloc(2_000_000, 'é')]
  const [[key, value]] = await load(await print([record], formats('string')), formats('string'))
  expect(key.equals(record[0]) && value.equals(record[1])).toBe(true)
})

const AVRO = JSON.stringify({
  type: 'record',
  name: 'Row',
  fields: [
    { name: 'id', type: 'long' },
    { name: 'blob', type: ['null', 'bytes'], default: null },
    { name: 'ratio', type: 'double', default: 0 },
  ],
})
const PROTO = 'syntax = "proto3"; message A {} message Row { int64 id = 1; bytes blob = 2; double ratio = 3; }'
const ROW = '{"id":9007199254740993,"blob":"/w==","ratio":"NaN"}'

it.each([
  ['avro', { schema: AVRO }, ROW, '1'],
  ['protobuf', { schema: PROTO, message: 'Row' }, ROW, '[1,1]'],
  ['json-schema', { schema: '{}' }, '{"b": 1.0}', '1'],
])('prints %s beside its schema id, and loads it back into any topic', async (name, options, row, tag) => {
  const server = await startFakeRegistry()
  onTestFinished(server.stop)
  const registry = schemaRegistry({ url: server.url })
  const [record] = await load(`{"key":${row},"value":${row}}`, formats(name, { registry, ...options }))
  const records = [record, [Buffer.from('plain'), Buffer.concat([record[1], Buffer.of(0xff)])], [record[0], null]]
  const lines = await print(records, formats(name, { registry }))
  expect(lines.toString().split('\n')[0]).toBe(
    `{"key":${row},"key_schema":${tag},"value":${row},"value_schema":${tag}}`,
  )
  expect(await load(lines, formats(name, { registry, topic: 'other' }))).toEqual(records)
})

it('converts CSV cells to the types of a schema', async () => {
  const server = await startFakeRegistry()
  onTestFinished(server.stop)
  const { valueFormat } = formats('avro', { registry: schemaRegistry({ url: server.url }), schema: AVRO })
  const options = { keyField: 'id', keyFormat: formats('int64').keyFormat, valueFormat }
  const [[key, value]] = await load('id,ratio\n9007199254740993,0.5\n', options)
  expect(key.readBigInt64BE()).toBe(9007199254740993n)
  expect(valueFormat.toText(value)).toBe('{"id":9007199254740993,"blob":null,"ratio":0.5}')
})
