// One read of a topic, summed up in bounded memory. `doctor`, `keys` and the console all draw on it.
import type { Pace } from '../../base/async.js'
import { wholeNumber } from '../../base/options.js'
import type { Cluster } from '../../client/cluster.js'
import type { Fetched } from '../../client/read/fetched.js'
import { type Progress, readTopic } from '../../client/read/read-topic.js'
import { type TopicDescription, Topics } from '../../client/topics.js'
import type { FormatName } from '../../files/formats/format.js'
import { GROUP_SIZE, type RecordGroup } from '../../protocol/records.js'
import { parseDescribedConfig } from '../../protocol/topic-config.js'
import { winnerOf } from '../../table/copies.js'
import { DEFAULT_MAP_BUCKETS, MAX_MAP_BUCKETS } from '../limits.js'
import { KeyEvidence, RecordEvidence } from './evidence.js'
import { KeyCensus } from './key-census.js'
import { KeyTally, type TalliedCopy } from './key-tally.js'
import { PartitionTally } from './partition-tally.js'
import { ReadSoFar } from './read-so-far.js'
import type { LogCounts, PartitionScan, TopicScan } from './types.js'
import { kindIn, kindOf, noteOf, payloadIn, ValueKind } from './value-kind.js'

export interface ScanOptions {
  signal?: AbortSignal
  onProgress?: (progress: Progress) => void
  /** Of each partition's map, unless it has fewer offsets. Default 128. */
  buckets?: number
  /** Leaves out the evidence that only the doctor needs. */
  keysOnly?: boolean
  keyFormat?: FormatName
  /** Memory for keys. Past it they are sampled. */
  keyBudgetBytes?: number
  /** For a scan that is to rest more than it must to let the event loop turn. */
  pace?: Pace
  /** Is filled by this scan. The next that is given it reads only what is new, unless the log was cleaned. */
  memory?: ScanMemory
  /** Sees every group of records too. The scan waits if it returns a promise. */
  onGroup?: (group: RecordGroup) => Promise<void> | undefined
}

/** Holds a scan's keys, in as much memory as the scan took. For one scan at a time, each with the same options. */
export interface ScanMemory {
  scanner?: Scanner
}

export async function scanTopic(cluster: Cluster, topic: string, options: ScanOptions = {}): Promise<TopicScan> {
  const { signal, buckets = DEFAULT_MAP_BUCKETS } = options
  wholeNumber('buckets', buckets, 1, MAX_MAP_BUCKETS)
  wholeNumber('keyBudgetBytes', options.keyBudgetBytes ?? 1, 1)
  const { memory = {} } = options
  const description = await new Topics(cluster).describe(topic, { signal })
  const earlier = memory.scanner
  // A scan that fails half-way can't go on.
  memory.scanner = undefined
  const goesOn = earlier?.hasRoomFor(description) && (await earlier.soFar.canGoOn(cluster, description, signal))
  const scanner = earlier && goesOn ? earlier : new Scanner(description, buckets, options)
  await scanner.read(cluster, description, options)
  if (goesOn && !(await scanner.soFar.isIntact(cluster, signal))) return scanTopic(cluster, topic, options)
  const times = { readMs: Math.ceil(scanner.readMs), atMs: cluster.clock.now() }
  const result = await scanner.result(signal)
  memory.scanner = scanner
  return { topic, config: parseDescribedConfig(description.config), ...times, ...result }
}

class Scanner {
  readonly soFar: ReadSoFar
  readMs = 0
  readonly #keys: KeyTally
  readonly #partitions: PartitionTally[]
  readonly #evidence: RecordEvidence | undefined
  readonly #keyFormat: FormatName | undefined
  readonly #notes = new Int32Array(GROUP_SIZE)

  constructor(description: TopicDescription, buckets: number, options: ScanOptions) {
    const { name, partitions } = description
    const bucketsEach = Math.min(buckets, Math.floor(MAX_MAP_BUCKETS / partitions.length))
    this.soFar = new ReadSoFar(description)
    this.#keys = new KeyTally(options.keyBudgetBytes, options.pace)
    this.#partitions = partitions.map((partition) => new PartitionTally(partition, bucketsEach))
    this.#evidence = options.keysOnly ? undefined : new RecordEvidence(name)
    this.#keyFormat = options.keyFormat
  }

  hasRoomFor({ partitions }: TopicDescription): boolean {
    return partitions.every((partition, i) => this.#partitions[i]?.hasRoomFor(partition))
  }

  async read(cluster: Cluster, description: TopicDescription, options: ScanOptions): Promise<void> {
    const { signal, onProgress } = options
    const startedAt = performance.now()
    const partitions = description.partitions.map(({ partition }) => partition)
    for (const log of description.partitions) this.#partitions[log.partition].description = log
    const reading = { partitions, from: new Map(this.soFar.positions), signal, onProgress }
    for await (const fetched of readTopic(cluster, description.name, reading)) await this.#take(fetched, options)
    this.readMs += performance.now() - startedAt
  }

  async #take(fetched: Fetched, { onGroup, pace, signal }: ScanOptions): Promise<void> {
    await fetched.forEachGroup((group) => {
      this.#takeGroup(group, fetched.partition)
      const pending = onGroup?.(group)
      const pause = this.#keys.isFull ? this.#keys.settle(signal) : pace?.due && pace.rest()
      return pause ? Promise.all([pending, pause]) : pending
    })
    this.#partitions[fetched.partition].addFetched(fetched)
    this.soFar.take(fetched)
    await this.#keys.settle(signal)
  }

  async result(signal?: AbortSignal): Promise<Omit<TopicScan, 'topic' | 'config' | 'atMs' | 'readMs'>> {
    for (const tally of this.#partitions) tally.forgetLastRecords()
    const keys = this.#keys
    const ofKeys = this.#evidence && new KeyEvidence(keys, this.#keyFormat)
    const census = new KeyCensus(keys)
    let surplusValues = 0
    let surplusCopies = 0
    await keys.forEach(() => {
      const copies = keys.isSplit ? keys.copies() : undefined
      if (copies) {
        surplusCopies += copies.length - 1
        surplusValues += this.#setLosersAside(copies)
      }
      const { partition, offset } = keys.index
      this.#addLastRecord(partition, offset, keys.note)
      census.visit()
      ofKeys?.visit(copies)
    }, signal)
    const spread = census.result()
    const repeating = new Set(spread.hotKeys.filter(({ records }) => records > 1).map(({ partition }) => partition))
    const partitions = this.#partitions.map((tally, partition) => {
      const replacements = keys.replacementsIn(partition)
      return tally.result(replacements, keys.scale, repeating.has(partition) || replacements.first !== undefined)
    })
    const totals = totalsOf(partitions)
    const values = partitions.reduce((all, { liveKeys }) => all + liveKeys, 0)
    return {
      ...totals,
      ...spread,
      keys: Math.max(spread.hotKeys.length, values + totals.tombstones - surplusCopies * keys.scale),
      liveKeys: Math.max(0, values - surplusValues * keys.scale),
      isEstimate: keys.scale > 1,
      partitions,
      logs: this.#partitions.map((tally, partition) => tally.log(keys.replacementsIn(partition))),
      evidence: ofKeys && this.#evidence && { ...(await ofKeys.result(signal)), ...this.#evidence.result(keys) },
    }
  }

  #takeGroup(group: RecordGroup, partition: number): void {
    const { count, view, recordStart, recordEnd, keyLength, valueStart, valueLength } = group
    const tally = this.#partitions[partition]
    const notes = this.#notes
    // A look at each value misses the cache, and only the evidence needs it.
    const seesValues = this.#evidence !== undefined
    let bytes = 0
    for (let i = 0; i < count; i++) {
      const size = recordEnd[i] - recordStart[i]
      bytes += size
      const kind = seesValues || valueLength[i] < 0 ? kindOf(view, valueStart[i], valueLength[i]) : ValueKind.Other
      notes[i] = noteOf(kind, size)
      if (keyLength[i] < 0) tally.addNullKey(group.offset[i])
    }
    if (count > 0) tally.addGroup(group, bytes)
    const hashes = this.#keys.add(group, notes, partition)
    this.#evidence?.takeGroup(group, partition, hashes)
  }

  /** Leaves a split key's winner in front. Returns how many of its values a table would not show. */
  #setLosersAside(copies: TalliedCopy[]): number {
    const winner = winnerOf(copies) as TalliedCopy
    if (winner !== copies[0]) this.#keys.turnTo(winner.partition)
    const losers = copies.filter((copy) => copy !== winner)
    for (const { partition, offset, note } of losers) this.#addLastRecord(partition, offset, note)
    return losers.filter(({ value }) => value).length
  }

  #addLastRecord(partition: number, offset: number, note: number): void {
    this.#partitions[partition].addLastRecord(offset, kindIn(note) === ValueKind.Tombstone, payloadIn(note))
  }
}

function totalsOf(partitions: readonly PartitionScan[]): LogCounts {
  const total = (name: Exclude<keyof LogCounts, 'oldestReplacedMs'>): number =>
    partitions.reduce((all, partition) => all + partition[name], 0)
  const replacedMs = partitions.flatMap(({ oldestReplacedMs }) => oldestReplacedMs ?? [])
  return {
    records: total('records'),
    writes: total('writes'),
    bytes: total('bytes'),
    tombstones: total('tombstones'),
    replaced: total('replaced'),
    nullKeys: total('nullKeys'),
    removed: total('removed'),
    freeableRecords: total('freeableRecords'),
    freeableBytes: total('freeableBytes'),
    oldestReplacedMs: replacedMs.length > 0 ? Math.min(...replacedMs) : null,
  }
}
