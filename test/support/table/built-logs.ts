// Logs that only a cleaner or an unlucky election leaves, and a simulation that mixes all such events.
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { string } from '../../../src/index.js'
import { ModelKafka } from '../model-kafka.js'
import { waitFor } from '../wait.js'
import { crashing, type StoreKind, stateOf } from './helpers.js'

const open = (kf, store, options = {}) => kf.table('model', { value: string(), readOnly: true, store, ...options })
const fig = { offset: 0, key: 'fig', value: '1' }

export function builtLogSuite({ name, place, isDurable }: StoreKind, simulations: number) {
  describe(`hand-built logs, ${name}`, () => {
    test('a batch whose tail was compacted away', async () => {
      const kafka = new ModelKafka()
      kafka.partitions[0].add({ baseOffset: 0, lastOffsetDelta: 4, compression: 'gzip', records: [fig] })
      kafka.partitions[0].add({
        baseOffset: 900_000,
        lastOffsetDelta: 0,
        records: [{ offset: 900_000, key: 'yam', value: '2' }],
      })
      kafka.batchesPerFetch = 1
      kafka.allowance = 2
      await using kf = await kafka.connect()
      const table = await open(kf, place()())
      expect(await stateOf(table)).toEqual({ fig: '1', yam: '2' })
      expect(table.status.partitions[0].position).toBe(900_001)
    })

    test('a batch with no records', async () => {
      const kafka = new ModelKafka()
      kafka.partitions[0].append(fig)
      kafka.partitions[0].add({ baseOffset: 1, lastOffsetDelta: 5, records: [] })
      kafka.partitions[0].append({ key: 'yam', value: '2' })
      Object.assign(kafka, { batchesPerFetch: 1, allowance: 2 })
      await using kf = await kafka.connect()
      const table = await open(kf, place()(), { wait: false })
      await waitFor(() => table.status.partitions[0]?.position === 7, { intervalMs: 1 })
      kafka.allowance = 1
      await table.ready
      expect(await stateOf(table)).toEqual({ fig: '1', yam: '2' })
    })

    test('a last offset that holds no batch at all', async () => {
      const kafka = new ModelKafka(2)
      kafka.partitions[0].append(fig)
      kafka.partitions[0].end = 2
      await using kf = await kafka.connect()
      const table = await open(kf, place()())
      expect(await stateOf(table)).toEqual({ fig: '1' })
      expect(table.status.lag).toBe(0)
    })

    test('a gap raises the target, since the record that replaced a missing one may lie beyond it', async () => {
      const kafka = new ModelKafka()
      const [partition] = kafka.partitions
      for (const key of ['fig', 'yam', 'nut']) partition.append({ key, value: 'old' })
      Object.assign(kafka, { batchesPerFetch: 1, allowance: 1 })
      await using kf = await kafka.connect()
      const table = await open(kf, place()(), { wait: false })
      await waitFor(() => table.status.partitions[0]?.position === 1, { intervalMs: 1 })
      partition.append({ key: 'yam', value: 'new' })
      partition.clean(0, 4, kafka.clock.time, kafka.retentionMs)
      kafka.allowance = 1
      await waitFor(() => table.status.partitions[0].position === 3, { intervalMs: 1 })
      expect(table.status).toMatchObject({ state: 'restoring', partitions: [{ target: 4 }] })
      kafka.allowance = 1
      await table.ready
      expect(await stateOf(table)).toEqual({ fig: 'old', nut: 'old', yam: 'new' })
    })

    test('a batch with a wrong CRC fails the restore, and is named', async () => {
      const kafka = new ModelKafka()
      kafka.partitions[0].append(fig)
      kafka.partitions[0].append(fig)
      kafka.tamper = (batches) => batches[1]?.fill(0x78, batches[1].length - 2, batches[1].length - 1)
      await using kf = await kafka.connect()
      await expect(open(kf, place()())).rejects.toMatchObject({
        code: 'CORRUPT_BATCH',
        details: { topic: 'model', partition: 0, offset: 1 },
      })
    })

    test('a truncated log is rebuilt, even when it has grown past the old position', async () => {
      const kafka = new ModelKafka()
      const [partition] = kafka.partitions
      for (const key of ['fig', 'lost']) partition.append({ key, value: '1' })
      await using kf = await kafka.connect()
      const table = await open(kf, place()())
      partition.changeLeader(1)
      for (const key of ['nut', 'pea']) partition.append({ key, value: '1' })
      await table.sync()
      expect(await stateOf(table)).toEqual({ fig: '1', nut: '1', pea: '1' })
      expect(table.status.rebuildReason).toBe('log-truncated')
    })

    test('a ghost is dropped although the leader changes to a replica that still has its value', async () => {
      const kafka = new ModelKafka()
      const [partition] = kafka.partitions
      kafka.retentionMs = 0
      partition.append(fig)
      await using kf = await kafka.connect()
      const table = await open(kf, place()())
      kafka.allowance = 0
      partition.append({ key: 'fig', value: null })
      partition.append({ key: 'yam', value: '2' })
      for (const _ of [1, 2]) partition.clean(0, 3, kafka.clock.time, 0)
      kafka.allowance = 1
      await waitFor(() => table.status.state === 'repairing', { intervalMs: 1 })
      expect(await table.get('fig')).toBe('1')
      partition.changeLeader()
      kafka.allowance = Number.POSITIVE_INFINITY
      await table.sync()
      expect(await stateOf(table)).toEqual({ yam: '2' })
    })

    test('a tombstone retention that was lowered during the restore is noticed', async () => {
      const kafka = new ModelKafka()
      const [partition] = kafka.partitions
      for (const record of [fig, { key: 'fig', value: null }, { key: 'yam', value: '2' }]) partition.append(record)
      Object.assign(kafka, { batchesPerFetch: 1, allowance: 1 })
      await using kf = await kafka.connect()
      const table = await open(kf, place()(), { wait: false })
      await waitFor(() => table.status.partitions[0]?.position === 1, { intervalMs: 1 })
      kafka.retentionMs = 0
      for (const _ of [1, 2]) partition.clean(0, 3, kafka.clock.time, 0)
      kafka.allowance = Number.POSITIVE_INFINITY
      await table.ready
      expect(await stateOf(table)).toEqual({ yam: '2' })
    })

    const partition = fc.nat(1)
    const step = fc.oneof(
      {
        weight: 8,
        arbitrary: fc.record({
          do: fc.constant('write'),
          partition,
          keys: fc.array(fc.tuple(fc.nat(5), fc.boolean()), { minLength: 1, maxLength: 3 }),
        }),
      },
      {
        weight: 5,
        arbitrary: fc.record({
          do: fc.constant('clean'),
          partition,
          replica: fc.nat(1),
          spare: fc.nat(2),
          waitMs: fc.constantFrom(0, 40, 150),
        }),
      },
      {
        weight: 4,
        arbitrary: fc.record({
          do: fc.constant('fetch'),
          count: fc.integer({ min: 1, max: 3 }),
          batches: fc.constantFrom(1, 2, 100),
        }),
      },
      { weight: 2, arbitrary: fc.record({ do: fc.constant('tick'), ms: fc.constantFrom(1, 30, 60, 500) }) },
      fc.record({ do: fc.constant('elect'), partition }),
      fc.record({ do: fc.constantFrom('crash', 'restart', 'check') }),
      fc.record({ do: fc.constant('trim'), partition, by: fc.nat(2) }),
    )

    test('a ready table equals a fresh replay through fetches, cleans, clock moves, leader changes and crashes', async () => {
      let repairs = 0
      const run = async (retentionMs, steps) => {
        const kafka = Object.assign(new ModelKafka(2), { retentionMs, allowance: 0 })
        const store = place()
        await using kf = await kafka.connect()
        let table = await open(kf, store(), { wait: false })
        for (const [at, step] of [...steps, { do: 'check' }].entries()) {
          const partition = kafka.partitions[step.partition]
          if (step.do === 'write')
            partition.append(
              ...step.keys.map(([id, isSet]) => ({ key: `${step.partition}-${id}`, value: isSet ? `v${at}` : null })),
            )
          if (step.do === 'tick') kafka.clock.time += step.ms
          if (step.do === 'elect') partition.changeLeader()
          if (step.do === 'trim') partition.start = Math.min(partition.end, partition.start + step.by)
          if (step.do === 'clean') {
            partition.clean(step.replica, partition.end - step.spare, kafka.clock.time, retentionMs)
            kafka.clock.time += step.waitMs
            partition.clean(step.replica, partition.end - step.spare, kafka.clock.time, retentionMs)
          }
          if (step.do === 'fetch') {
            Object.assign(kafka, { allowance: step.count, batchesPerFetch: step.batches })
            await waitFor(() => kafka.allowance <= 0, { intervalMs: 1, timeoutMs: 20_000 })
          }
          if (step.do === 'crash' || step.do === 'restart') {
            repairs += table.status.repairs
            await table.close()
            table = await open(kf, step.do === 'crash' ? crashing(store()) : store(), { wait: false })
          }
          if (step.do === 'check') {
            kafka.allowance = Number.POSITIVE_INFINITY
            await table.sync({ signal: AbortSignal.timeout(20_000) })
            expect(await stateOf(table)).toEqual(kafka.replay())
            kafka.allowance = 0
          }
        }
        repairs += table.status.repairs
      }
      const property = fc.asyncProperty(
        fc.constantFrom(0, 100, 100, 1000),
        fc.array(step, { minLength: 25, maxLength: 60 }),
        run,
      )
      const numRuns = Number(process.env.KEYFOLD_SIMULATIONS ?? simulations)
      await fc.assert(property, { seed: isDurable ? 7 : 8, numRuns, endOnFailure: true })
      expect(repairs).toBeGreaterThan(0)
    }, 600_000)
  })
}
