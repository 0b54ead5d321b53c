import { createClient } from '@redis/client'
import { tempDir } from '../../test/support/paths.js'
import { run } from '../../test/support/process.js'
import { type Redis, startRedis } from '../../test/support/redis.js'
import type { Bench } from '../harness/bench.js'
import type { Measure, Sample, Side } from '../harness/comparison.js'
import { nodeSide, peerSide } from '../harness/node-side.js'
import { kafkaServer } from '../harness/servers.js'
import { kafkaWorkload, launchJava, loadJvm, type Workload, writeWorkload } from '../harness/workload.js'
import { digest } from '../sides/probe.js'

const STREAMS = 'Kafka Streams, RocksDB, warm'
const PIPELINED = 'KafkaJS, pipelined SET'
const MSET = 'KafkaJS, MSET per batch'
const PIPE = 'redis-cli --pipe, live keys only'
const PREFIX = 'bench:'
const JAVA_TIMEOUT_MS = 15 * 60_000

const READY = { id: 'ms', label: 'Connect to ready', unit: 'ms', better: 'lower' } as const
const COSTS: Measure[] = [
  { id: 'peakMb', label: 'Peak memory', unit: 'MB', better: 'lower' },
  { id: 'stallMs', label: 'Longest stall', unit: 'ms', better: 'lower' },
]

function restoreInto(kind: string, workload: Workload, place: object = {}): Promise<Sample> {
  return nodeSide(kind, 'store-restore.js', { ...workload, kind, ...place }).run()
}

/** A side whose every run gets a new folder. */
function inFolder(name: string, runIn: (dir: string) => Promise<Sample>): Side {
  async function runSide(): Promise<Sample> {
    using dir = tempDir('bench')
    // Otherwise the kernel would write out the last side's pages during this one.
    await run('sync')
    return await runIn(dir.path)
  }
  return { name, run: runSide }
}

/** The state as another service would read it. */
async function plainKeysOf({ url }: Redis): Promise<string> {
  const client = await createClient({ url }).connect()
  const entries = new Map()
  for await (const page of client.scanIterator({ COUNT: 10_000 })) {
    const names = page.filter((name) => !name.includes('__keyfold__:'))
    const values = names.length > 0 ? await client.mGet(names) : []
    for (const [i, name] of names.entries()) entries.set(name.slice(PREFIX.length), values[i])
  }
  client.destroy()
  return digest(entries)
}

/** A side whose every run gets a new Redis. */
function inRedis(name: string, runIn: (place: object) => Promise<Sample>): Side {
  return inFolder(name, async (dir) => {
    await using redis = await startRedis()
    const { values } = await runIn({ dir, url: redis.url, prefix: PREFIX })
    return { values, state: await plainKeysOf(redis) }
  })
}

async function compareLmdb(bench: Bench, workload: Workload): Promise<void> {
  await using jvm = await launchJava('GlobalTable.java', ['-Xms2g', '-Xmx2g', '-XX:+UseParallelGC'])
  const { brokers, topic } = workload
  const streams = inFolder(STREAMS, async (dir) =>
    JSON.parse(await jvm.ask(JSON.stringify({ address: brokers.join(), topic, dir }), JAVA_TIMEOUT_MS)),
  )
  await bench.compare({
    title: 'Restore from Apache Kafka to disk',
    state: workload.state,
    measures: [{ ...READY, targets: [{ against: [STREAMS], reach: 2 }] }, ...COSTS],
    sides: [inFolder('keyfold, LMDB', (dir) => restoreInto('lmdb', workload, { dir })), { ...streams, warmUps: 1 }],
  })
}

function compareRedis(bench: Bench, workload: Workload): Promise<void> {
  const kafkaJs = (name: string, usesMset: boolean): Side =>
    inRedis(name, (place) => peerSide(name, 'warm-redis-kafkajs.js', { ...workload, ...place, usesMset }).run())
  return bench.compare({
    title: 'Warm Redis from Apache Kafka',
    state: workload.state,
    measures: [
      { ...READY, targets: [{ against: [PIPELINED], reach: 2 }, { against: [MSET] }, { against: [PIPE] }] },
      ...COSTS,
    ],
    sides: [
      inRedis('keyfold', (place) => restoreInto('redis', workload, place)),
      kafkaJs(PIPELINED, false),
      kafkaJs(MSET, true),
      inRedis(PIPE, (place) => nodeSide(PIPE, 'redis-pipe.js', { ...workload, ...place }).run()),
    ],
  })
}

/** Each run fills a store, adds 1% to the topic, and opens the store again in a new process. */
async function compareRestarts(bench: Bench): Promise<void> {
  const { address } = await kafkaServer(bench)
  const workload = await writeWorkload(bench, address)
  const addition = { ...workload, address, compression: 'none', records: Math.ceil(workload.records / 100) }

  async function restart(kind: string, dir: string): Promise<Sample> {
    await using redis = kind === 'redis' ? await startRedis() : undefined
    const place = { dir, url: redis?.url, prefix: PREFIX }
    const first = await restoreInto(kind, workload, place)
    await (await loadJvm(bench)).ask(JSON.stringify(addition), JAVA_TIMEOUT_MS)
    await run('sync')
    const { values, state } = await restoreInto(kind, workload, place)
    const replay = await restoreInto('memory', workload)
    if (state !== replay.state) throw new Error(`Ended in "${state}", and a fresh replay in "${replay.state}".`)
    // The snapshot is held to a restore that doesn't pay for writing one.
    const fullMs = (kind === 'snapshot' ? replay : first).values.ms
    return { values: { ...values, fullMs, share: (100 * values.ms) / fullMs }, state: 'that of a fresh replay' }
  }

  for (const kind of ['snapshot', 'lmdb', 'redis']) {
    await bench.compare({
      title: `Restart with 1% new records, ${kind}`,
      maxRuns: 3,
      measures: [
        READY,
        { id: 'records', label: 'Read', unit: 'records', better: 'lower' },
        { id: 'fullMs', label: 'Full restore', unit: 'ms', better: 'lower' },
        { id: 'share', label: 'Share of that', unit: '%', better: 'lower', targets: [{ reach: 10 }] },
      ],
      sides: [inFolder(`keyfold, ${kind}`, (dir) => restart(kind, dir))],
    })
  }
}

/** The durable stores: filling them, and resuming from them. Needs redis-server and redis-cli. */
export default async function stores(bench: Bench): Promise<void> {
  const workload = await kafkaWorkload(bench)
  await compareLmdb(bench, workload)
  await compareRedis(bench, workload)
  await compareRestarts(bench)
}
