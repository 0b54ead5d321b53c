import { abortable, sleep } from '../base/async.js'
import { checkOptions, invalidOption, type Rules, rule } from '../base/options.js'
import type { Cluster } from '../client/cluster.js'
import { compactTopic } from '../client/compact.js'
import { check, checkTopicName } from '../client/faults.js'
import { isKeyfoldBroker } from '../client/keyfold-broker.js'
import { COMPACT_TIMEOUT_MS } from '../client/limits.js'
import { firstKeys } from '../client/read/first-keys.js'
import { Topics } from '../client/topics.js'
import { Sender } from '../client/write/sender.js'
import { keyGuard } from '../codecs/key-format.js'
import { readNote } from '../copy/progress/note.js'
import { encodeKeys, identityCodecOf, keyCodecOf, READ_RULES } from '../history/options.js'
import { cleanerOutlook } from '../inspect/cleaner/outlook.js'
import { duration } from '../inspect/words.js'
import { resolvePartitioner } from '../keys/partitioners.js'
import { EraseKeys } from '../protocol/messages/keyfold.js'
import { type DescribedConfig, parseDescribedConfig } from '../protocol/topic-config.js'
import { expiredPlaces } from './expired.js'
import { lowerLag, putLagBack, seemsLowered } from './hurry.js'
import { DEFAULT_FILE_DELAY_MS, FILE_DELAY_SLACK_MS, HURRY_MS, LOOK_EVERY_MS, NUDGE_EVERY_MS } from './limits.js'
import { cutFileObstacle, notesOf, OTHER_COPIES, obstaclesOf, pastMinLagMs } from './obstacles.js'
import { followProjections } from './projections.js'
import { type KeyRemains, Remains } from './remains.js'
import type { EraseOptions, EraseReport, Obstacle } from './types.js'

const RULES: Rules<EraseOptions> = { hurry: rule.flag, partitioner: rule.any, onWait: rule.callback, ...READ_RULES }

interface Job extends Pick<EraseOptions, 'signal' | 'onWait'> {
  cluster: Cluster
  topic: string
  config: DescribedConfig
  remains: Remains
  tombstonesWritten: number
}

export async function erase<K>(
  cluster: Cluster,
  topic: string,
  keys: readonly K[],
  options: EraseOptions<K> = {},
): Promise<EraseReport> {
  checkTopicName(topic)
  checkOptions('erase()', options, RULES)
  rule.list('The second argument of erase()', keys)
  if (keys.length === 0) throw invalidOption('erase() was given no key.', 'Name at least one.')
  const { signal, onWait } = options
  resolvePartitioner(options.partitioner)
  const description = await new Topics(cluster).describe(topic, { signal })
  const config = parseDescribedConfig(description.config)
  const remains = await findRemains(cluster, topic, keys, options)
  const job: Job = { cluster, topic, config, remains, signal, onWait, tombstonesWritten: 0 }
  const valuesFound = remains.values
  const isKeyfold = await isKeyfoldBroker(cluster, signal)
  const isBackup = isKeyfold && !config.compact && (await readNote(cluster, description, signal))?.keepsHistory === true
  const obstacles: Obstacle[] = []
  const undeleted = remains.withValues.filter(({ tombstone }) => !tombstone)
  if (!isBackup)
    await writeTombstones(job, [...undeleted, ...(await expiredPlaces(cluster, description, remains, options))])
  const hasRecords = remains.places.length + job.tombstonesWritten > 0
  if (isKeyfold) {
    if (config.compact && valuesFound > 0) await compactTopic(cluster, topic, signal)
    obstacles.push(...(await eraseOnBroker(job, isBackup ? remains.places.map(({ key }) => key) : [])))
    await remains.look()
  } else {
    await cleanOnKafka(job, options.hurry === true)
    const mayHaveFiles = description.partitions.some(({ endOffset }) => endOffset > 0)
    if (remains.values === 0 && mayHaveFiles) await outwaitFiles(job, description.config['file.delete.delay.ms'])
  }
  if (remains.values > 0)
    obstacles.unshift(...obstaclesOf(remains.withValues, config, await cleanerOutlook(cluster, topic, { signal })))
  const projections = await followProjections(cluster, topic, isKeyfold, signal)
  return {
    topic,
    isErased: obstacles.length === 0,
    valuesFound,
    valuesLeft: remains.values,
    tombstonesWritten: job.tombstonesWritten,
    obstacles,
    notes: [...projections, ...(isBackup ? [OTHER_COPIES] : notesOf(description, config, hasRecords))],
  }
}

async function findRemains<K>(
  cluster: Cluster,
  topic: string,
  keys: readonly K[],
  options: EraseOptions<K>,
): Promise<Remains> {
  const { signal, onProgress } = options
  const codec = keyCodecOf(topic, options)
  const encoded = await encodeKeys(codec, keys)
  const sample = await firstKeys(cluster, topic, signal)
  const keyCodec = identityCodecOf(topic, options, sample)
  const remains = new Remains(cluster, topic, encoded, { keyCodec, signal, onProgress })
  await remains.look()
  // A key in the wrong format is found nowhere, which must not pass for erased.
  const checkFormat = keyGuard(topic, codec.keyFormat, sample)
  for (const { key, places } of remains.byKey) if (places.length === 0) checkFormat?.(key)
  return remains
}

async function writeTombstones(job: Job, places: Pick<KeyRemains, 'partition' | 'key'>[]): Promise<void> {
  if (places.length === 0) return
  const { cluster, topic, signal } = job
  const sender = new Sender(cluster, {})
  try {
    for (const { partition, key } of places) sender.queue(topic, partition).append(key, null, cluster.clock.now())
    await sender.flush(signal)
    job.tombstonesWritten += places.length
  } finally {
    sender.close()
  }
}

/** Has a keyfold broker remove every record of the `keys`, if there are any, and name its `.cut` files. */
async function eraseOnBroker({ cluster, topic, signal }: Job, keys: Buffer[]): Promise<Obstacle[]> {
  const channel = cluster.openChannel()
  const asked = channel.request(cluster.brokers[0], EraseKeys, { name: topic, keys }, { timeoutMs: COMPACT_TIMEOUT_MS })
  const response = await abortable(asked, signal).finally(() => channel.close())
  return check(response, `erase keys of "${topic}"`).partitions.flatMap((answer) =>
    check(answer, `erase keys in partition ${answer.index} of "${topic}"`).cutFiles.map((path) =>
      cutFileObstacle(answer.index, path),
    ),
  )
}

async function cleanOnKafka(job: Job, isInHurry: boolean): Promise<void> {
  const { cluster, topic, config, remains } = job
  if (job.tombstonesWritten > 0) await remains.look()
  const deadlineMs = cluster.clock.now() + HURRY_MS
  const canHelp = config.compact && remains.values > 0 && pastMinLagMs(remains.withValues, config) < deadlineMs
  if (isInHurry && canHelp) {
    try {
      await awaitCleaner(job, deadlineMs)
    } finally {
      await putLagBack(cluster, topic)
    }
  } else if ((isInHurry || (await seemsLowered(cluster, topic))) && (await putLagBack(cluster, topic))) {
    job.onWait?.('Put back max.compaction.lag.ms, which an earlier run had left lowered.')
  }
}

async function awaitCleaner(job: Job, deadlineMs: number): Promise<void> {
  const { cluster, topic, remains, signal } = job
  const isOnlyWaiting = (): boolean => remains.values > 0 && remains.withValues.every(({ tombstone }) => tombstone)
  job.onWait?.('Waiting for the cleaner, with max.compaction.lag.ms lowered meanwhile.')
  for (let nudgedMs = Number.NEGATIVE_INFINITY; isOnlyWaiting() && cluster.clock.now() < deadlineMs; ) {
    // Each time, since another run may have ended and put it back.
    const lagMs = await lowerLag(cluster, topic)
    const nowMs = cluster.clock.now()
    // Kafka closes a segment only on a write that comes later than the lag. One more tombstone changes nothing else.
    const isRipe = remains.withValues.every(({ tombstone }) => (tombstone?.timestamp ?? 0) + lagMs < nowMs)
    if (isRipe && nowMs - nudgedMs > NUDGE_EVERY_MS) {
      nudgedMs = nowMs
      await writeTombstones(job, [...new Map(remains.withValues.map((place) => [place.partition, place])).values()])
    }
    await sleep(LOOK_EVERY_MS, signal)
    await remains.look()
  }
}

/** Kafka only renames a replaced segment at first, and nothing tells a client when it was replaced. */
async function outwaitFiles({ remains, signal, onWait }: Job, delay: string | undefined): Promise<void> {
  const delayMs = Number(delay ?? DEFAULT_FILE_DELAY_MS)
  onWait?.(
    `The log has no value left. Waiting ${duration(delayMs)} for the broker to delete its old files (file.delete.delay.ms).`,
  )
  await sleep(Math.min(delayMs + FILE_DELAY_SLACK_MS, 2 ** 31 - 1), signal)
  await remains.look()
}
