import { afterAll, beforeAll, expect, test } from 'vitest'
import { connect, json, KeyfoldError, memory } from './index.js'
import { startTestBroker } from './testing/index.js'

let broker
let kf
beforeAll(async () => {
  broker = await startTestBroker()
  kf = await broker.connect()
  await kf.topics.create('t', { policy: 'compact,delete' })
})
afterAll(() => broker.close())

const connecting = (options) => () => connect({ brokers: broker.brokers, ...options })
const opening = (options) => () => kf.table('t', options)
const sending = (record) => () => kf.producer().send(record)
const consuming = (options) => () => kf.consume('t', { group: 'g', handler() {}, ...options })

test.each([
  ['no option named ssl', connecting({ ssl: true })],
  ['brokers is a number', connecting({ brokers: 9092 })],
  ['"9092" is not', connecting({ brokers: [9092] })],
  ['retryForMs is "5s"', connecting({ retryForMs: '5s' })],
  ['logger', connecting({ logger: true })],
  ['clock', connecting({ clock: 5 })],
  ['tls is a string', connecting({ tls: 'false' })],
  ['tls settings', connecting({ tls: { key: 'secret', cert: 'secret' } })],
  ['sasl.mechanism is "plain"', connecting({ sasl: { mechanism: 'plain', username: 'u', password: 'secret' } })],
  ['sasl.password is undefined', connecting({ sasl: { mechanism: 'PLAIN', username: 'u' } })],
  ['sasl.token is a string', connecting({ sasl: { mechanism: 'OAUTHBEARER', token: 'secret' } })],
  ['no option named listen', connecting({ listen: true })],
  ['options of connect()', () => connect('secret:9092')],
  ['dir is a number', () => connect({ dir: 5 })],
  ["topic's name is undefined", () => kf.table()],
  ["topic's name is an object", () => kf.table({ topic: 't' })],
  ['options of table()', opening(null)],
  ['no option named readonly', opening({ readonly: true })],
  ['readOnly is a string', opening({ readOnly: 'false' })],
  ['value is a function', opening({ value: json })],
  ['key is a string', opening({ key: 'string' })],
  ['store is a function', opening({ store: memory })],
  ['group is null', opening({ group: null })],
  ['no option named groupId', opening({ group: { groupId: 'g' } })],
  ['visibleWithinMs is NaN', opening({ visibleWithinMs: Number.NaN })],
  ['onProgress', opening({ onProgress: true })],
  ['signal', opening({ signal: new AbortController() })],
  ['options of watch()', async () => (await kf.table('t')).watch('key')],
  ['value is a string', () => kf.producer({ value: 'json' })],
  ['no option named acks', () => kf.producer({ acks: 0 })],
  ['not an object', sending('t')],
  ["topic's name is undefined", sending({ key: 'k', value: 1 })],
  ['header "n" is a number', sending({ topic: 't', key: 'k', value: 1, headers: { n: 5 } })],
  ['header "u" is undefined', sending({ topic: 't', key: 'k', value: 1, headers: { u: undefined } })],
  ['headers are an array', sending({ topic: 't', key: 'k', value: 1, headers: ['a'] })],
  ['no option named fromBeginning', consuming({ fromBeginning: true })],
  ['retry is a number', consuming({ retry: 3 })],
  ['onFailure', consuming({ onFailure: 'skip' })],
  ['no option named numPartitions', () => kf.topics.create('u', { policy: 'compact', numPartitions: 3 })],
  ["topic's name is a number", () => kf.topics.create(5, { policy: 'compact' })],
  ['config is undefined', () => kf.topics.configure('t')],
  ['partitions is undefined', () => kf.topics.addPartitions('t')],
  ['partition is 7', () => kf.topics.deleteRecords('t', { 7: 0 })],
  ['offset is -1', () => kf.topics.deleteRecords('t', { 0: -1 })],
  ['before is a number', () => kf.topics.deleteRecords('t', 5)],
])('a mistake is named: %s', async (cause, call) => {
  const error = await (async () => call())().catch((error) => error)
  expect(error).toBeInstanceOf(KeyfoldError)
  expect(error.message).toContain(cause)
  expect(error.message).not.toContain('secret')
})

test('a setting that is undefined is left out', async () => {
  await kf.topics.create('v', { policy: 'compact', config: { 'segment.ms': undefined } })
  await kf.topics.configure('v', { 'retention.ms': undefined, 'delete.retention.ms': 1 })
  expect((await kf.topics.describe('v')).overrides).toEqual({ 'cleanup.policy': 'compact', 'delete.retention.ms': '1' })
})
