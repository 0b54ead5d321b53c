// Tallies other choices of key, taken from the values, as if each were the key.
import { invalidOption } from '../../base/options.js'
import type { Format } from '../../files/formats/format.js'
import { GROUP_SIZE, type RecordGroup } from '../../protocol/records.js'
import { FieldFinder } from '../fields/field-finder.js'
import { textOf } from '../fields/fields.js'
import { MAX_CANDIDATES } from '../limits.js'
import { KeyCensus, type KeySpread } from './key-census.js'
import { KeyTally } from './key-tally.js'

export interface CandidateSpread extends KeySpread {
  field: string
  /** Records that have the field. */
  records: number
  isEstimate: boolean
}

const NO_NOTES = new Int32Array(GROUP_SIZE)

export class Candidates {
  readonly #format: Format
  readonly #fields: { field: string; finder: FieldFinder; tally: KeyTally; records: number }[]
  readonly #keyStart = new Int32Array(GROUP_SIZE)
  readonly #keyLength = new Int32Array(GROUP_SIZE)

  /** Each gets `budgetBytes`. */
  constructor(fields: readonly string[], valueFormat: Format, budgetBytes: number) {
    if (fields.length > MAX_CANDIDATES) {
      throw invalidOption(`There are ${fields.length} candidate keys.`, `Compare at most ${MAX_CANDIDATES} at a time.`)
    }
    this.#format = valueFormat
    this.#fields = fields.map((field) => ({
      field,
      finder: new FieldFinder(field),
      tally: new KeyTally(budgetBytes),
      records: 0,
    }))
  }

  takeGroup(group: RecordGroup): Promise<void> | undefined {
    if (this.#format.schemas) return this.takeValues(Array.from({ length: group.count }, (_, i) => group.value(i)))
    const { count, buffer, view, offset, timestamp, valueStart, valueLength } = group
    const columns = { count, view, offset, timestamp, keyStart: this.#keyStart, keyLength: this.#keyLength }
    for (const candidate of this.#fields) {
      const { finder } = candidate
      for (let i = 0; i < count; i++) {
        const isFound = finder.find(buffer, valueStart[i], valueStart[i] + valueLength[i])
        columns.keyStart[i] = isFound ? finder.start : 0
        columns.keyLength[i] = isFound ? finder.length : -1
        if (isFound) candidate.records++
      }
      candidate.tally.add(columns, NO_NOTES, 0)
    }
    return this.#fields.some(({ tally }) => tally.isFull) ? this.#settle() : undefined
  }

  /** The slower way, for a file's rows and for values that have to be decoded. */
  async takeValues(values: readonly (Buffer | null)[]): Promise<void> {
    if (this.#fields.length === 0) return
    for (const value of values) {
      const json = value && this.#format.schemas ? await this.#asJson(value) : value
      for (const candidate of this.#fields) {
        const { finder, tally } = candidate
        if (!json || !finder.find(json, 0, json.length)) continue
        tally.addOne(json.subarray(finder.start, finder.start + finder.length), 0, 0, 0, 0)
        candidate.records++
      }
    }
    await this.#settle()
  }

  async result(signal?: AbortSignal): Promise<CandidateSpread[]> {
    const spreads: CandidateSpread[] = []
    for (const { field, tally, records } of this.#fields) {
      const census = new KeyCensus(tally)
      await tally.forEach(() => void census.visit(), signal)
      const spread = census.result()
      spreads.push({ ...spread, keys: Math.min(spread.keys, records), field, records, isEstimate: tally.scale > 1 })
    }
    return spreads
  }

  async #asJson(value: Buffer): Promise<Buffer | null> {
    const { codec } = this.#format
    await codec.prepareDecode?.(value, 0, value.length)
    try {
      return Buffer.from(textOf(codec.decode(value)) ?? '')
    } catch {
      // It counts as a record without the field.
      return null
    }
  }

  async #settle(): Promise<void> {
    for (const { tally } of this.#fields) await tally.settle()
  }
}
