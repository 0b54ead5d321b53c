// A copy in which each record keeps its partition, on one cluster or between two: a move, a backup or a recovery.

import { isKeyfoldError, problemOf } from '../base/errors.js'
import { checkOptions, invalidOption, type Rules, rule } from '../base/options.js'
import type { Cluster, TopicMetadata } from '../client/cluster.js'
import { readConfigs } from '../client/configs.js'
import { checkTopicName, hasKafkaCode, isRetriable } from '../client/faults.js'
import { jobSignal } from '../client/job-signal.js'
import { ensureTopic, isMissing } from '../client/topics.js'
import { connectionRule } from '../history/options.js'
import { timeOf, timeRule } from '../history/time.js'
import { Code } from '../protocol/codes.js'
import { parseTopicConfig } from '../protocol/topic-config.js'
import { type CopyJob, emptyTally } from './job.js'
import { USUAL_REPLICAS } from './limits.js'
import { COMMON_RULES, copyOntoItself } from './options.js'
import { checkPastIsKnown } from './prepare/as-of.js'
import { holdsOtherData, otherPartitionCount } from './prepare/destination.js'
import { describeOrigin, type Origin } from './prepare/origin.js'
import { carryOver, planBackupSettings, planSettings } from './prepare/settings.js'
import { noteTopicOf } from './progress/note.js'
import { ensureNoteTopic, TopicLedger } from './progress/topic-ledger.js'
import { type Claim, explained, isCaughtUp, runCopy } from './run.js'
import { hasRecords } from './scan.js'
import type { CopyDestination, CopyOptions, CopyProgress, CopyResult } from './types.js'

const RULES: Rules<CopyOptions> = { keepHistory: rule.flag, asOf: timeRule, ...COMMON_RULES, onProgress: rule.callback }

const DESTINATION_RULES: Rules<CopyDestination> = {
  topic: rule.text,
  on: connectionRule,
}

/** It never advises to delete the destination, which may now be all that is left of the topic. */
const START_OVER = 'The destination keeps what it has. To copy the source as it is now, name another destination.'

export async function copy(
  from: Cluster,
  source: string,
  destination: string | CopyDestination,
  options: CopyOptions = {},
): Promise<CopyResult> {
  checkTopicName(source)
  checkOptions('copy()', options, RULES)
  if (options.asOf !== undefined && options.followUntil) {
    throw invalidOption("A copy as of a time can't follow.", 'Leave out asOf or followUntil.')
  }
  const named = typeof destination === 'string' ? { topic: destination } : destination
  checkOptions("copy()'s destination", named, DESTINATION_RULES)
  const { topic = source, on } = named
  const to = on?.cluster ?? from
  if (topic === source && isSameCluster(from, to)) throw copyOntoItself(source)
  const { job, origin, settingsLeftOut } = await prepare(from, source, to, topic, options)
  let resumed: boolean | undefined
  const onClaim = async ({ saved, hasOtherData }: Claim): Promise<void> => {
    if (hasOtherData) throw holdsOtherData(topic)
    if (!saved) checkPartitionCount(job.destination, await from.topic(source, job.signal))
    resumed ??= saved !== undefined
  }
  for (let failures = 0; ; failures++) {
    try {
      // An earlier attempt may have added partitions.
      job.destination = await to.topic(topic, job.signal)
      const ledger = new TopicLedger(job, origin)
      const { checkpoint, verdict } = await runCopy(job, ledger, onClaim)
      // The cleaner may have overtaken the copy.
      await checkPastIsKnown(job)
      const { rewritten: _, ...tally } = job.tally
      const { verifiedKeys, keysPastRetention } = verdict
      return {
        ...{ source, destination: topic, resumed: Boolean(resumed), partitions: checkpoint.ends.length },
        ...{ ...tally, verifiedKeys, keysPastRetention, settingsLeftOut },
        blindSpans: ledger.completeness?.blindSpans ?? [],
        completeToMs: ledger.completeness?.completeToMs ?? null,
        isCaughtUp: await isCaughtUp(job, checkpoint),
      }
    } catch (error) {
      const isOutage = isRetriable(error) || isKeyfoldError(error, 'WRITE_TIMED_OUT')
      // A batch that passed unopened had a record without a key, which a compacted topic refuses.
      if (!job.opensBatches && hasKafkaCode(error, Code.InvalidRecord)) job.opensBatches = true
      else if (isOutage && options.followUntil?.aborted === false) {
        from.logger.warn({ topic: source, problem: problemOf(error) }, 'the copy is interrupted; resuming')
        options.onProgress?.({ phase: 'waiting', done: 0, total: 0 })
        await from.backOff(failures, job.signal)
      } else throw explained(error, job, 'COPY_FENCED')
    }
  }
}

/** Creates the destination and the topic of its note, if they are missing. */
async function prepare(
  from: Cluster,
  sourceName: string,
  to: Cluster,
  name: string,
  options: CopyOptions,
): Promise<{ job: CopyJob; origin: Origin; settingsLeftOut: string[] }> {
  const { keepHistory: keepsHistory, followUntil } = options
  const signal = jobSignal(to, jobSignal(from, options.signal))
  const source = await from.topic(sourceName, signal)
  const origin = await describeOrigin(from, source, signal)
  await checkExisting(to, name, source, signal)
  const asOfMs = options.asOf === undefined ? undefined : timeOf('asOf', options.asOf, from.clock.now())
  // Only a new layout surveys and places.
  const report: CopyJob['report'] = (progress) => options.onProgress?.(progress as CopyProgress)
  const reading = { from, source, asOfMs, options, signal, report }
  await checkPastIsKnown(reading)

  const isAtHome = isSameCluster(from, to) && !origin.note?.keepsHistory
  const { replicationFactor = replicasOn(to, origin.settings.replicationFactor, isAtHome) } = options
  await ensureNoteTopic(to, name, replicationFactor, signal)
  // That topic overrides nothing that matters here, so it shows the defaults without any right on the cluster.
  const { config: defaults } = await readConfigs(to, noteTopicOf(name), signal)
  const carried = isAtHome
    ? { settings: origin.settings, leftOut: [] }
    : carryOver(origin.settings, defaults, replicationFactor)
  const settings = keepsHistory
    ? planBackupSettings(defaults)
    : planSettings(carried.settings, { holdsRetention: !followUntil })
  const shape = { partitions: source.partitions.length, replicationFactor, config: settings.starting }
  await ensureTopic(to, name, shape, signal)
  const job: CopyJob = {
    ...{ ...reading, to, settings, keepsHistory },
    tally: emptyTally(),
    opensBatches: options.compression !== undefined,
    destination: await to.topic(name, signal),
    config: parseTopicConfig(origin.settings.config),
    startOver: START_OVER,
  }
  return { job, origin, settingsLeftOut: keepsHistory ? [] : carried.leftOut }
}

/** Refuses what it can before anything is created. */
async function checkExisting(to: Cluster, name: string, source: TopicMetadata, signal: AbortSignal): Promise<void> {
  if (await isMissing(to, name, signal)) return
  if (!(await isMissing(to, noteTopicOf(name), signal))) return
  if (await hasRecords(to, name, { signal })) throw holdsOtherData(name)
  checkPartitionCount(await to.topic(name, signal), source)
}

/** One with fewer partitions is given the rest. */
function checkPartitionCount(destination: TopicMetadata, { partitions }: TopicMetadata): void {
  if (destination.partitions.length <= partitions.length) return
  throw otherPartitionCount(destination, partitions.length, 'Name another destination, or use "keyfold repartition".')
}

function isSameCluster(a: Cluster, b: Cluster): boolean {
  return a === b || (a.clusterId !== '' && a.clusterId === b.clusterId)
}

/** One replica may be all that the source's cluster could give, and says nothing of what the topic deserves. */
function replicasOn({ brokers }: Cluster, original: number, isAtHome: boolean): number {
  return isAtHome ? original : Math.min(brokers.length, original > 1 ? original : USUAL_REPLICAS)
}
