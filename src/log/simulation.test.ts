import { describe, expect, test, vi } from 'vitest'
import { openTestStore, seededRandom, testLog } from '../../test/support/log.js'
import {
  abortSteps,
  checkAfterCrash,
  checkLog,
  isTombstone,
  latestOf,
  type Step,
  send,
  Workload,
} from '../../test/support/log-model.js'
import { diskError, type SimulatedDisk } from '../../test/support/simulated-disk.js'
import { Code } from '../protocol/codes.js'
import { kafkaCodeOf } from './index.js'

// So that these short histories reach the files of aborted transactions.
vi.mock('./limits.js', async (real) => ({ ...(await real()), ABORTED_PER_FILE: 2, ABORTED_WINDOW_OFFSETS: 8 }))

const seeds = (count: number) =>
  Array.from({ length: count * Number(process.env.KEYFOLD_SEED_FACTOR ?? 1) }, (_, i) => i + 1)
const CHANGES = new Set(['create', 'write', 'truncate', 'sync', 'rename', 'remove', 'makeDir', 'syncDir'])

type TestLog = Awaited<ReturnType<typeof testLog>>

function configsFor(seed: number) {
  return {
    'cleanup.policy': ['compact', 'compact', 'compact,delete', 'delete'][seed % 4],
    'segment.bytes': 600,
    'delete.retention.ms': 1500,
    'max.compaction.lag.ms': 3000,
    'retention.bytes': 2000,
  }
}

test.each(seeds(40))('writes, transactions, cleans and restarts agree with a map: seed %i', async (seed) => {
  const workload = new Workload(seededRandom(seed))
  const minLagMs = workload.below(2) * 1000
  const cleaner = { memoryBytes: workload.below(2) ? 1 : undefined }
  const t = await testLog({ ...configsFor(seed), 'min.compaction.lag.ms': minLagMs }, { cleaner })
  const history: Step[] = []
  const append = (steps: Step[]) => Promise.all(steps.map((step) => history.push(step) && send(t.log, step)))
  const burst = () => append(Array.from({ length: workload.below(6) }, () => workload.next(t.clock.nowMs)))
  for (let round = 0; round < 40; round++) {
    const choice = workload.below(8)
    const work = choice === 0 ? t.log.compact() : t.advance(workload.below(1200))
    await burst()
    await Promise.all([work, burst()])
    if (choice === 1) await t.reopen()
    if (choice === 2 && t.log.topic.config.delete) await t.log.deleteBefore(workload.below(t.log.highWatermark))
    const { found, expected } = await checkLog(t.log, history)
    const youngerThan = (ms: number) => (record: { timestamp: number }) => record.timestamp + ms > t.clock.nowMs
    const tombstones = latestOf(expected).filter(isTombstone)
    const protectedOnes = [
      ...expected.filter(youngerThan(minLagMs)),
      ...tombstones.filter(youngerThan(minLagMs + 1500)),
    ]
    expect(found).toEqual(expect.arrayContaining(protectedOnes))
  }
  await append(abortSteps(t.log, t.clock.nowMs))
  await t.advance(3000)
  await t.advance(1500)
  const { found, expected } = await checkLog(t.log, history)
  if (t.log.topic.config.compact) expect(found).toEqual(latestOf(expected).filter((record) => !isTombstone(record)))
})

/** Writes, rolls, expires and cleans. Whatever fails for the disk's sake is sent again, in order. */
async function work(t: TestLog, seed: number, rounds: number, progress = { sent: [] as Step[], acknowledged: 0 }) {
  const workload = new Workload(seededRandom(seed))
  const survive = (error: unknown) => expect(kafkaCodeOf(error), String(error)).toBe(Code.KafkaStorageError)
  for (let round = 0; round < rounds; round++) {
    const upkeep = round % 3 === 2 ? t.log.compact().catch(survive) : t.advance(800)
    for (let i = 0; i < 4; i++) progress.sent.push(workload.next(t.clock.nowMs))
    while (progress.acknowledged < progress.sent.length) {
      const steps = progress.sent.slice(progress.acknowledged)
      await Promise.all(steps.map((step) => send(t.log, step).then(() => progress.acknowledged++, survive)))
    }
    await upkeep
  }
  return progress.sent
}

async function recovered(t: TestLog, fileSystem: SimulatedDisk) {
  const store = await openTestStore({ fileSystem, clock: t.clock })
  return store.topics()[0].partitions[0]
}

describe('power loss', () => {
  test.each(seeds(4))('at each file operation loses nothing acknowledged: seed %i', async (seed) => {
    const random = seededRandom(seed)
    const t = await testLog(configsFor(seed), { cleaner: { memoryBytes: seed % 2 ? undefined : 2300 } })
    const progress = { sent: [] as Step[], acknowledged: 0 }
    const crashes: { disk: SimulatedDisk; acknowledged: number; start: number }[] = []
    t.disk.before = (operation) => {
      if (!CHANGES.has(operation)) return
      crashes.push({ disk: t.disk.afterKill(), acknowledged: progress.acknowledged, start: t.log.logStartOffset })
    }
    await work(t, seed, 12, progress)
    await t.store.close()
    expect(crashes.length).toBeGreaterThan(100)
    for (const { disk, acknowledged, start } of crashes) {
      const log = await recovered(t, disk.afterPowerLoss(random))
      const held = await checkAfterCrash(log, progress.sent, acknowledged)
      expect(log.logStartOffset).toBeGreaterThanOrEqual(start)
      await log.compact()
      await checkLog(log, held)

      // A kill, and then a power loss during or after the recovery. What a reader could see must stay.
      let during: SimulatedDisk | undefined
      disk.before = (operation) => {
        if (CHANGES.has(operation) && random() < 0.3) during = disk.afterPowerLoss(random)
      }
      const seen = await checkAfterCrash(await recovered(t, disk), progress.sent, acknowledged)
      if (during) await checkAfterCrash(await recovered(t, during), progress.sent, acknowledged)
      await checkAfterCrash(await recovered(t, disk.afterPowerLoss(random)), progress.sent, seen.length)
    }
  })

  test('leaves each change to a topic done or not done', async () => {
    const random = seededRandom(5)
    const t = await testLog()
    const states: string[] = []
    const stateOf = (store: TestLog['store']) =>
      JSON.stringify(
        store.topics().map((one) => [one.id, one.overrides, one.partitions.map((log) => log.highWatermark)]),
      )
    const crashes: { disk: SimulatedDisk; step: number }[] = []
    t.disk.before = () => {
      for (let i = 0; i < 4; i++) crashes.push({ disk: t.disk.afterPowerLoss(random), step: states.length - 1 })
    }
    for (const change of [
      () => t.write(['a=1']),
      () => t.store.addPartitions('t', 2),
      () => t.store.alterConfig('t', () => ({ 'retention.ms': '-1' })),
      () => t.store.deleteTopic('t'),
      () => t.store.createTopic({ name: 't', partitions: 3 }),
      () => t.store.close(),
    ]) {
      states.push(stateOf(t.store))
      await change()
    }
    for (const { disk, step } of crashes) {
      const store = await openTestStore({ fileSystem: disk })
      expect(states.slice(step, step + 2)).toContain(stateOf(store))
      if (!store.topic('t')) expect([...disk.files().keys()].filter((path) => path.includes('t-0'))).toEqual([])
    }
  })
})

describe('a failing disk', () => {
  test.each(seeds(3))('at each file operation damages nothing: seed %i', async (seed) => {
    const random = seededRandom(seed)
    for (let failAt = 0, operations = 1; failAt < operations; failAt++) {
      const t = await testLog(configsFor(seed))
      const failures = 1 + Math.floor(random() * 3)
      operations = 0
      t.disk.before = () => {
        if (++operations > failAt && operations <= failAt + failures) throw diskError('EIO')
      }
      const history = await work(t, seed, 6)
      t.disk.before = () => {}
      await checkLog(await recovered(t, t.disk.afterPowerLoss(random)), history)
      await t.advance(0)
      await checkLog(t.log, history)
      await t.reopen()
      await checkLog(t.log, history)
    }
  })

  test('after a failed fsync the partition takes no write until it has recovered', async () => {
    const t = await testLog()
    const producer = (baseSequence: number) => ({ producerId: 1, producerEpoch: 0, baseSequence })
    await t.write(['a=0'])
    t.disk.before = (operation) => {
      if (operation === 'sync') throw diskError('EIO')
    }
    const lost = [t.write(['a=1'], producer(0)), t.write(['a=2'], producer(1))]
    expect(await Promise.all(lost.map((write) => write.catch(kafkaCodeOf)))).toEqual([56, 56])
    expect(await t.write(['b=1']).catch(kafkaCodeOf)).toBe(Code.KafkaStorageError)
    expect([t.log.describe().failed, await t.contents()]).toEqual([true, ['0 a=0']])
    t.disk.before = () => {}
    await t.advance(0)
    expect(t.log.describe().failed).toBe(false)
    expect(await t.write(['a=3'], producer(2)).catch(kafkaCodeOf)).toBe(Code.OutOfOrderSequenceNumber)
    await t.write(['a=1'], producer(0))
    expect(await t.contents()).toEqual(['0 a=0', '1 a=1'])
  })

  test('a full disk fails writes and cleans, still opens, and is freed by retention', async () => {
    const t = await testLog({ 'cleanup.policy': 'compact,delete', 'segment.bytes': 5000, 'retention.ms': 10_000 })
    const value = 'x'.repeat(2000)
    for (let i = 0; i < 5; i++) {
      await t.write([`k${i}=${value}`])
      t.clock.nowMs += 1000
    }
    t.disk.capacityBytes = t.disk.usedBytes + 100
    expect(await t.write([`k5=${value}`]).catch(kafkaCodeOf)).toBe(Code.KafkaStorageError)
    expect(await t.log.compact().catch(kafkaCodeOf)).toBe(Code.KafkaStorageError)
    await t.reopen()
    expect(await t.contents()).toHaveLength(5)
    await t.advance(8500)
    expect((await t.write([`k5=${value}`])).baseOffset).toBe(5)
    expect((await t.contents()).map((line) => line.slice(0, 4))).toEqual(['4 k4', '5 k5'])
  })
})
