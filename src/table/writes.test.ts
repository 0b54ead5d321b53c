import { getEventListeners } from 'node:events'
import { expect, test } from 'vitest'
import { tempDir } from '../../test/support/paths.js'
import { waitFor } from '../../test/support/wait.js'
import { deferred } from '../base/async.js'
import { TransactionalWriter } from '../client/write/transactions.js'
import { bytes, json, lmdb, memory, string } from '../index.js'
import { MAX_REQUEST_BYTES } from '../protocol/limits.js'
import { startTestBroker } from '../testing/index.js'
import { TOMBSTONES_PER_SWEEP } from './limits.js'

async function setUp() {
  const broker = await startTestBroker()
  const kf = await broker.connect()
  await kf.topics.create('t', { policy: 'compact' })
  return { broker, kf, [Symbol.asyncDispose]: () => broker.close() }
}

test.each(['memory', 'LMDB'])('a key that is set again after a split and a delete is in a replay: %s', async (kind) => {
  await using env = await setUp()
  const dir = tempDir('split')
  await env.kf.producer().send({ topic: 't', key: 'user-42', value: 1, timestamp: env.broker.clock.now() + 60_000 })
  await env.kf.topics.addPartitions('t', 12, { force: true })
  const table = await env.kf.table('t', { store: kind === 'LMDB' ? lmdb({ dir: dir.path }) : memory() })
  try {
    await table.delete('user-42')
    await table.set('user-42', 2)
    expect([table.get('user-42'), (await env.kf.table('t')).get('user-42')]).toEqual([2, 2])
  } finally {
    await table.close()
    dir.remove()
  }
})

test('a write outranks the tombstones that another writer left in several partitions', async () => {
  await using env = await setUp()
  await env.kf.topics.addPartitions('t', 12, { force: true })
  const tombstone = { topic: 't', key: 'user-42', value: null, timestamp: env.broker.clock.now() + 60_000 }
  await Promise.all([0, 4].map((partition) => env.kf.producer().send({ ...tombstone, partition })))
  await (await env.kf.table('t')).set('user-42', 2)
  expect((await env.kf.table('t')).get('user-42')).toBe(2)
})

test('a write to a table whose topic is gone fails at its deadline, and is not written later', async () => {
  await using env = await setUp()
  const table = await env.kf.table('t', { visibleWithinMs: 50 })
  await env.kf.topics.delete('t')
  await waitFor(() => table.status.waitingFor === 'topic')
  const outcomes = await Promise.allSettled([table.set('a', 1), table.delete('b')])
  const refusal = { reason: { code: 'NOT_READY', message: expect.stringContaining('does not exist') } }
  expect(outcomes).toMatchObject([refusal, refusal])
  await env.kf.topics.create('t', { policy: 'compact' })
  await table.sync()
  expect(table.status.records).toBe(0)
})

test('a write to a table that an open transaction keeps from being ready fails at its deadline', async () => {
  await using env = await setUp()
  const writer = await TransactionalWriter.open(env.kf.cluster, { transactionalId: 'open' })
  writer.sender.queue('t', 0).append(Buffer.from('k'), Buffer.from('1'), env.broker.clock.now())
  await writer.sender.flush()
  const table = await env.kf.table('t', { wait: false, visibleWithinMs: 50 })
  await waitFor(() => table.status.waitingFor === 'transaction')
  await expect(table.set('a', 1)).rejects.toMatchObject({
    code: 'NOT_READY',
    message: expect.stringContaining('transaction'),
  })
})

test('a transaction waits for a read-only table only as long as that one says', async () => {
  await using env = await setUp()
  const writer = await TransactionalWriter.open(env.kf.cluster, { transactionalId: 'open' })
  writer.sender.queue('t', 0).append(Buffer.from('k'), Buffer.from('1'), env.broker.clock.now())
  await writer.sender.flush()
  const table = await env.kf.table('t', { readOnly: true, wait: false, visibleWithinMs: 50 })
  // Well below the default.
  const signal = AbortSignal.timeout(20_000)
  await expect(env.kf.transaction((tx) => tx.get(table, 'k'), { signal })).rejects.toMatchObject({ code: 'NOT_READY' })
})

test('closing delivers a write that was started while the table was still restoring', async () => {
  await using env = await setUp()
  const table = await env.kf.table('t', { wait: false })
  const written = table.set('k', 1)
  await table.close()
  expect(await written).toEqual({ partition: 0, offset: 0 })
})

test('a table that is opened with an aborted signal creates no topic', async () => {
  await using env = await setUp()
  const reason = new Error('stop')
  await expect(env.kf.table('new', { create: true, signal: AbortSignal.abort(reason) })).rejects.toBe(reason)
  expect(await env.kf.topics.list()).toHaveLength(1)
})

test('a write to a recreated topic is visible when it resolves, although the table had read further in the old', async () => {
  await using env = await setUp()
  const producer = env.kf.producer({ value: string() })
  await Promise.all(['a', 'b'].map((key) => producer.send({ topic: 't', key, value: 'old' })))
  const [held, released] = [deferred(), deferred()]
  const prepareDecode = (bytes, start, end) => {
    if (bytes.toString('utf8', start, end) !== 'hold') return undefined
    held.resolve()
    return released.promise
  }
  const table = await env.kf.table('t', { value: { ...string(), prepareDecode } })
  await producer.send({ topic: 't', key: 'c', value: 'hold' })
  await held.promise
  await env.kf.topics.delete('t')
  await env.kf.topics.create('t', { policy: 'compact' })
  const seen = table.set('a', 'new').then(() => table.get('a'))
  await waitFor(async () => (await env.kf.topics.describe('t')).partitions[0].endOffset === 1)
  released.resolve()
  expect(await seen).toBe('new')
})

test('a value that no request could carry is refused at once, and holds up no other', async () => {
  await using env = await setUp()
  const table = await env.kf.table('t', { value: bytes() })
  const outcomes = await Promise.allSettled([MAX_REQUEST_BYTES, 1].map((size) => table.set('k', Buffer.alloc(size))))
  expect(outcomes).toMatchObject([{ reason: { code: 'MESSAGE_TOO_LARGE' } }, { value: { offset: 0 } }])
})

test('any number of writes can share a signal, without a warning and without leaving listeners on it', async () => {
  await using env = await setUp()
  const table = await env.kf.table('t')
  const { signal } = new AbortController()
  const writes = Array.from({ length: 50 }, (_, i) => table.set(`${i}`, i, { signal }))
  expect(getEventListeners(signal, 'abort')).toHaveLength(1)
  await Promise.all(writes)
  await waitFor(() => getEventListeners(signal, 'abort').length === 0)
})

test('tombstones from a clock that runs ahead do not pile up', async () => {
  await using env = await setUp()
  const table = await env.kf.table('t')
  const producer = env.kf.producer()
  const deleteEarly = (key) => producer.send({ topic: 't', key, value: null, timestamp: env.broker.clock.now() + 500 })
  const isKept = (key) => table.supervisor.store.copiesOf(Buffer.from(key)).length > 0
  await deleteEarly('past')
  await table.sync()
  expect(isKept('past')).toBe(true)
  await env.broker.clock.advance(500)
  await Promise.all(Array.from({ length: TOMBSTONES_PER_SWEEP }, (_, i) => deleteEarly(`${i}`)))
  await waitFor(() => !isKept('past'))
  expect(isKept('0')).toBe(true)
})

test('under steady deletes, a table holds little more than the tombstones of the last five minutes', async () => {
  await using env = await setUp()
  const table = await env.kf.table('orders', { create: { partitions: 2 } })
  const held = () => [...table.supervisor.store.entries()].flat().length
  for (let minute = 0; minute < 8; minute++) {
    await env.broker.clock.advance('61s')
    await Promise.all(Array.from({ length: 1000 }, (_, i) => table.delete(`${minute}-${i}`)))
  }
  await waitFor(() => held() <= 6000)
  expect(held()).toBeGreaterThanOrEqual(5000)
})

test.each([
  ['a delete reaches', 1, (table) => table.delete({ a: 2, b: 1 }), []],
  ['an update reads', 2, (table) => table.update({ a: 2, b: 1 }, (value = '') => `${value}!`), ['theirs!']],
])('%s a spelling that another writer has only just written', async (_, partitions, write, values) => {
  await using env = await setUp()
  const released = deferred()
  let held: Promise<unknown> | undefined
  const value = { ...string(), prepareDecode: () => held }
  const table = await env.kf.table('spelled', { create: { partitions }, key: json(), value, partitioner: () => 0 })
  await table.update({ first: true }, () => null)
  held = released.promise
  const record = { topic: 'spelled', partition: partitions - 1, key: '{"b":1,"a":2}', value: 'theirs' }
  await env.kf.producer({ value: string() }).send(record)
  const written = write(table)
  // Room for a write that doesn't wait for its table to go first.
  for (let i = 0; i < 50; i++) await env.kf.topics.describe('spelled')
  held = undefined
  released.resolve()
  await written
  await env.broker.compact('spelled')
  await env.broker.clock.advance('2d')
  expect([...(await env.kf.table('spelled', { key: json(), value: string() })).values()]).toEqual(values)
})
