import { createReadStream, createWriteStream } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { javaClass } from '../../test/support/java.js'
import { uniqueName } from '../../test/support/names.js'
import { tempDir } from '../../test/support/paths.js'
import { type LaunchOptions, run } from '../../test/support/process.js'
import type { Bench } from '../harness/bench.js'
import type { Measure, Sample, Side } from '../harness/comparison.js'
import { admin, kafkaServer, keyfoldCli } from '../harness/servers.js'
import { javaRestore, kafkaWorkload, loadJvm } from '../harness/workload.js'

const ROWS = 2_000_000
const KEYS = 1_000_000
/** One start is too short to time by itself. */
const STARTS = 20
/** By default librdkafka pauses whenever its queue is full and at the end of the log, and checks no CRC. */
const KCAT_TUNING = [
  'queued.min.messages=10000000',
  'queued.max.messages.kbytes=1000000',
  'fetch.wait.max.ms=10',
  'check.crcs=true',
].flatMap((setting) => ['-X', setting])

const keyfold = (args: string[], options?: LaunchOptions) => run(process.execPath, [keyfoldCli, ...args], options)

function wallTime(peer: string, reach?: number): Measure[] {
  return [
    { id: 'ms', label: 'Process start to exit', unit: 'ms', better: 'lower', targets: [{ against: [peer], reach }] },
  ]
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now()
  await work()
  return performance.now() - start
}

/** The restore workload's shape: 16-byte keys and 100-byte JSON values. */
function* lines(bench: Bench, spell: (key: string, value: string) => string): Generator<string> {
  let text = ''
  for (let row = 0; row < bench.scaled(ROWS); row++) {
    const key = `user-${String(row % bench.scaled(KEYS)).padStart(11, '0')}`
    text += spell(key, `${`{"rev":${row},"note":"`.padEnd(98, 'x')}"}`)
    if (text.length < 1 << 20) continue
    yield text
    text = ''
  }
  yield text
}

async function compareLoad(bench: Bench): Promise<void> {
  using dir = tempDir('bench')
  const { address } = await kafkaServer(bench)
  const client = await admin(bench, address)
  const [jsonl, tabbed] = ['rows.jsonl', 'rows.txt'].map((name) => join(dir.path, name))
  await pipeline(
    lines(bench, (key, value) => `{"key":"${key}","value":${value}}\n`),
    createWriteStream(jsonl),
  )
  await pipeline(
    lines(bench, (key, value) => `${key}\t${value}\n`),
    createWriteStream(tabbed),
  )
  // The flags of Kafka's own script.
  const producer = await javaClass('org.apache.kafka.tools.ConsoleProducer', { jvmArgs: ['-Xmx512M', '-XX:+UseG1GC'] })
  async function produce(topic: string): Promise<void> {
    const child = producer.launch([
      '--bootstrap-server',
      address,
      '--topic',
      topic,
      '--reader-property',
      'parse.key=true',
    ])
    await pipeline(createReadStream(tabbed, { highWaterMark: 1 << 20 }), child.process.stdin)
    if ((await child.exited) !== 0) throw new Error(child.describe())
  }
  async function sample(load: (topic: string) => Promise<unknown>): Promise<Sample> {
    const topic = uniqueName('load')
    await client.createTopic(topic, { partitions: 6, config: { 'cleanup.policy': 'compact' } })
    const ms = await timed(() => load(topic))
    const { state, records } = await javaRestore(await loadJvm(bench), { brokers: [address], topic })
    await client.deleteTopic(topic)
    return { values: { ms }, state: `${records} records, ${state}` }
  }
  await bench.compare({
    title: 'Load a file into Apache Kafka',
    maxRuns: 3,
    measures: wallTime('kafka-console-producer', 1),
    sides: [
      {
        name: 'keyfold',
        warmUps: 1,
        run: () => sample((topic) => keyfold(['load', topic, jsonl, '--brokers', address])),
      },
      { name: 'kafka-console-producer', run: () => sample(produce) },
    ],
  })
}

async function compareGet(bench: Bench): Promise<void> {
  using dir = tempDir('bench')
  const data = ['--data', join(dir.path, 'data')]
  await keyfold(['topics', 'create', 'small', '--policy', 'compact', ...data])
  await keyfold(['set', 'small', 'key', '1', ...data])
  const bare = join(dir.path, 'bare.cjs')
  await writeFile(bare, "console.log('1')")
  // Reading extra certificates can double a bare start, which would flatter keyfold.
  const env = { NODE_EXTRA_CA_CERTS: undefined }
  const side = (name: string, args: string[]): Side => ({
    name,
    async run() {
      let state = ''
      const ms = await timed(async () => {
        for (let i = 0; i < STARTS; i++) state = (await run(process.execPath, args, { env })).stdout
      })
      return { values: { ms: ms / STARTS }, state }
    },
  })
  await bench.compare({
    title: 'A small embedded get',
    measures: wallTime('bare Node', 0.5),
    sides: [side('keyfold', [keyfoldCli, 'get', 'small', 'key', ...data]), side('bare Node', [bare])],
  })
}

/** kcat prints every record, and leaves the folding to its reader. Both are checked, untimed, by counting lines. */
async function compareRestore(bench: Bench): Promise<void> {
  const { brokers, topic, liveKeys } = await kafkaWorkload(bench, 'compacted')
  const side = (name: string, command: string[]): Side => {
    const shell = (output: string) => run('sh', ['-c', `"$@" ${output}`, 'sh', ...command])
    return {
      name,
      run: async () => ({
        values: { ms: await timed(() => shell('> /dev/null')) },
        state: `${(await shell('| wc -l')).stdout.trim()} lines`,
      }),
    }
  }
  const format = '{"key":"%k","value":%s}\\n'
  await bench.compare({
    title: 'Print a compacted topic from Apache Kafka',
    state: `${liveKeys} lines`,
    measures: wallTime('kcat'),
    sides: [
      side('keyfold', [process.execPath, keyfoldCli, 'restore', topic, '--brokers', brokers[0]]),
      side('kcat', ['kcat', '-C', '-e', '-q', '-b', brokers[0], '-t', topic, '-f', format, ...KCAT_TUNING]),
    ],
  })
}

/** Whole commands, start-up included. */
export default async function cli(bench: Bench): Promise<void> {
  await compareGet(bench)
  await compareLoad(bench)
  await compareRestore(bench)
}
