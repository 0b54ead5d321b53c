import { Sender } from '../../src/client/write/sender.js'
import { connect } from '../../src/connect.js'
import { uniqueName } from '../../test/support/names.js'
import type { Bench } from '../harness/bench.js'
import type { Measure, Target } from '../harness/comparison.js'
import { nodeSide } from '../harness/node-side.js'
import { kafkaServer } from '../harness/servers.js'
import { kafkaWorkload } from '../harness/workload.js'

const RESTORE = 'keyfold restore'
const LARGE_RECORDS = 50_000_000
const LARGE_PARTITIONS = 6
const RECORDS_PER_FLUSH = 100_000

const time = (targets: Target[]): Measure => ({ id: 'ms', label: 'Time', unit: 'ms', better: 'lower', targets })
const MEMORY: Measure = { id: 'peakMb', label: 'Peak memory', unit: 'MB', better: 'lower', targets: [{ reach: 512 }] }
const STALL: Measure = { id: 'stallMs', label: 'Longest stall', unit: 'ms', better: 'lower' }

/** Most keys occur once, so that there are far too many to hold, and every tenth record is of a hot one. */
async function writeLargeTopic(brokers: string[], records: number): Promise<string> {
  console.error(`Writing ${records} records to ${brokers}`)
  const topic = uniqueName('many-keys')
  await using kf = await connect({ brokers })
  await kf.topics.create(topic, {
    policy: 'compact',
    partitions: LARGE_PARTITIONS,
    config: { 'min.cleanable.dirty.ratio': 1 },
  })
  const sender = new Sender(kf.cluster, { compression: 'lz4' })
  for (let i = 0; i < records; i++) {
    const number = i % 10 === 0 ? i % 1000 : i
    const key = Buffer.from(`user-${String(number).padStart(11, '0')}`)
    sender.queue(topic, number % LARGE_PARTITIONS).append(key, Buffer.from(`{"rev":${i},"plan":"pro"}`), Date.now())
    if (i % RECORDS_PER_FLUSH === 0) await sender.flush()
  }
  await sender.flush()
  sender.close()
  return topic
}

/** `keys` and `doctor` against a restore of the same topic, and their memory where keys don't fit. Each starts cold. */
export default async function inspect(bench: Bench): Promise<void> {
  const workload = await kafkaWorkload(bench)
  const side = (name: string, call: string, topic: string) =>
    nodeSide(name, 'inspect.js', { brokers: workload.brokers, topic, call })
  for (const [call, timesRestore] of [
    ['keys', 1.5],
    ['doctor', 3],
  ] as const) {
    await bench.compare({
      title: `${call} beside a restore, from Apache Kafka`,
      state: `${workload.liveKeys} keys`,
      measures: [time([{ against: [RESTORE], reach: 1 / timesRestore }]), MEMORY, STALL],
      sides: [side(`keyfold ${call}`, call, workload.topic), side(RESTORE, 'restore', workload.topic)],
    })
  }
  const records = bench.scaled(LARGE_RECORDS)
  const topic = await writeLargeTopic([(await kafkaServer(bench)).address], records)
  for (const call of ['keys', 'doctor']) {
    await bench.compare({
      title: `${call} on ${records} records, nine in ten with a key of their own`,
      measures: [time([]), MEMORY, STALL],
      sides: [side(`keyfold ${call}`, call, topic)],
      maxRuns: 3,
    })
  }
}
