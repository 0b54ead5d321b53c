import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import {
  batchOf,
  inTransaction,
  openTestStore,
  readBatches,
  readCommitted,
  START_MS,
  testLog,
} from '../../../test/support/log.js'
import { tempDir } from '../../../test/support/paths.js'
import { waitFor } from '../../../test/support/wait.js'
import { MarkerType } from '../../protocol/batch.js'
import { BatchBuilder } from '../../protocol/batch-builder.js'
import { COMPRESSIONS, prepareCompression } from '../../protocol/compression.js'

const compact = { 'cleanup.policy': 'compact' }
const DAY_MS = 86_400_000

/** Every byte under the folder. */
function onDisk(dir: string): string {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  return files.map((file) => readFileSync(join(file.parentPath, file.name), 'latin1')).join()
}

test('an idle topic loses its replaced value, and later its tombstone', async () => {
  const t = await testLog({
    ...compact,
    'segment.ms': 1000,
    'max.compaction.lag.ms': 1000,
    'delete.retention.ms': 1000,
  })
  for (const record of ['fig=1', 'yam=2', 'fig=null']) await t.write([record])
  await t.advance(999)
  expect(t.log.describe()).toMatchObject({ waitingFor: 'active-segment', waitingUntilMs: START_MS + 1000 })
  expect(await t.contents()).toHaveLength(3)
  await t.advance(1)
  expect(await t.contents()).toEqual(['1 yam=2', '2 fig=null'])
  await t.reopen()
  await t.advance(999)
  expect(t.log.describe()).toMatchObject({ waitingFor: 'tombstone-retention', waitingUntilMs: START_MS + 2000 })
  expect(await t.contents()).toEqual(['1 yam=2', '2 fig=null'])
  await t.advance(1)
  expect(await t.contents()).toEqual(['1 yam=2'])
  expect(t.log.describe()).toMatchObject({ waitingFor: 'nothing-dirty', logStartOffset: 0, highWatermark: 3 })
  expect((await readBatches(t.log)).at(-1)).toMatchObject({ nextOffset: 3, records: [], horizonMs: undefined })
})

test.each(['kept', 'null'])(
  'passes replaced records of every length prefix, up to a last value of %s',
  async (last) => {
    const t = await testLog({ ...compact, 'max.message.bytes': 8_000_000 })
    const sizes = [0, 55, 56, 57, 58, 8183, 8184, 8185, 1_048_600]
    const records = sizes.flatMap((size, i) => [`a=${'x'.repeat(size)}`, `k${i}=${'y'.repeat(size)}`])
    await t.write([...records, 'a=null', `a=${last}`])
    expect(await t.log.compact()).toMatchObject({ recordsRemoved: sizes.length + 1, tombstonesRemoved: 1 })
    const kept = sizes.map((_, i) => `${2 * i + 1} ${records[2 * i + 1]}`)
    expect(await t.contents()).toEqual([...kept, `${records.length + 1} a=${last}`])
    const horizonMs = last === 'null' ? START_MS + DAY_MS : undefined
    expect(await readBatches(t.log)).toMatchObject([{ maxTimestamp: START_MS, horizonMs }])
  },
)

test('a key map smaller than a segment takes more passes, and other topics are still cleaned', async () => {
  const t = await testLog(compact, { cleaner: { memoryBytes: 100 * 32 + 2048 } })
  const other = await t.store.createTopic({ name: 'u', partitions: 1, configs: compact })
  await other.partitions[0].append(batchOf(['a=1', 'a=2']))
  const keys = Array.from({ length: 1000 }, (_, i) => `key${i}`)
  await Promise.all(['v1', 'v2'].flatMap((value) => keys.map((key) => t.write([`${key}=${value}`]))))
  await t.advance(7 * DAY_MS)
  expect(await t.contents()).toEqual(keys.map((key, i) => `${1000 + i} ${key}=v2`))
  expect(t.log.counters.cleans).toBeGreaterThan(9)
  expect(await readCommitted(other.partitions[0])).toMatchObject([{ text: 'a=2' }])
})

describe('deadlines, by the bytes on disk', () => {
  const lags = {
    ...compact,
    'max.compaction.lag.ms': 10_000,
    'delete.retention.ms': 5000,
    'min.cleanable.dirty.ratio': 1,
  }

  test('on an idle topic', async () => {
    using dir = tempDir()
    const t = await testLog(lags, { dir: dir.path })
    for (const record of ['ada=first-secret', 'ada=second', 'erased-key=third-secret', 'erased-key=null']) {
      await t.write([record])
    }
    await t.advance(10_000)
    expect(onDisk(dir.path)).not.toContain('secret')
    await t.advance(4999)
    expect(onDisk(dir.path)).toContain('erased-key')
    await t.advance(1)
    expect(onDisk(dir.path)).not.toContain('erased-key')
    expect(onDisk(dir.path)).toContain('second')
    await t.store.close()
  })

  test.each([
    [4000, 0],
    [10_000, 0],
    [4000, 3_000_000],
  ])('under steady writes with a minimum lag of %i ms and timestamps %i ms ahead', async (minLagMs, aheadMs) => {
    const t = await testLog({ ...lags, 'min.compaction.lag.ms': minLagMs })
    const stepMs = 500
    const slackMs = 1000
    for (let step = 0; step < 90; step++) {
      const timestamp = t.clock.nowMs + aheadMs
      await t.write([`hot=<value ${step}>`, `<key ${step}>=null`], { timestamp })
      await t.advance(stepMs)
      const bytes = Buffer.concat([...t.disk.files().values()]).toString('latin1')
      for (let old = 0; old <= step; old++) {
        const ageMs = (step + 1 - old) * stepMs
        const [hasValue, hasTombstone] = [bytes.includes(`<value ${old}>`), bytes.includes(`<key ${old}>`)]
        // A value is replaced one step after it was written.
        if (ageMs - stepMs < minLagMs) expect(hasValue).toBe(true)
        if (ageMs - stepMs >= 10_000 + slackMs) expect(hasValue).toBe(false)
        if (ageMs < minLagMs + 5000) expect(hasTombstone).toBe(true)
        if (ageMs >= 15_000 + slackMs) expect(hasTombstone).toBe(false)
      }
      expect(t.log.describe().overdue).toBe(false)
    }
  })

  test('in the background, with nobody asking', async () => {
    const t = await testLog(lags, { cleaner: { intervalMs: 5 } })
    await t.write(['a=1', 'a=2'])
    t.clock.nowMs += 10_000
    await waitFor(async () => (await t.contents()).length === 1)
    await t.store.close()
  })
})

test('the dirty ratio must be exceeded, unless a clean is asked for', async () => {
  const t = await testLog({ ...compact, 'segment.bytes': 80 })
  for (const record of ['a=1', 'b=1']) await t.write([record])
  await t.advance(0)
  await t.write(['b=2'])
  await t.advance(0)
  expect(t.log.describe()).toMatchObject({ waitingFor: 'below-ratio', dirtyRatio: 0.5, cleanableBytes: 70 })
  expect(await t.log.compact()).toMatchObject({ bytesBefore: 210, bytesAfter: 140, recordsRemoved: 1 })
})

test('compacting now honours the minimum lag', async () => {
  const t = await testLog({ ...compact, 'min.compaction.lag.ms': 60_000 })
  await t.write(['a=1', 'a=null', 'a=2'])
  expect(await t.log.compact()).toMatchObject({
    recordsRemoved: 0,
    waitingFor: 'min-lag',
    waitingUntilMs: START_MS + 60_000,
  })
  t.clock.nowMs += 60_000
  expect(await t.log.compact()).toMatchObject({ recordsRemoved: 2, tombstonesRemoved: 1 })
})

test.each(COMPRESSIONS)('a rewritten %s batch keeps its identity, timestamps and headers', async (compression) => {
  await prepareCompression(compression)
  const t = await testLog({ ...compact, 'delete.retention.ms': '9223372036854775807' })
  const builder = new BatchBuilder()
  for (let i = 0; i < 300; i++) {
    const headers = [{ name: 'trace', value: Buffer.from(`header-${i}`) }]
    builder.append(Buffer.from(`k${i}`), i === 200 ? null : Buffer.from('v'), START_MS - 300 + i, headers)
  }
  await t.log.append(builder.finish({ compression, producerId: 3, producerEpoch: 0, baseSequence: 0 }))
  const [before] = await readBatches(t.log)
  await t.write(['k0=w', 'k299=w'])
  await t.log.compact()
  const [after] = await readBatches(t.log)
  expect(after).toEqual({
    ...before,
    records: before.records.slice(1, -1),
    maxTimestamp: START_MS - 2,
    horizonMs: 2 ** 50,
  })
  if (compression === 'none') expect(Buffer.concat([...t.disk.files().values()]).includes('header-200')).toBe(true)
})

test('an output of many buffers is all on disk before it replaces its input', async () => {
  const t = await testLog(compact)
  const value = 'x'.repeat(100_000)
  await Promise.all(Array.from({ length: 120 }, (_, i) => t.write([`k${i % 110}=${value}`])))
  t.disk.before = (operation) => operation === 'write' && setTimeout(2)
  await t.log.compact()
  const store = await openTestStore({ fileSystem: t.disk.afterPowerLoss(() => 0) })
  const records = await readCommitted(store.topics()[0].partitions[0])
  expect(records.map(({ offset }) => offset)).toEqual(Array.from({ length: 110 }, (_, i) => 10 + i))
})

test('records without a key, from before the topic was compacted, go', async () => {
  const t = await testLog()
  await t.write(['null=1', '=2', 'a=3'])
  expect(await t.log.compact()).toMatchObject({ recordsRemoved: 0, waitingFor: 'not-compacted' })
  await t.store.alterConfig('t', () => compact)
  await t.log.compact()
  expect(await t.contents()).toEqual(['1 =2', '2 a=3'])
})

describe('transactions', () => {
  const shape = async (log: Parameters<typeof readBatches>[0]) =>
    (await readBatches(log)).map(({ baseOffset, records, marker, horizonMs }) => {
      const content = marker === undefined ? records.map(({ text }) => text).join() : ['abort', 'commit'][marker]
      return `${baseOffset} ${content || 'empty'}${horizonMs ? ' stamped' : ''}`
    })

  test('an open one stops the cleaner, and shows as overdue', async () => {
    const t = await testLog({ ...compact, 'max.compaction.lag.ms': 1000 })
    await t.write(['a=1'])
    await t.write(['a=2'], inTransaction(1))
    await t.advance(60_000)
    expect(t.log.describe()).toMatchObject({ waitingFor: 'open-transaction', overdue: true })
    await t.log.appendMarker({ type: MarkerType.Commit, producerId: 1, producerEpoch: 0 })
    await t.advance(0)
    expect(await t.contents()).toEqual(['1 a=2'])
  })

  test('aborted data goes at once, its marker two passes later, and a last batch leaves its header', async () => {
    const t = await testLog({ ...compact, 'delete.retention.ms': 1000 })
    await t.write(['a=1'])
    await t.write(['a=aborted'], inTransaction(1))
    await t.log.appendMarker({ type: MarkerType.Abort, producerId: 1, producerEpoch: 0 })
    await t.write(['b=1'], inTransaction(1, 1))
    await t.log.appendMarker({ type: MarkerType.Commit, producerId: 1, producerEpoch: 0 })
    const cleanAgain = async (ms: number) => {
      await t.advance(ms)
      await t.write(['b=2'])
      await t.log.compact()
      return (await shape(t.log)).slice(0, -1)
    }
    expect(await cleanAgain(0)).toEqual(['0 a=1', '2 abort', '3 empty', '4 commit'])
    expect(await cleanAgain(0)).toEqual(['0 a=1', '2 abort stamped', '3 empty', '4 commit'])
    expect(await cleanAgain(1000)).toEqual(['0 a=1', '3 empty', '4 commit'])
    await t.reopen()
    expect((await t.write(['b=1'], inTransaction(1, 1))).baseOffset).toBe(3)
    expect(await cleanAgain(DAY_MS)).toEqual(['0 a=1', '4 commit'])
    expect(await cleanAgain(0)).toEqual(['0 a=1', '4 commit stamped'])
    expect(await cleanAgain(1000)).toEqual(['0 a=1'])
  })
})

test('damage makes one partition uncleanable, is not given a fresh CRC, and stops no other', async () => {
  const t = await testLog(compact)
  const { partitions } = await t.store.createTopic({ name: 'u', partitions: 1, configs: compact })
  for (const log of [t.log, partitions[0]]) await log.append(batchOf(['a=1', 'a=2']))
  const path = '/data/t-0/00000000000000000000.log'
  await (await t.disk.open(path, 'r+')).writev([Buffer.from('b')], 66)
  await t.advance(7 * DAY_MS)
  expect(t.log.describe()).toMatchObject({ uncleanable: true, waitingFor: 'uncleanable' })
  await expect(t.log.compact()).rejects.toThrow(path)
  expect(await readCommitted(partitions[0])).toHaveLength(1)
})

describe('retention', () => {
  test('by time takes whole segments, the active one and latest values too', async () => {
    const t = await testLog({ 'cleanup.policy': 'compact,delete', 'retention.ms': 1000, 'segment.bytes': 80 })
    await t.write(['a=1'])
    await t.advance(500)
    await t.write(['b=1'])
    await t.advance(500)
    expect(t.log.logStartOffset).toBe(0)
    await t.advance(1)
    expect(await t.contents()).toEqual(['1 b=1'])
    await t.advance(500)
    expect([t.log.logStartOffset, t.log.highWatermark]).toEqual([2, 2])
    expect([...t.disk.files().keys()].filter((path) => path.endsWith('.log'))).toEqual([])
    await t.reopen()
    expect((await t.write(['c=1'])).baseOffset).toBe(2)
  })

  test('by size keeps at least that many bytes', async () => {
    const t = await testLog({ 'retention.bytes': 141, 'segment.bytes': 80 })
    for (let i = 0; i < 5; i++) await t.write([`a=${i}`])
    await t.advance(0)
    expect([t.log.logStartOffset, t.log.sizeBytes]).toEqual([2, 210])
  })

  test('gives records that arrive old five minutes, and spares a topic that is only compacted', async () => {
    const [deleting, compacting] = [await testLog(), await testLog(compact)]
    for (const t of [deleting, compacting]) {
      await t.write(['a=1'], { timestamp: 1000 })
      await t.advance(299_999)
      expect(t.log.logStartOffset).toBe(0)
      await t.advance(1)
    }
    expect([deleting.log.logStartOffset, compacting.log.logStartOffset]).toEqual([1, 0])
  })
})

test('a clean on demand reports what it removed, however often the broker looks for work meanwhile', async () => {
  using dir = tempDir('cleaner')
  const t = await testLog(compact, { dir: dir.path })
  for (const record of ['fig=1', 'fig=2', 'fig=3']) await t.write([record])
  let isDone = false
  const poll = () => {
    t.log.upkeep.poll()
    if (!isDone) setImmediate(poll)
  }
  setImmediate(poll)
  const report = await t.log.compact().finally(() => {
    isDone = true
  })
  await t.store.close()
  expect(report.recordsRemoved).toBe(2)
})
