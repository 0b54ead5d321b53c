import { isKeyfoldError } from '../../base/errors.js'
import type { Cluster } from '../../client/cluster.js'
import type { Compaction } from '../../client/compact.js'
import { leftBehind } from '../../inspect/cleaner/left-behind.js'
import { cleanerOutlook } from '../../inspect/cleaner/outlook.js'
import { byteSize, counted } from '../../inspect/words.js'
import type { Cli } from '../cli.js'

export async function compact(cli: Cli, topic: string): Promise<void> {
  const kf = await cli.connect()
  const result = await kf.topics
    .compact(topic, { signal: cli.signal })
    .catch((error) => (isKeyfoldError(error, 'COMPACT_UNSUPPORTED') ? undefined : Promise.reject(error)))
  if (!result) return printOutlook(cli, kf.cluster, topic)
  cli.say(`Compacted "${topic}" ${cli.where}.`)
  const { sentences } = await leftBehind(kf.cluster, topic, cli.signal)
  await cli.print({ compacted: true, topic, ...result }, () => [summary(result), ...sentences].join('\n'))
}

async function printOutlook(cli: Cli, cluster: Cluster, topic: string): Promise<void> {
  const outlook = await cleanerOutlook(cluster, topic, { signal: cli.signal })
  cli.say(`Nothing was compacted: Apache Kafka cleans only by itself. This is an estimate of what it is waiting for.`)
  await cli.print({ compacted: false, ...outlook }, () =>
    outlook.partitions.map(({ partition, sentence }) => `Partition ${partition}: ${sentence}`).join('\n'),
  )
}

function summary({ recordsRemoved, tombstonesRemoved, bytesBefore, bytesAfter, durationMs }: Compaction): string {
  const removed = `${counted(recordsRemoved, 'record')} (${counted(tombstonesRemoved, 'tombstone')})`
  return `Removed ${removed} in ${durationMs} ms: ${byteSize(bytesBefore)} before, ${byteSize(bytesAfter)} after.`
}
