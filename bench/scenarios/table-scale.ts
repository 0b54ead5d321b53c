import { uniqueName } from '../../test/support/names.js'
import { run } from '../../test/support/process.js'
import type { Bench } from '../harness/bench.js'
import type { Measure, Sample, Side } from '../harness/comparison.js'
import { nodeSide, peerSide } from '../harness/node-side.js'
import { admin, kafkaServer } from '../harness/servers.js'
import { javaRestore, loadJvm } from '../harness/workload.js'

const MILLION = 1_000_000
const CALLERS = 1000
const WRITES = 200_000

const READY: Measure = { id: 'ms', label: 'Connect to ready', unit: 'ms', better: 'lower' }
const PEAK: Measure = { id: 'peakMb', label: 'Peak memory', unit: 'MB', better: 'lower' }
const STALL: Measure = { id: 'stallMs', label: 'Longest stall', unit: 'ms', better: 'lower' }

/** A compacted topic that no cleaner touches. */
async function newTopic(bench: Bench, partitions = 6): Promise<{ brokers: string[]; topic: string }> {
  const { address } = await kafkaServer(bench)
  const topic = uniqueName('scale')
  const config = { 'cleanup.policy': 'compact', 'min.cleanable.dirty.ratio': 1 }
  await (await admin(bench, address)).createTopic(topic, { partitions, config })
  return { brokers: [address], topic }
}

/** Restores a topic of its own, which is written before its first run. */
function restoring(
  bench: Bench,
  name: string,
  size: { keys: number; records: number; variesSizes?: boolean; partitions?: number },
): Side {
  async function load() {
    const workload = { ...(await newTopic(bench, size.partitions)), ...size }
    Object.assign(workload, { keys: bench.scaled(size.keys), records: bench.scaled(size.records) })
    const { state } = await nodeSide(name, 'scale-load.js', workload).run()
    await run('sync')
    return { ...workload, state }
  }
  async function restore(): Promise<Sample> {
    const workload = await bench.once(`scale ${name}`, load)
    const { values, state } = await nodeSide(name, 'scale-restore.js', workload).run()
    if (state !== workload.state) throw new Error(`Ended in the state "${state}", not "${workload.state}".`)
    return { values, state: 'what was written' }
  }
  return { name, run: restore }
}

/** Writes to a new topic in each run. Java's client reads the end state. */
function writing(bench: Bench, name: string, side: typeof nodeSide, script: string): Side {
  async function write(): Promise<Sample> {
    const target = await newTopic(bench)
    const { values } = await side(name, script, { ...target, callers: CALLERS, writes: bench.scaled(WRITES) }).run()
    return { values, state: (await javaRestore(await loadJvm(bench), target)).state }
  }
  return { name, run: write }
}

/** The memory store as the table grows, and awaited writes. All on Apache Kafka. */
export default async function tableScale(bench: Bench): Promise<void> {
  const small = restoring(bench, '1M keys', { keys: MILLION, records: MILLION })
  // Start-up weighs on the small topic's records, and not on this one's.
  const overwritten = restoring(bench, '1M keys, 10M records', { keys: MILLION, records: 10 * MILLION })
  const targets = [{ against: [small.name], reach: 1 / 1.5 }, { against: [overwritten.name] }]
  await bench.compare({
    title: 'Restore of 10M keys against 1M',
    measures: [{ id: 'ns', label: 'Per record', unit: 'ns', better: 'lower', targets }, READY, STALL],
    sides: [restoring(bench, '10M keys', { keys: 10 * MILLION, records: 10 * MILLION }), small, overwritten],
  })

  await bench.compare({
    title: "20M keys under Node's default heap",
    maxRuns: 2,
    measures: [
      { id: 'extraBytes', label: 'Beyond key and value', unit: 'bytes', better: 'lower', targets: [{ reach: 48 }] },
      PEAK,
      READY,
      STALL,
    ],
    sides: [restoring(bench, '20M keys', { keys: 20 * MILLION, records: 20 * MILLION })],
  })

  await bench.compare({
    title: 'Memory under overwrites of changing sizes',
    maxRuns: 2,
    measures: [
      { id: 'growth', label: 'Growth in the second half', unit: '%', better: 'lower', targets: [{ reach: 5 }] },
      PEAK,
    ],
    // Partitions are restored in turn, so only with one does the second half bring no new keys.
    sides: [
      restoring(bench, '100k keys, 10M records', {
        keys: 100_000,
        records: 10 * MILLION,
        variesSizes: true,
        partitions: 1,
      }),
    ],
  })

  await bench.compare({
    title: `Awaited writes from ${CALLERS} callers`,
    measures: [
      {
        id: 'rate',
        label: 'Writes',
        unit: 'per second',
        better: 'higher',
        targets: [{ against: ['KafkaJS'], reach: 5 }],
      },
      PEAK,
    ],
    sides: [writing(bench, 'keyfold set', nodeSide, 'set.js'), writing(bench, 'KafkaJS', peerSide, 'set-kafkajs.js')],
  })
}
