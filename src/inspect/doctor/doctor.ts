// `doctor`: gathers the facts about a topic, and applies the rules to them.
import type { Readable } from 'node:stream'
import { isKeyfoldError, type KeyfoldError } from '../../base/errors.js'
import { checkOptions, invalidOption, ofKind, type Rules, rule } from '../../base/options.js'
import type { Cluster } from '../../client/cluster.js'
import type { Progress } from '../../client/read/read-topic.js'
import { bindCodec, type Codec } from '../../codecs/codec.js'
import { FORMAT_KEYS } from '../../codecs/limits.js'
import { isBackup } from '../../copy/progress/note.js'
import type { ColumnType } from '../../files/rows.js'
import { type CleanerOutlook, cleanerOutlook } from '../cleaner/outlook.js'
import { type Tuning, tuningOf } from '../cleaner/tuning.js'
import { type UndoWindow, undoWindowOf } from '../cleaner/undo-window.js'
import { decodeSample } from '../fields/decoded-sample.js'
import { FORMAT_RULES, type FormatChoices, formatsFor } from '../formats.js'
import { type Labeller, labellerFor } from '../keys/key-label.js'
import { type ScanOptions, scanTopic } from '../scan/scan.js'
import type { LogCounts, TopicScan } from '../scan/types.js'
import { timestampsFrom } from '../topic/probes.js'
import type { ReaderLag } from '../topic/reader-lag.js'
import { readerLags } from '../topic/readers.js'
import { listed } from '../words.js'
import { type Comparison, compareWithFile } from './compare.js'
import { FINDING_IDS, type Finding, type FindingId } from './finding.js'
import { knownTopic, type TopicKind } from './known-topics.js'
import type { Facts } from './rules/facts.js'
import { findingsOf } from './rules/index.js'
import { isMostlyJson } from './rules/values.js'
import { selectTopics } from './select-topics.js'

export interface DoctorOptions extends FormatChoices {
  /** Checks values with this codec, such as a table's, in place of `valueFormat`. */
  value?: Codec<unknown>
  /** The longest that a reader may be stopped, and still has to see every tombstone. */
  maxDowntimeMs?: number
  /** An export of the source of truth, in any form that `load` reads, to check a replay against. */
  compare?: string | Readable
  /** For `compare`: each row is a value, and this field its key. */
  keyField?: string
  /** For `compare`: the columns of a CSV file that were loaded with a type. */
  types?: Readonly<Record<string, ColumnType>>
  /** Findings to leave out. */
  ignore?: readonly FindingId[]
  /** Added to the commands in remedies, such as `['--brokers', 'kafka-1:9092']`. */
  commandOptions?: readonly string[]
  /** Memory for keys, past which they are sampled. Default 176 MiB. */
  keyBudgetBytes?: number
  signal?: AbortSignal
  onProgress?: (progress: Progress) => void
}

/** What `doctorAll` takes: a file can be compared with one topic only. */
type AnyTopicOptions = Omit<DoctorOptions, 'compare' | 'keyField' | 'types'>

export interface DoctorAllOptions extends AnyTopicOptions {
  /** Names, or patterns with `*` and `?`. Default: every topic but the brokers' own. */
  topics?: readonly string[]
}

const ANY_TOPIC_RULES: Rules<AnyTopicOptions> = {
  ...FORMAT_RULES,
  ignore(name, ids) {
    rule.list(name, ids)
    const unknown = (ids as FindingId[]).find((id) => !FINDING_IDS.includes(id))
    if (unknown !== undefined)
      throw invalidOption(`There is no finding "${unknown}" to ignore.`, `Use one of ${FINDING_IDS.join(', ')}.`)
  },
  value: rule.codec,
  maxDowntimeMs: ofKind('a number'),
  commandOptions: rule.list,
  keyBudgetBytes: rule.any,
  signal: rule.signal,
  onProgress: rule.callback,
}

const RULES: Rules<DoctorOptions> = {
  ...ANY_TOPIC_RULES,
  compare: ofKind('a string', 'an object'),
  keyField: rule.text,
  types: rule.object,
}

export const DOCTOR_ALL_RULES: Rules<DoctorAllOptions> = { ...ANY_TOPIC_RULES, topics: rule.list }

export interface TopicStats extends Omit<LogCounts, 'oldestReplacedMs'> {
  partitions: number
  liveKeys: number
  oldestReplacedAgeMs: number | null
  /** The measured time to read the topic and fold it by key. */
  restoreMs: number
  /** There were too many keys to hold, so the figures about keys come from a sample. */
  isEstimate: boolean
}

export interface DoctorReport {
  topic: string
  /** Set for a topic that Kafka, Streams, Connect or a Schema Registry keeps. */
  kind?: TopicKind
  stats: TopicStats
  /** The most severe first. */
  findings: Finding[]
  /** What was checked only in part, or not at all. */
  notes: string[]
  cleaner: CleanerOutlook
  /** For a compacted topic: how far back a rollback can go. */
  undo?: UndoWindow
  readers: ReaderLag[]
  /** For a compacted topic with records. */
  tuning?: Tuning
  /** Numbers of live keys, if `compare` was given. */
  comparison?: { matching: number; missing: number; extra: number; different: number; isEstimate: boolean }
}

export async function doctor(cluster: Cluster, topic: string, options: DoctorOptions = {}): Promise<DoctorReport> {
  checkOptions('doctor()', options, RULES)
  const { signal, onProgress, keyBudgetBytes, maxDowntimeMs = 0, compare } = options
  if (!(maxDowntimeMs >= 0 && maxDowntimeMs <= Number.MAX_SAFE_INTEGER)) {
    throw invalidOption(`maxDowntimeMs is ${maxDowntimeMs}.`, 'Give a number of milliseconds.')
  }
  const formats = formatsFor(topic, options)
  // First, so that a wrong file is reported at once.
  const comparison =
    compare === undefined ? undefined : await compareWithFile(cluster, topic, compare, { ...options, ...formats })
  const { keyFormat, valueFormat } = formats
  const scan = await scanTopic(cluster, topic, { signal, onProgress, keyBudgetBytes, keyFormat: keyFormat.name })
  const named = { keyFormat: options.keyFormat && keyFormat, valueFormat: options.valueFormat && valueFormat }
  return diagnose(cluster, scan, { ...options, ...named }, comparison)
}

/** A topic's report, or why there is none. */
export type DoctorOutcome = DoctorReport | { topic: string; error: KeyfoldError }

/** Each topic in turn. One that can't be read doesn't stop the rest. */
export async function* doctorAll(
  cluster: Cluster,
  topics: readonly string[] | undefined,
  optionsFor: (topic: string) => DoctorOptions | Promise<DoctorOptions>,
): AsyncGenerator<DoctorOutcome> {
  for (const topic of await selectTopics(cluster, topics)) {
    const options = await optionsFor(topic)
    yield await doctor(cluster, topic, options).catch((error: unknown) => {
      options.signal?.throwIfAborted()
      if (!isKeyfoldError(error) || isKeyfoldError(error, 'INVALID_OPTION', 'CLOSED', 'BROKER_UNREACHABLE')) throw error
      return { topic, error }
    })
  }
}

type DiagnoseOptions = AnyTopicOptions & Pick<ScanOptions, 'pace'>

/** The doctor's report from a scan that has been made, and was not of keys only. */
export async function diagnose(
  cluster: Cluster,
  scan: TopicScan,
  options: DiagnoseOptions = {},
  comparison?: Comparison,
): Promise<DoctorReport> {
  const facts = await gatherFacts(cluster, scan, options, comparison)
  const { records, writes, bytes, liveKeys, tombstones, replaced, nullKeys, removed, isEstimate } = scan
  const { freeableRecords, freeableBytes, oldestReplacedMs, atMs } = scan
  const findings = findingsOf(facts)
  const ignored = new Set(findings.map(({ id }) => id).filter((id) => options.ignore?.includes(id)))
  return {
    topic: scan.topic,
    kind: facts.known?.kind,
    stats: {
      ...{ partitions: scan.partitions.length, records, writes, bytes, liveKeys, tombstones, replaced, nullKeys },
      ...{ removed, freeableRecords, freeableBytes, restoreMs: scan.readMs, isEstimate },
      oldestReplacedAgeMs: oldestReplacedMs === null ? null : Math.max(0, atMs - oldestReplacedMs),
    },
    findings: findings.filter(({ id }) => !ignored.has(id)),
    notes: [...notesOf(facts), ...(ignored.size > 0 ? [`Found, and ignored: ${[...ignored].join(', ')}.`] : [])],
    cleaner: facts.outlook,
    undo: await undoWindowOf(cluster, scan, options.signal),
    readers: facts.readers,
    tuning: tuningOf(scan),
    comparison: comparison && {
      ...comparison,
      missing: comparison.missing.count,
      extra: comparison.extra.count,
      different: comparison.different.count,
    },
  }
}

async function gatherFacts(
  cluster: Cluster,
  scan: TopicScan,
  options: DiagnoseOptions,
  comparison: Comparison | undefined,
): Promise<Facts> {
  const { topic, evidence, logs, config } = scan
  const { signal, value, maxDowntimeMs, commandOptions = [] } = options
  if (!evidence) throw invalidOption('The scan was of keys only.', 'Scan without keysOnly.')
  const { keyFormat, valueFormat } = formatsFor(topic, options)
  const codec = value ? bindCodec(value, { topic, role: 'value' }) : valueFormat.codec
  const known = knownTopic(
    topic,
    scan.keySample.slice(0, FORMAT_KEYS).map(({ key }) => key),
  )
  const byFormat = await labellerFor(scan, keyFormat)
  const label: Labeller = (key) => {
    const text = keyFormat.name === 'string' ? known?.readKey(key)?.text : undefined
    return text === undefined ? byFormat(key) : { key: text }
  }
  const open = logs.filter((log) => config.compact && log.stableOffset < log.endOffset)
  const openAt = new Map(open.map(({ partition, stableOffset }) => [partition, stableOffset]))
  const [outlook, readers, openedMs, values, entities] = await Promise.all([
    cleanerOutlook(cluster, topic, { signal, logs }),
    readerLags(cluster, topic, signal),
    timestampsFrom(cluster, topic, openAt, { uncommitted: true, signal }),
    decodeSample(evidence.values, codec, label, options.pace),
    evidence.entities && decodeSample(evidence.entities, codec, label, options.pace),
  ])
  signal?.throwIfAborted()
  return {
    scan,
    evidence,
    values,
    entities: entities && evidence.entities && { ...entities, field: evidence.entities.field },
    outlook,
    readers,
    transactionAgesMs: new Map([...openedMs].map(([partition, ms]) => [partition, ms < 0 ? 0 : scan.atMs - ms])),
    comparison,
    keyFormat: keyFormat.name,
    namedKeyFormat: options.keyFormat && (keyFormat.codec.keyFormat ?? 'unknown'),
    known,
    isBackup: !config.compact && (await isBackup(cluster, topic, signal)),
    valueFormat: value ? 'codec' : options.valueFormat && valueFormat.name,
    maxDowntimeMs,
    label,
    commandOptions,
  }
}

function notesOf(facts: Facts): string[] {
  const { scan, values, valueFormat, comparison, known } = facts
  const notes = [
    scan.isEstimate &&
      'There are too many keys to hold, so figures about keys come from a sample, which can miss a rare fault.',
    scan.config.unknown.length > 0 &&
      `The cluster does not show ${listed(scan.config.unknown, Number.POSITIVE_INFINITY)}, so what depends on that was not checked.`,
    facts.isBackup && 'This topic is a backup, so it is meant to keep every version.',
    comparison?.isEstimate && 'Only a sample of the keys was compared with the file.',
    known && known.kind !== 'streams-changelog'
      ? `This topic holds ${known.holds}, so its keys and values were not judged.`
      : valueFormat === undefined && !isMostlyJson(facts)
        ? 'The values are not JSON objects, so what they hold was not checked. Name their format to check it.'
        : values.scale > 1 && `Values were checked for one key in ${values.scale}.`,
    scan.logs.some((log) => log.stableOffset < log.endOffset) && 'Records after an open transaction were not read.',
  ]
  return notes.filter((note) => typeof note === 'string')
}
