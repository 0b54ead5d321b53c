import { join } from 'node:path'
import { startKafka } from '../../test/support/kafka.js'
import { uniqueName } from '../../test/support/names.js'
import { repoDir } from '../../test/support/paths.js'
import { freePorts } from '../../test/support/ports.js'
import { launch, run } from '../../test/support/process.js'
import type { Bench } from '../harness/bench.js'
import type { Measure } from '../harness/comparison.js'
import { nodeSide } from '../harness/node-side.js'
import { admin } from '../harness/servers.js'
import { javaRestore, launchJava, TUNED_JAVA, TUNED_JAVA_FLAGS } from '../harness/workload.js'

const ROUND_TRIP_MS = 20
const WRITE_TIMEOUT_MS = 15 * 60_000
const USUAL = { records: 2_000_000, keys: 400_000, partitions: 6 }

/** The fields beyond `USUAL` are those of ShapedLoad.java. */
const SHAPES: Record<string, Partial<typeof USUAL> & Record<string, unknown>> = {
  '1,000 records': { records: 1000, keys: 200 },
  'values of varying length': {},
  'one record per batch': { records: 300_000, keys: 60_000, batchBytes: 1 },
  gzip: { compression: 'gzip' },
  snappy: { compression: 'snappy' },
  '10 KB values': { records: 100_000, keys: 20_000, valueBytes: 10_000 },
  'long keys with a common prefix': { keyPrefix: 'tenant/eu-west/'.repeat(12) },
  'skewed keys': { skew: 8 },
  'half tombstones': { tombstones: 0.5 },
  'many small transactions': { records: 160_000, keys: 32_000, transactionRecords: 10 },
  '1 partition': { partitions: 1 },
  '500 partitions': { partitions: 500 },
  '20 ms of network delay': { isDelayed: true },
  '50M records': { records: 50_000_000, keys: 10_000_000 },
}

const MEASURES: Measure[] = [
  { id: 'ms', label: 'Connect to ready', unit: 'ms', better: 'lower', targets: [{ against: [TUNED_JAVA], reach: 1 }] },
  { id: 'stallMs', label: 'Longest stall', unit: 'ms', better: 'lower' },
]

/** Restores topics of shapes that the main workload doesn't have. KEYFOLD_SHAPES picks some, by a pattern. */
export default async function shapes(bench: Bench): Promise<void> {
  const [behind, delayed] = await freePorts(2)
  await using kafka = await startKafka({
    quick: false,
    config: ({ port, controllerPort }) => {
      const direct = `PLAINTEXT://127.0.0.1:${port},CONTROLLER://127.0.0.1:${controllerPort}`
      return {
        listeners: `${direct},DELAYED://127.0.0.1:${behind}`,
        'advertised.listeners': `${direct},DELAYED://127.0.0.1:${delayed}`,
        'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,DELAYED:PLAINTEXT',
        'log.segment.delete.delay.ms': 1000,
      }
    },
  })
  const route = JSON.stringify({ from: delayed, to: behind, oneWayMs: ROUND_TRIP_MS / 2 })
  await using proxy = launch(process.execPath, [join(repoDir, 'bench/sides/delay-proxy.js'), route])
  await proxy.waitForOutput(/listening/)
  await using writer = await launchJava('ShapedLoad.java', ['-Xmx1g', '-XX:+UseParallelGC'])
  const client = await admin(bench, kafka.bootstrap)

  for (const [name, given] of Object.entries(SHAPES)) {
    if (!new RegExp(process.env.KEYFOLD_SHAPES ?? '').test(name)) continue
    const shape = { ...USUAL, ...given }
    const topic = uniqueName('shape')
    const size = { records: bench.scaled(shape.records), keys: bench.scaled(shape.keys) }
    const config = { 'cleanup.policy': 'compact', 'min.cleanable.dirty.ratio': 1 }
    await client.createTopic(topic, { partitions: shape.partitions, config })
    await writer.ask(JSON.stringify({ ...shape, ...size, topic, address: kafka.bootstrap }), WRITE_TIMEOUT_MS)
    await run('sync')
    const source = { topic, brokers: [given.isDelayed ? `127.0.0.1:${delayed}` : kafka.bootstrap] }
    const isHuge = size.keys > 2_000_000
    const warmUps = isHuge ? 1 : 2
    const heap = isHuge ? ['-Xms10g', '-Xmx10g', '-Xmn4g'] : []
    await using jvm = await launchJava('KeyedLoad.java', [...TUNED_JAVA_FLAGS, ...heap])
    await bench.compare({
      title: `Restore from Apache Kafka, ${name}`,
      measures: MEASURES,
      maxRuns: isHuge ? 2 : undefined,
      sides: [
        nodeSide('keyfold', 'shape.js', source),
        { name: TUNED_JAVA, warmUps, run: () => javaRestore(jvm, source) },
        // No target judges this side. It shows how much of a gap is the cost of a new process.
        nodeSide('keyfold, warm', 'shape.js', { ...source, warmUps }),
      ],
    })
    await client.deleteTopic(topic)
  }
}
