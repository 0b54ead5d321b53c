// `keys`, of a topic or of a file.
import type { Readable } from 'node:stream'
import { checkOptions, ofKind, type Rules, rule, wholeNumber } from '../../base/options.js'
import type { Cluster } from '../../client/cluster.js'
import type { Progress } from '../../client/read/read-topic.js'
import type { Format, Formats } from '../../files/formats/format.js'
import { readRows } from '../../files/read-rows.js'
import { resolvePartitioner } from '../../keys/partitioners.js'
import { FORMAT_RULES, type FormatChoices, formatsFor } from '../formats.js'
import { HOT_KEYS, KEY_BUDGET_BYTES, MAX_PARTITIONS } from '../limits.js'
import { Candidates } from '../scan/candidates.js'
import { KeyCensus } from '../scan/key-census.js'
import { KeyTally } from '../scan/key-tally.js'
import { scanTopic } from '../scan/scan.js'
import { kindIn, ValueKind } from '../scan/value-kind.js'
import { labellerFor } from './key-label.js'
import { type KeyScan, type KeysReport, keysReport, type LayoutOptions, locateKey } from './report.js'

export interface KeysOptions extends LayoutOptions, FormatChoices {
  /** Fields of the values to compare as keys. A name with dots is a path. */
  candidates?: readonly string[]
  /** A key, as text in the key format or as bytes, whose partition to give under each partitioner. */
  locate?: string | Buffer
  /** How many `topKeys`. Default 10. */
  top?: number
  /** Memory for keys, past which they are sampled. Default 176 MiB. */
  keyBudgetBytes?: number
  signal?: AbortSignal
  onProgress?: (progress: Progress) => void
}

export interface FileKeysOptions extends KeysOptions {
  /** With it, each row is a value and this field its key. Without, rows have a `key` and a `value`. */
  keyField?: string
  /** The partition count to lay the rows out for. Default 12. */
  partitions?: number
}

const RULES: Rules<KeysOptions> = {
  ...FORMAT_RULES,
  partitions: rule.any,
  partitioner: rule.any,
  candidates: rule.list,
  locate: ofKind('a string', 'an object'),
  top: rule.any,
  keyBudgetBytes: rule.any,
  signal: rule.signal,
  onProgress: rule.callback,
}

const FILE_RULES: Rules<FileKeysOptions> = { ...RULES, keyField: rule.text }

const DEFAULT_FILE_PARTITIONS = 12

export async function topicKeys(cluster: Cluster, topic: string, options: KeysOptions = {}): Promise<KeysReport> {
  checkOptions('keys()', options, RULES)
  const { signal, onProgress } = options
  const { formats, candidates, keyBudgetBytes } = prepare(topic, options)
  const onGroup = options.candidates?.length ? candidates.takeGroup.bind(candidates) : undefined
  const reading = { signal, onProgress, keysOnly: true, buckets: 1, keyBudgetBytes, onGroup }
  return report(await scanTopic(cluster, topic, reading), candidates, formats, options)
}

/** The same for rows that are in no topic yet, laid out as `partitions` and `partitioner` say. */
export async function fileKeys(file: string | Readable, options: FileKeysOptions = {}): Promise<KeysReport> {
  checkOptions('keysOfFile()', options, FILE_RULES)
  const { signal, keyField, partitions: count = DEFAULT_FILE_PARTITIONS } = options
  const { formats, candidates, keyBudgetBytes } = prepare('', options)
  const place = resolvePartitioner(options.partitioner)
  const tally = new KeyTally(keyBudgetBytes)
  const partitions = Array.from({ length: count }, (_, partition) => ({ partition, records: 0, bytes: 0, liveKeys: 0 }))
  let records = 0
  for await (const { rows, bytesRead, totalBytes } of readRows(file, { ...formats, keyField, signal })) {
    for (const { key, value, line } of rows) {
      const partition = partitions[place(key, count)]
      partition.records++
      partition.bytes += key.length + (value?.length ?? 0)
      tally.addOne(key, partition.partition, line, 0, value ? ValueKind.Other : ValueKind.Tombstone)
    }
    records += rows.length
    await tally.settle(signal)
    await candidates.takeValues(rows.map(({ value }) => value))
    options.onProgress?.({ done: bytesRead, total: totalBytes ?? 0 })
  }
  const census = new KeyCensus(tally)
  await tally.forEach(() => {
    if (kindIn(tally.note) !== ValueKind.Tombstone) partitions[tally.index.partition].liveKeys += tally.scale
    census.visit()
  }, signal)
  const scan: KeyScan = {
    ...census.result(),
    records,
    nullKeys: 0,
    isEstimate: tally.scale > 1,
    partitions: partitions.map((partition) => ({ ...partition, writes: partition.records })),
  }
  return { ...(await report(scan, candidates, formats, options)), whatIf: undefined }
}

/** Checks the options before the long read, and shares the memory out. */
function prepare(
  topic: string,
  options: KeysOptions,
): { formats: Formats; candidates: Candidates; keyBudgetBytes: number } {
  const { partitions = 1, top = 1, candidates: fields = [], keyBudgetBytes: budget = KEY_BUDGET_BYTES } = options
  wholeNumber('partitions', partitions, 1, MAX_PARTITIONS)
  wholeNumber('top', top, 1, HOT_KEYS)
  wholeNumber('keyBudgetBytes', budget, 1)
  resolvePartitioner(options.partitioner)
  const formats = formatsFor(topic, options)
  const keyBudgetBytes = Math.ceil(budget / (1 + fields.length))
  return { formats, candidates: new Candidates(fields, formats.valueFormat, keyBudgetBytes), keyBudgetBytes }
}

async function report(scan: KeyScan, tallied: Candidates, formats: Formats, options: KeysOptions): Promise<KeysReport> {
  const { locate, partitions = scan.partitions.length, partitioner, signal } = options
  const label = await labellerFor(scan, formats.keyFormat)
  const result = keysReport(scan, { ...options, label, candidates: await tallied.result(signal) })
  if (locate === undefined) return result
  const key = await keyBytes(locate, formats.keyFormat)
  return { ...result, locations: locateKey(key, [scan.partitions.length, partitions], partitioner) }
}

export async function keyBytes(key: string | Buffer, format: Format): Promise<Buffer> {
  if (typeof key !== 'string') return key
  await format.codec.prepareEncode?.()
  return format.fromText(key)
}
