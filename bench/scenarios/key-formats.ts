import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Sender } from '../../src/client/write/sender.js'
import * as keyfold from '../../src/index.js'
import { uniqueName } from '../../test/support/names.js'
import { run } from '../../test/support/process.js'
import { startRedis } from '../../test/support/redis.js'
import { startFakeRegistry } from '../../test/support/registry.js'
import type { Bench } from '../harness/bench.js'
import type { Measure, Side } from '../harness/comparison.js'
import { nodeSide } from '../harness/node-side.js'
import { kafkaServer, keyfoldCli } from '../harness/servers.js'
import { codecsOf, nameOf } from '../sides/key-codecs.js'
import { digest } from '../sides/probe.js'

const RECORDS = 2_000_000
const KEYS = 400_000
const PARTITIONS = 6
/** A prime, so that stepping by it visits the keys far from the order of their numbers. */
const STRIDE = 611_953
const FORMATS = ['JSON', 'Avro', 'Protobuf', 'JSON Schema']
const PLAIN = 'string keys'

const timeAgainst = (side: string, reach: number, goal?: number): Measure[] => [
  { id: 'ms', label: 'Time', unit: 'ms', better: 'lower', targets: [{ against: [side], reach, goal }] },
  { id: 'peakMb', label: 'Peak memory', unit: 'MB', better: 'lower' },
]

interface Written {
  place: keyfold.ConnectOptions
  topic: string
  format: string
  registryUrl: string
  state: string
}

/** The fields are not in alphabetical order, so no key is its own identity. */
const keyAt = (id: number) => ({ site: `s${id % 10}`, id })

async function write(bench: Bench, place: Written['place'], format: string, registryUrl: string): Promise<Written> {
  const topic = uniqueName('keys')
  await using kf = await keyfold.connect(place)
  await kf.topics.create(topic, {
    policy: 'compact',
    partitions: PARTITIONS,
    config: { 'min.cleanable.dirty.ratio': '1' },
  })
  const codecs = codecsOf(keyfold, format, registryUrl)
  const [key, value] = ['key', 'value'].map((role) => codecs[role].bind?.({ topic, role }) ?? codecs[role])
  for (const codec of [key, value]) await codec.prepareEncode?.()
  const keys = Array.from({ length: bench.scaled(KEYS) }, (_, id) => {
    if (format === 'JSON') return Buffer.from(JSON.stringify(keyAt(id)))
    return key.encode(format === 'string' ? nameOf(keyAt(id)) : keyAt(id))
  })
  const last = new Map<string, string>()
  const sender = new Sender(kf.cluster)
  const now = Date.now()
  for (let rev = 0; rev < bench.scaled(RECORDS); rev++) {
    const id = (rev * STRIDE) % keys.length
    const text = `revision ${rev}`.padEnd(100, '.')
    last.set(nameOf(keyAt(id)), text)
    sender.queue(topic, id % PARTITIONS).append(keys[id], value.encode(text), now)
    if (sender.isBacklogged) await sender.drain()
  }
  await sender.flush()
  await run('sync')
  return { place, topic, format, registryUrl, state: digest(last) }
}

async function inFolder<T>(use: (dir: string) => Promise<T>): Promise<T> {
  const dir = await mkdtemp(join(tmpdir(), 'keyfold-bench-'))
  try {
    return await use(dir)
  } finally {
    await rm(dir, { recursive: true })
  }
}

function restoring(name: string, written: Written, options: { kind: string }): Side {
  const restore = async (dir: string) => {
    await using redis = options.kind === 'Redis' ? await startRedis() : undefined
    return await nodeSide(name, 'key-formats.js', { ...written, ...options, dir, url: redis?.url }).run()
  }
  return { name, run: () => inFolder(restore) }
}

function getting(name: string, address: string, { topic }: Written, ...args: string[]): Side {
  async function get() {
    const start = performance.now()
    const command = [keyfoldCli, 'get', topic, ...args, '--value-format', 'string', '--brokers', address]
    const { stdout } = await run(process.execPath, command)
    return { values: { ms: performance.now() - start }, state: stdout }
  }
  return { name, run: get }
}

/** The same records under keys of each format, beside plain strings. Needs redis-server. */
export default async function keyFormats(bench: Bench): Promise<void> {
  const { address } = await kafkaServer(bench)
  const place = { brokers: [address] }
  const registry = await startFakeRegistry()
  bench.keep({ [Symbol.asyncDispose]: async () => registry.stop() })
  const measures = timeAgainst(PLAIN, 1 / 1.5, 1)
  const plain = await write(bench, place, 'string', registry.url)
  const { state } = plain

  for (const format of FORMATS) {
    const written = await write(bench, place, format, registry.url)
    for (const kind of ['memory', 'LMDB', 'Redis']) {
      const sides = [restoring(`${format} keys`, written, { kind }), restoring(PLAIN, plain, { kind })]
      await bench.compare({ title: `Restore of ${format} keys into ${kind}`, sides, measures, state })
    }
    if (format !== 'JSON') continue
    const sides = [
      getting('JSON keys', address, written, JSON.stringify(keyAt(0)), '--key-format', 'json'),
      getting(PLAIN, address, plain, nameOf(keyAt(0))),
    ]
    await bench.compare({ title: 'keyfold get --key-format json', sides, measures: measures.slice(0, 1) })
  }
}
