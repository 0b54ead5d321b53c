// `doctor --fix`: tombstones for the values that a deleted key has left in another partition or spelling. Such a value
// is hidden only while the key's tombstone lasts.
import { randomUUID } from 'node:crypto'
import { checkOptions, type Rules, rule } from '../../base/options.js'
import type { Cluster } from '../../client/cluster.js'
import { readTopicConfig } from '../../client/configs.js'
import { firstKeys } from '../../client/read/first-keys.js'
import { type Progress, type ReadTopicOptions, readTopic } from '../../client/read/read-topic.js'
import { TransactionalWriter } from '../../client/write/transactions.js'
import type { Codec } from '../../codecs/codec.js'
import { keyFormatsOf } from '../../codecs/key-format.js'
import { hashBytes } from '../../keys/bytes.js'
import type { RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'
import { type Copy, winnerOf, withCopy } from '../../table/copies.js'
import { identityOf } from '../../table/key-rules.js'
import { FORMAT_RULES, type FormatChoices, formatsFor } from '../formats.js'
import { type KeyLabel, labelKey } from '../keys/key-label.js'
import { FIX_FILTER_BITS, FIX_ROUND_KEYS, FIX_SHOWN, FIX_TRANSACTION_MS } from '../limits.js'
import { knownTopic } from './known-topics.js'

export interface FixOptions extends Pick<FormatChoices, 'keyFormat' | 'registry'> {
  /** Without it, nothing is written. */
  apply?: boolean
  signal?: AbortSignal
  onProgress?: (progress: Progress) => void
}

export interface FixReport {
  topic: string
  applied: boolean
  /** Deleted keys that would come back. */
  keys: number
  /** One for each value that they have left. */
  tombstones: number
  /** The first of those values. */
  examples: (KeyLabel & { partition: number; offset: number })[]
  /** Keys that were written again meanwhile, and so were left alone. */
  skipped: number
  /** Why the topic was not looked at. */
  note?: string
}

const RULES: Rules<FixOptions> = {
  keyFormat: FORMAT_RULES.keyFormat,
  registry: FORMAT_RULES.registry,
  apply: rule.flag,
  signal: rule.signal,
  onProgress: rule.callback,
}

interface Job {
  cluster: Cluster
  topic: string
  codec: Codec<unknown>
  options: Pick<FixOptions, 'signal' | 'onProgress'>
}

/** Copies by their key's identity, as Latin-1. */
type Keys = Map<string, Copy[]>

const EMPTY = Buffer.alloc(0)

export async function fixTopic(cluster: Cluster, topic: string, options: FixOptions = {}): Promise<FixReport> {
  checkOptions('fix()', options, RULES)
  const { apply = false, signal, onProgress } = options
  const report: FixReport = { topic, applied: apply, keys: 0, tombstones: 0, examples: [], skipped: 0 }
  const config = await readTopicConfig(cluster, topic, signal)
  if (!config.compact)
    return { ...report, note: 'It is not compacted, so no clean removes a tombstone before its value.' }
  const sample = await firstKeys(cluster, topic, signal)
  const known = knownTopic(topic, sample)
  if (known) return { ...report, note: `It holds ${known.holds}, and only its owner may write to it.` }
  // Equal JSON is one key. Equal bytes under two schema ids need not be, so that takes a named format.
  const guess = keyFormatsOf(sample)[0] === 'json' ? 'json' : 'string'
  const { keyFormat } = formatsFor(topic, { keyFormat: options.keyFormat ?? guess, registry: options.registry })
  const job = { cluster, topic, codec: keyFormat.codec, options: { signal, onProgress } }
  const { mayBeDeleted, count } = await findTombstones(job)
  const rounds = Math.ceil(count / FIX_ROUND_KEYS)
  for (let round = 0; round < rounds; round++) {
    const { keys, ends } = await findStranded(job, (hash) => hash % rounds === round && mayBeDeleted(hash))
    const found = keys.size
    const oldestMs = cluster.clock.now() - config.timestampBeforeMaxMs / 2
    while (apply && keys.size > 0 && !(await bury(job, keys, ends, oldestMs)));
    report.skipped += found - keys.size
    report.keys += keys.size
    for (const { key, value, partition, offset } of [...keys.values()].flat()) {
      if (value && ++report.tombstones <= FIX_SHOWN)
        report.examples.push({ ...labelKey(key, keyFormat), partition, offset })
    }
  }
  return report
}

/** Visits each keyed record with the hash of its key's identity. Returns where the reading ended. */
async function readKeys(
  { cluster, topic, codec, options }: Job,
  visit: (hash: number, group: RecordGroup, index: number, partition: number) => void,
  range: Pick<ReadTopicOptions, 'from' | 'uncommitted'> = {},
): Promise<Map<number, number>> {
  const ends = new Map<number, number>()
  for await (const fetched of readTopic(cluster, topic, { ...options, ...range })) {
    await fetched.forEachGroup(async (group) => {
      const { buffer, view, keyStart, keyLength } = group
      for (let i = 0; i < group.count; i++) {
        if (keyLength[i] < 0) continue
        const loading = codec.prepareDecode?.(buffer, keyStart[i], keyStart[i] + keyLength[i])
        if (loading) await loading
        const identity = codec.canonical?.(group.key(i) as Buffer)
        const hash = identity
          ? hashBytes(viewOf(identity), 0, identity.length, 0)
          : hashBytes(view, keyStart[i], keyLength[i], 0)
        visit(hash >>> 0, group, i, fetched.partition)
      }
    })
    ends.set(fetched.partition, fetched.to)
  }
  return ends
}

async function findTombstones(job: Job): Promise<{ mayBeDeleted(hash: number): boolean; count: number }> {
  const bits = new Uint8Array(FIX_FILTER_BITS / 8)
  const byteOf = (hash: number): number => (hash % FIX_FILTER_BITS) >>> 3
  const mayBeDeleted = (hash: number): boolean => (bits[byteOf(hash)] & (1 << (hash & 7))) !== 0
  let count = 0
  await readKeys(job, (hash, group, i) => {
    if (group.valueLength[i] >= 0 || mayBeDeleted(hash)) return
    bits[byteOf(hash)] |= 1 << (hash & 7)
    count++
  })
  return { mayBeDeleted, count }
}

const nameOf = ({ codec }: Job, key: Buffer): string => identityOf(codec, key).toString('latin1')

async function findStranded(
  job: Job,
  isWanted: (hash: number) => boolean,
): Promise<{ keys: Keys; ends: Map<number, number> }> {
  const keys: Keys = new Map()
  const ends = await readKeys(job, (hash, group, i, partition) => {
    if (!isWanted(hash)) return
    const key = Buffer.from(group.key(i) as Buffer)
    const value = group.valueLength[i] < 0 ? null : EMPTY
    const name = nameOf(job, key)
    keys.set(
      name,
      withCopy(keys.get(name) ?? [], { key, value, partition, offset: group.offset[i], timestamp: group.timestamp[i] }),
    )
  })
  for (const [name, copies] of keys) {
    if (winnerOf(copies)?.value || copies.every(({ value }) => !value)) keys.delete(name)
  }
  return { keys, ends }
}

/**
 * Writes the tombstones in a transaction, and commits only if none of the keys has had a value since `ends`.
 * Otherwise it takes those keys out, and returns false.
 */
async function bury(job: Job, keys: Keys, ends: Map<number, number>, oldestMs: number): Promise<boolean> {
  const { cluster, topic, options } = job
  const transaction = { transactionalId: `keyfold-fix-${topic}-${randomUUID()}`, timeoutMs: FIX_TRANSACTION_MS }
  const writer = await TransactionalWriter.open(cluster, transaction, options.signal)
  try {
    for (const copies of keys.values()) {
      // The time of the delete, so that they don't beat a later value in another partition.
      const timestamp = Math.min(Math.max((winnerOf(copies) as Copy).timestamp, oldestMs, 0), cluster.clock.now())
      for (const { key, value, partition } of copies) {
        if (value) writer.sender.queue(topic, partition).append(key, null, Math.floor(timestamp))
      }
      await writer.sender.drain(options.signal)
    }
    await writer.sender.flush()
    const planned = keys.size
    const dropIfWritten = (_hash: number, group: RecordGroup, i: number): void => {
      if (group.valueLength[i] >= 0) keys.delete(nameOf(job, group.key(i) as Buffer))
    }
    await readKeys(job, dropIfWritten, { from: ends, uncommitted: true })
    if (keys.size < planned) return false
    await writer.commit()
    return true
  } finally {
    await writer.close()
  }
}
