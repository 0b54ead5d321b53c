// The same seeded histories go to Apache Kafka and to keyfold, whose own background cleaners then work on them.
// KEYFOLD_DIFFERENTIAL_SEEDS=N runs N seeds of each kind.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { type Broker, startBroker } from '../../../src/broker/index.js'
import type { Properties } from '../../support/java.js'
import { type JavaClient, startJavaClient } from '../../support/java-client.js'
import { tempDir } from '../../support/paths.js'
import { sharedKafka } from '../../support/shared-kafka.js'
import { history, type Step } from './history.js'
import { Side } from './side.js'

const MINUTE = 60_000
const HOUR = 60 * MINUTE
const seeds = Array.from({ length: Number(process.env.KEYFOLD_DIFFERENTIAL_SEEDS ?? 2) }, (_, i) => i + 1)

/** Record timestamps roll the segments, so both brokers cut them alike. */
const CONFIG = {
  'cleanup.policy': 'compact',
  'segment.ms': 15 * MINUTE,
  'min.cleanable.dirty.ratio': 0,
  'message.timestamp.after.max.ms': 1000 * HOUR,
}
/** No cleaner starts until the whole history is there. */
const HOLD = { 'min.compaction.lag.ms': 1000 * HOUR }
const RELEASE = { 'min.compaction.lag.ms': 0 }

const dir = tempDir()
let broker: Broker
let java: JavaClient

beforeAll(async () => {
  broker = await startBroker({ dir: dir.path, listen: { port: 0 }, cleaner: { intervalMs: 100 } })
  java = await startJavaClient(sharedKafka())
})
afterAll(async () => {
  await java?.close()
  await broker?.close()
  dir.remove()
})

const put = (key: string, timestamp: number): Step => ({ writer: 'none', records: [{ key, value: '', timestamp }] })

async function twins(config: Properties = {}) {
  const sides = await Promise.all(
    [sharedKafka(), String(broker.address)].map((address) =>
      Side.create(java, address, { ...CONFIG, ...HOLD, ...config }),
    ),
  )
  const both = <T>(act: (side: Side) => Promise<T>) => Promise.all(sides.map(act))
  onTestFinished(async () => void (await both((side) => side[Symbol.asyncDispose]())))
  let futureMs = Date.now()
  const self = {
    both,
    apply: (steps: Step[]) => both((side) => side.apply(steps)),
    /** Later than every record and marker so far, by enough to start a segment. */
    nextSegmentMs: () => (futureMs += HOUR),
    /**
     * Writes a record and its replacement. Cleaners work from old to new, so when it is gone, each has finished
     * with all before it: neither broker's result is used to decide when the other is done.
     */
    async probe(timestamp: number) {
      const offset = sides[0].end
      await self.apply([put('probe', timestamp), put('probe', timestamp)])
      return () => both((side) => side.waitUntilCleanedAway(offset))
    },
    async cleanEverything() {
      const cleaned = await self.probe(self.nextSegmentMs())
      await self.apply([put('roll', self.nextSegmentMs())])
      await both((side) => side.alterConfig(RELEASE))
      await cleaned()
    },
    async sameView() {
      const [kafka, keyfold] = await both((side) => side.view())
      expect(keyfold).toEqual(kafka)
      return kafka
    },
  }
  return self
}

const tombstones = (records: { value: string | null }[]) => records.filter(({ value }) => value === null)
const repeats = (records: { key: string }[]) => records.length - new Set(records.map(({ key }) => key)).size
const oldHistory = (seed: number, transactions = true) =>
  history({ seed, steps: 70, startMs: Date.now() - 48 * HOUR, transactions })

describe.each(seeds)('seed %i', (seed) => {
  test('codecs, transactions and retained tombstones, over two cleans', async () => {
    const { apply, sameView, cleanEverything } = await twins()
    await apply(oldHistory(seed))
    const before = await sameView()
    expect(before.uncommitted.length).toBeGreaterThan(before.committed.length)
    await cleanEverything()
    const after = await sameView()
    expect(after.committed.length).toBeLessThan(before.committed.length / 2)
    expect(after.uncommitted).toEqual(after.committed)
    expect(tombstones(after.committed)).not.toEqual([])
    await apply(history({ seed: seed + 1000, steps: 20, startMs: Date.now() - 24 * HOUR, transactions: true }))
    await cleanEverything()
    await sameView()
  })

  test('expired tombstones, on a topic that recompresses and has lost its start', async () => {
    const { both, apply, sameView, cleanEverything } = await twins({
      'cleanup.policy': 'compact,delete',
      'delete.retention.ms': 0,
      'compression.type': seed % 2 ? 'zstd' : 'uncompressed',
    })
    await apply(oldHistory(seed + 100))
    await both((side) => side.deleteRecords(37))
    expect(tombstones((await sameView()).committed)).not.toEqual([])
    // Kafka needs new data for the second pass, which drops them.
    await cleanEverything()
    await cleanEverything()
    const { start, committed } = await sameView()
    expect([start, tombstones(committed)]).toEqual([37, []])
  })

  test('an open transaction holds the cleaner back, until it ends', async () => {
    const { both, apply, probe, nextSegmentMs, sameView, cleanEverything } = await twins()
    await apply(oldHistory(seed + 200))
    const cleaned = await probe(nextSegmentMs())
    await apply([
      { writer: 't1', records: [{ key: 'key-1', value: 'open', timestamp: nextSegmentMs() }] },
      ...history({ seed: seed + 300, steps: 20, startMs: Date.now() - 24 * HOUR }),
      put('roll', nextSegmentMs()),
    ])
    await both((side) => side.alterConfig(RELEASE))
    await cleaned()
    const { stable, committed, uncommitted } = await sameView()
    expect(repeats(committed)).toBe(0)
    expect(repeats(uncommitted.filter(({ offset }) => offset >= stable))).toBeGreaterThan(0)
    await apply([{ writer: 't1', end: seed % 2 ? 'commit' : 'abort' }])
    await cleanEverything()
    await sameView()
  })

  test('the maximum lag forces a clean, and the minimum lag spares young segments', async () => {
    const { both, apply, probe, sameView } = await twins({ 'min.cleanable.dirty.ratio': 1 })
    await apply(oldHistory(seed + 400, false))
    const cleaned = await probe(Date.now() - 30 * HOUR)
    const youngMs = Date.now() - 2 * HOUR
    await apply(history({ seed: seed + 500, steps: 30, startMs: youngMs }))
    await both((side) => side.alterConfig({ 'min.compaction.lag.ms': 10 * HOUR, 'max.compaction.lag.ms': 20 * HOUR }))
    await cleaned()
    const { committed } = await sameView()
    expect(repeats(committed.filter(({ timestamp }) => timestamp < youngMs))).toBe(0)
    expect(repeats(committed.filter(({ timestamp }) => timestamp >= youngMs))).toBeGreaterThan(0)
  })
})
