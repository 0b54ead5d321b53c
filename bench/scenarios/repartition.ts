import { uniqueName } from '../../test/support/names.js'
import type { Bench } from '../harness/bench.js'
import type { Measure, Sample } from '../harness/comparison.js'
import { nodeSide } from '../harness/node-side.js'
import { admin } from '../harness/servers.js'
import { javaRestore, kafkaWorkload, launchJava, loadJvm, type Workload } from '../harness/workload.js'
import { peakMb } from '../sides/probe.js'

const JAVA = 'Java, warm'
const JAVA_FLAGS = ['-Xms3g', '-Xmx3g', '-Xmn1500m', '-XX:+AlwaysPreTouch', '-XX:+UseParallelGC']
const JAVA_TIMEOUT_MS = 15 * 60_000
const PARTITIONS = 12

const targets = [{ against: [JAVA], reach: 2 }]
const MEASURES: Measure[] = [
  { id: 'copyMs', label: 'Connect to last commit', unit: 'ms', better: 'lower', targets },
  { id: 'ms', label: 'Copied and verified', unit: 'ms', better: 'lower', targets },
  { id: 'peakMb', label: 'Peak memory', unit: 'MB', better: 'lower' },
]

/** Has `copy` fill a new topic, and reads that back with Java's consumer. */
async function intoNewTopic(
  bench: Bench,
  { brokers, topic: source, records }: Workload,
  copy: (job: object) => Promise<Sample['values']>,
): Promise<Sample> {
  const [address] = brokers
  const client = await admin(bench, address)
  const destination = uniqueName('copy')
  const config = { 'cleanup.policy': 'compact', 'min.cleanable.dirty.ratio': 1 }
  await client.createTopic(destination, { partitions: PARTITIONS, config })
  const values = await copy({ address, source, destination, partitions: PARTITIONS })
  const found = await javaRestore(await loadJvm(bench), { brokers, topic: destination })
  if (found.records !== records) throw new Error(`The copy has ${found.records} records, not ${records}.`)
  await client.deleteTopic(destination)
  return { values, state: found.state }
}

/** Copies from 6 partitions to 12 on Apache Kafka, exactly once. keyfold starts cold; Java is warm. */
export default async function repartition(bench: Bench): Promise<void> {
  await using jvm = await launchJava('CopyLoop.java', JAVA_FLAGS)
  for (const variant of ['plain', 'lz4'] as const) {
    const workload = await kafkaWorkload(bench, variant)
    const compression = variant === 'plain' ? 'none' : variant
    const keyfold = async (job: object) => (await nodeSide('keyfold', 'repartition.js', job).run()).values
    const java = async (job: object) => ({
      ...JSON.parse(await jvm.ask(JSON.stringify({ ...job, compression }), JAVA_TIMEOUT_MS)),
      peakMb: peakMb(jvm.process.pid),
    })
    await bench.compare({
      title: `Repartition on Apache Kafka, ${variant}`,
      state: workload.state,
      measures: MEASURES,
      sides: [
        // Its first run warms the broker's transaction code.
        { name: 'keyfold', warmUps: 1, run: () => intoNewTopic(bench, workload, keyfold) },
        { name: JAVA, warmUps: 1, run: () => intoNewTopic(bench, workload, java) },
      ],
    })
  }
}
