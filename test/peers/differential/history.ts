import fc from 'fast-check'
import { CODECS, type RecordToSend } from '../../support/java-client.js'

export const TRANSACTIONAL_WRITERS = ['t1', 't2'] as const
export type Writer = (typeof CODECS)[number] | (typeof TRANSACTIONAL_WRITERS)[number]

/** A transactional writer begins a transaction with its first batch. */
export type Step = { writer: Writer; records: RecordToSend[] } | { writer: Writer; end: 'commit' | 'abort' }

const record = fc.record({
  key: fc.oneof({ arbitrary: fc.nat(59).map((n) => `key-${n}`), weight: 30 }, fc.constant('')),
  value: fc.option(fc.string({ maxLength: 40 }), { freq: 4 }),
  headers: fc.array(fc.record({ key: fc.constantFrom('a', 'é'), value: fc.option(fc.string()) }), { maxLength: 2 }),
})

export interface HistoryOptions {
  seed: number
  steps: number
  /** The first record's timestamp. Each step is two minutes later. */
  startMs: number
  transactions?: boolean
}

/** Batches of values, empty values and tombstones in every codec, with overlapping transactions that all end. */
export function history({ seed, steps, startMs, transactions }: HistoryOptions): Step[] {
  const draws = fc.record({
    writer: fc.constantFrom<Writer>(
      ...CODECS,
      ...(transactions ? [...TRANSACTIONAL_WRITERS, ...TRANSACTIONAL_WRITERS] : []),
    ),
    records: fc.array(record, { minLength: 1, maxLength: 6 }),
    end: fc.constantFrom('commit' as const, 'abort' as const),
    isEnding: fc.boolean(),
  })
  const open = new Map<Writer, 'commit' | 'abort'>()
  const made = fc
    .sample(draws, { seed, numRuns: steps, unbiased: true })
    .map(({ writer, records, end, isEnding }, i): Step => {
      if (isEnding && open.delete(writer)) return { writer, end }
      if (isTransactional(writer)) open.set(writer, end)
      return { writer, records: records.map((one, j) => ({ ...one, timestamp: startMs + i * 120_000 + j })) }
    })
  return [...made, ...[...open].map(([writer, end]) => ({ writer, end }))]
}

export function isTransactional(writer: Writer): boolean {
  return TRANSACTIONAL_WRITERS.some((name) => name === writer)
}
