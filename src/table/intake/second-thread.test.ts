import { availableParallelism } from 'node:os'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import fc from 'fast-check'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { builtCli } from '../../../test/support/cli.js'
import { waitFor } from '../../../test/support/wait.js'
import { Sender } from '../../client/write/sender.js'
import * as source from '../../index.js'
import { KeyIndex } from '../../keys/key-index.js'
import { startTestBroker } from '../../testing/index.js'
import { MemoryStore } from '../stores/memory-store.js'

test('a store that absorbs another equals one that read both', async () => {
  const record = fc.record({
    key: fc.nat(300),
    partition: fc.nat(3),
    timestamp: fc.nat(3),
    size: fc.option(fc.nat(600)),
  })
  const contents = (store) =>
    [...store.scan()]
      .flat()
      .map((copy) => `${copy.key} ${copy.partition} ${copy.offset} ${copy.value}`)
      .sort()
  await fc.assert(
    fc.asyncProperty(fc.array(record, { maxLength: 900, size: 'max' }), async (records) => {
      const [whole, mine] = [new MemoryStore(), new MemoryStore()]
      const theirs = new MemoryStore(new KeyIndex(mine.index.seed))
      const put = (store, { key, size, ...place }, offset) => {
        const copy = {
          key: Buffer.from(`k${key}`),
          value: size === null ? null : Buffer.alloc(size, 65 + (offset % 26)),
          offset,
          ...place,
        }
        store.put(Buffer.from(`k${key % 200}`), copy)
      }
      for (const [offset, fields] of records.entries()) {
        for (const store of [whole, fields.partition < 2 ? mine : theirs]) put(store, fields, offset)
      }
      await mine.absorb(theirs.parts)
      expect([mine.size, contents(mine)]).toEqual([whole.size, contents(whole)])
      for (const [at, fields] of records.slice(0, 200).entries())
        for (const store of [whole, mine]) put(store, fields, 1000 + at)
      expect([mine.size, contents(mine)]).toEqual([whole.size, contents(whole)])
    }),
    { seed: 10, numRuns: 30 },
  )
})

const RECORDS = 3_000_000
const KEYS = 100_003
let broker
const expected = new Map()

beforeAll(async () => {
  broker = await startTestBroker({ alignTimestamps: false })
  const kf = await broker.connect()
  await kf.topics.create('t', { policy: 'compact', partitions: 4 })
  const sender = new Sender(kf.cluster)
  const [key, value] = [Buffer.alloc(4), Buffer.alloc(4)]
  for (let i = 0; i < RECORDS; i++) {
    const id = i % KEYS
    key.writeInt32BE(id)
    value.writeInt32BE(i)
    // Every hundredth key wanders between partitions, and so ends up in both threads.
    sender.queue('t', (id % 100 === 0 ? i : id) % 4).append(key, i % 7 === 0 ? null : value, i)
    if (i >= RECORDS - KEYS && i % 7 !== 0) expected.set(id, i)
    if (sender.isBacklogged) await sender.drain()
  }
  await sender.flush()
})
afterAll(() => broker.close())

async function restoreWith({ connect, int32 }, { canonical } = {}) {
  const messages = []
  const log = (_, message) => messages.push(message)
  await using kf = await connect({
    brokers: broker.brokers,
    logger: { debug: log, info: log, warn: log, error: log },
  })
  const table = await kf.table('t', { key: { ...int32(), canonical }, value: int32() })
  expect([table.size, table.status.records]).toEqual([expected.size, RECORDS])
  expect([...table].filter(([key, value]) => expected.get(key) !== value)).toEqual([])
  return messages
}

test.runIf(availableParallelism() > 1)('a large restore is shared with a second thread', async () => {
  const built = await import(/* @vite-ignore */ `${pathToFileURL(join(dirname(await builtCli()), 'index.js'))}`)
  // On a busy machine the table may be done before the thread has started, which is right too.
  await waitFor(async () => (await restoreWith(built)).includes('a second thread shared the restore'), {
    timeoutMs: 50_000,
  })
})

test.runIf(availableParallelism() > 1)('so is one of keys that only their codec knows', async () => {
  const built = await import(/* @vite-ignore */ `${pathToFileURL(join(dirname(await builtCli()), 'index.js'))}`)
  const options = { canonical: (key) => Buffer.from(key).reverse() }
  await waitFor(async () => (await restoreWith(built, options)).includes('a second thread shared the restore'), {
    timeoutMs: 50_000,
  })
})

test('a thread that cannot start costs nothing but time', async () => {
  // The source tree has no worker file, and neither has an application that bundles keyfold.
  expect(await restoreWith(source)).not.toContain('a second thread shared the restore')
})
