// Seeded appends for one partition, and what a plain map says that the partition must then hold.
import { deepStrictEqual, ok } from 'node:assert'
import type { PartitionLog } from '../../src/log/index.js'
import { Attribute, MarkerType } from '../../src/protocol/batch.js'
import { COMPRESSIONS, type Compression, prepareCompression } from '../../src/protocol/compression.js'
import { batchOf, type ReadRecord, readCommitted } from './log.js'

/** A batch of `records`, or with `marker` the end of a transaction. */
export interface Step {
  producerId: number
  timestamp: number
  records: string[]
  marker?: number
  sequence?: number
  isTransactional?: boolean
  compression?: Compression
}

await prepareCompression('zstd')

/** One plain, one idempotent and two transactional producers, writing and deleting a few keys. */
export class Workload {
  readonly #random: () => number
  readonly #firstProducerId: number
  readonly #sequences = [0, 0, 0]
  readonly #open = new Set<number>()
  #values = 0

  constructor(random: () => number, firstProducerId = 1) {
    this.#random = random
    this.#firstProducerId = firstProducerId
  }

  below(limit: number): number {
    return Math.floor(this.#random() * limit)
  }

  next(timestamp: number): Step {
    const producer = this.below(4) - 1
    const producerId = producer < 0 ? -1 : this.#firstProducerId + producer
    if (this.below(3) > 0 && this.#open.delete(producerId)) {
      return { producerId, timestamp, records: [], marker: this.below(3) === 0 ? MarkerType.Abort : MarkerType.Commit }
    }
    const records = Array.from({ length: 1 + this.below(5) }, () => {
      const value = this.below(4) === 0 ? null : `v${this.#firstProducerId}.${this.#values++}`
      return `k${this.below(14)}=${value}`
    })
    const step = { producerId, timestamp, records, compression: COMPRESSIONS[this.below(9)] ?? 'none' }
    if (producer < 0) return step
    if (producer > 0) this.#open.add(producerId)
    this.#sequences[producer] += records.length
    return { ...step, sequence: this.#sequences[producer] - records.length, isTransactional: producer > 0 }
  }
}

export function send(log: PartitionLog, step: Step) {
  const { producerId, marker, sequence, timestamp, compression } = step
  if (marker !== undefined) return log.appendMarker({ type: marker, producerId, producerEpoch: 0 })
  const producer = producerId < 0 ? {} : { producerId, producerEpoch: 0, baseSequence: sequence }
  const attributes = step.isTransactional ? Attribute.transactional : 0
  return log.append(batchOf(step.records, { ...producer, attributes, timestamp, compression }))
}

/** Aborts what is open, as a coordinator would. */
export function abortSteps(log: PartitionLog, timestamp: number): Step[] {
  return log
    .openTransactions()
    .map(({ producerId }) => ({ producerId, timestamp, records: [], marker: MarkerType.Abort }))
}

const offsetsOf = (step: Step): number => Math.max(step.records.length, 1)
const keyOf = ({ text }: ReadRecord): string => text.split('=')[0]
export const isTombstone = ({ text }: ReadRecord): boolean => text.endsWith('=null')

/** Each key's last record. */
export const latestOf = (records: ReadRecord[]): ReadRecord[] =>
  [...new Map(records.map((record) => [keyOf(record), record])).values()].sort((a, b) => a.offset - b.offset)

/** What a read-committed consumer would see if nothing were ever cleaned. */
function replay(history: Step[]) {
  const open = new Map<number, ReadRecord[]>()
  const committed: ReadRecord[] = []
  const lastBatches = new Map<number, { step: Step; offset: number }>()
  let end = 0
  for (const step of history) {
    const { producerId, timestamp } = step
    const records = step.records.map((text, i) => ({ offset: end + i, timestamp, text }))
    if (step.sequence !== undefined) lastBatches.set(producerId, { step, offset: end })
    if (step.marker === MarkerType.Commit) committed.push(...(open.get(producerId) ?? []))
    if (step.marker !== undefined) open.delete(producerId)
    else if (step.isTransactional) open.set(producerId, [...(open.get(producerId) ?? []), ...records])
    else committed.push(...records)
    end += offsetsOf(step)
  }
  const stable = Math.min(end, ...[...open.values()].map(([first]) => first.offset))
  const visible = committed.filter(({ offset }) => offset < stable).sort((a, b) => a.offset - b.offset)
  return { end, stable, visible, lastBatches }
}

/** Checks that the log holds exactly `history`, less what compaction may remove. Returns both sides' records. */
export async function checkLog(log: PartitionLog, history: Step[]) {
  const { end, stable, visible, lastBatches } = replay(history)
  deepStrictEqual([log.highWatermark, log.lastStableOffset], [end, Math.max(stable, log.logStartOffset)])
  const expected = visible.filter(({ offset }) => offset >= log.logStartOffset)
  const found = await readCommitted(log)
  const offsets = new Set(found.map(({ offset }) => offset))
  deepStrictEqual(found, log.topic.config.compact ? expected.filter(({ offset }) => offsets.has(offset)) : expected)
  const live = (records: ReadRecord[]) => latestOf(records).filter((record) => !isTombstone(record))
  deepStrictEqual(live(found), live(expected))
  for (const { step, offset } of [...lastBatches.values()].slice(-6)) {
    deepStrictEqual((await send(log, step)).baseOffset, offset, 'a retry was appended again')
  }
  return { found, expected }
}

/** After a crash the log must hold the first `acknowledged` steps, and may hold more. Returns those that it holds. */
export async function checkAfterCrash(log: PartitionLog, sent: Step[], acknowledged: number): Promise<Step[]> {
  let count = 0
  for (let end = 0; end < log.highWatermark && count < sent.length; count++) end += offsetsOf(sent[count])
  ok(count >= acknowledged, `${acknowledged} appends were acknowledged, and ${count} are left`)
  await checkLog(log, sent.slice(0, count))
  return sent.slice(0, count)
}
