// A copy with a new layout, on one cluster. It also gives the source's groups their places.

import { between, checkOptions, type Rules, rule } from '../base/options.js'
import type { Cluster } from '../client/cluster.js'
import { readConfigs } from '../client/configs.js'
import { jobSignal } from '../client/job-signal.js'
import { ensureTopic } from '../client/topics.js'
import { parseTopicConfig } from '../protocol/topic-config.js'
import { MAX_PARTITIONS } from '../table/limits.js'
import { emptyTally } from './job.js'
import { COMMON_RULES, copyOntoItself } from './options.js'
import { placeGroups, type RepartitionJob } from './place-groups.js'
import { holdsOtherData, otherPartitionCount } from './prepare/destination.js'
import { planSettings } from './prepare/settings.js'
import { GroupLedger } from './progress/group-ledger.js'
import { explained, isCaughtUp, runCopy } from './run.js'
import { placerOf } from './transfer/placement.js'
import type { RepartitionOptions, RepartitionResult } from './types.js'

const RULES: Rules<RepartitionOptions> = {
  partitions: between(1, MAX_PARTITIONS - 1),
  partitioner: rule.any,
  ...COMMON_RULES,
  onProgress: rule.callback,
}

export async function repartition(
  cluster: Cluster,
  sourceName: string,
  destinationName: string,
  options: RepartitionOptions,
): Promise<RepartitionResult> {
  checkOptions('repartition()', options, RULES)
  RULES.partitions('partitions', options.partitions)
  if (sourceName === destinationName) throw copyOntoItself(sourceName)
  const { partitions, partitioner = 'java' } = options
  const place = placerOf(partitioner, partitions)
  const signal = jobSignal(cluster, options.signal)
  const source = await cluster.topic(sourceName, signal)
  const original = await readConfigs(cluster, sourceName, signal)
  const settings = planSettings(original)
  const { replicationFactor = source.partitions[0].replicas.length } = options
  await ensureTopic(cluster, destinationName, { partitions, replicationFactor, config: settings.starting }, signal)
  const destination = await cluster.topic(destinationName, signal)
  if (destination.partitions.length !== partitions) {
    throw otherPartitionCount(destination, partitions, 'Give that count, or name another destination.')
  }
  const job: RepartitionJob = {
    ...{ from: cluster, to: cluster, source, destination, settings, options, place, signal },
    tally: emptyTally(),
    config: parseTopicConfig(original.config),
    startOver: 'Delete the destination, or name another, and run again.',
    report: (progress) => options.onProgress?.(progress),
  }
  const ledger = new GroupLedger(job, typeof partitioner === 'function' ? 'custom' : partitioner)
  let resumed = false
  try {
    const { checkpoint, verdict } = await runCopy(job, ledger, async ({ saved, hasOtherData }) => {
      resumed = saved !== undefined
      // Producers have moved to the destination. That leaves groups to place, and is fine if nothing is left to copy.
      if (!hasOtherData || (saved && (await isCaughtUp(job, saved)))) return
      const remedy = `The records that "${sourceName}" has got since could overwrite newer ones, so they are not copied. Stop its producers, and then write those records by hand or start over with another destination.`
      throw holdsOtherData(destinationName, saved && remedy)
    })
    const { verifiedKeys, splitKeys, keysPastRetention } = verdict
    return {
      ...{ source: sourceName, destination: destinationName, partitions, resumed },
      ...{ ...job.tally, verifiedKeys, splitKeys, keysPastRetention },
      groups: await placeGroups(job, checkpoint),
      isCaughtUp: await isCaughtUp(job, checkpoint),
    }
  } catch (error) {
    throw explained(error, job, 'REPARTITION_FENCED')
  }
}
