import type { FormatName } from '../../files/formats/format.js'
import type { RecordGroup } from '../../protocol/records.js'
import { EXAMPLES, KEY_LIST_BYTES, PLACEMENT_KEYS, SAMPLE_VERSIONS } from '../limits.js'
import { EntitySample } from './entity-sample.js'
import { addCase, addFork, keptCopies, noCases, noForks } from './forked-keys.js'
import type { KeyTally, TalliedCopy } from './key-tally.js'
import { VariantFinder } from './key-variants.js'
import type { Cases, RecordExample, ScanEvidence } from './types.js'
import { kindIn, ValueKind } from './value-kind.js'
import { ValueSample } from './value-sample.js'

type OfRecords = 'nullKeys' | 'filledRecords' | 'values' | 'entities'

/** What the doctor needs of each record. */
export class RecordEvidence {
  readonly #values = new ValueSample(SAMPLE_VERSIONS)
  readonly #entities: EntitySample
  readonly #nullKeys: RecordExample[] = []
  #filledRecords = 0

  constructor(topic: string) {
    this.#entities = new EntitySample(topic)
  }

  takeGroup(group: RecordGroup, partition: number, hashes: Int32Array): void {
    this.#values.take(group, partition, hashes, hashes)
    this.#entities.take(group, partition, hashes)
    const { count, keyLength, valueLength, offset } = group
    for (let i = 0; i < count; i++) {
      if (valueLength[i] > 0) this.#filledRecords++
      if (keyLength[i] >= 0 || this.#nullKeys.length === EXAMPLES) continue
      this.#nullKeys.push({ key: null, partition, offset: offset[i] })
    }
  }

  result(tally: KeyTally): Pick<ScanEvidence, OfRecords> {
    return {
      nullKeys: this.#nullKeys,
      filledRecords: this.#filledRecords,
      values: this.#values.result(),
      entities: this.#entities.result(tally),
    }
  }
}

/** What one pass over the keys shows the doctor. */
export class KeyEvidence {
  readonly #tally: KeyTally
  readonly #variants: VariantFinder
  readonly #splitKeys: ScanEvidence['splitKeys'] = { ...noForks(), sample: [] }
  readonly #liveByKind: Cases<RecordExample>[] = Object.values(ValueKind).map(() => noCases())
  #sampledCopies = 0
  #sampledBytes = 0
  #oldestLive: ScanEvidence['oldestLive']

  constructor(tally: KeyTally, keyFormat: FormatName | undefined) {
    this.#tally = tally
    this.#variants = new VariantFinder(tally, keyFormat)
  }

  /** Takes the tally's current key, whose winner is in front. */
  visit(splitCopies: TalliedCopy[] | undefined): void {
    const tally = this.#tally
    const kind = kindIn(tally.note)
    this.#variants.visit()
    if (splitCopies) this.#addSplit(splitCopies)
    if (kind === ValueKind.Tombstone) return
    if (kind !== ValueKind.Other) addCase(this.#liveByKind[kind], tally.scale, () => this.#example())
    const { timestamp } = tally.index
    if (timestamp >= 0 && timestamp < (this.#oldestLive?.timestamp ?? Number.POSITIVE_INFINITY)) {
      this.#oldestLive = { ...this.#example(), timestamp }
    }
  }

  async result(signal?: AbortSignal): Promise<Omit<ScanEvidence, OfRecords>> {
    return {
      ...(await this.#variants.result(this.#splitKeys, signal)),
      splitKeys: this.#splitKeys,
      emptyValues: this.#liveByKind[ValueKind.Empty],
      nullTextValues: this.#liveByKind[ValueKind.NullText],
      notJsonValues: this.#liveByKind[ValueKind.NotJson],
      oldestLive: this.#oldestLive,
    }
  }

  #addSplit(copies: TalliedCopy[]): void {
    addFork(this.#splitKeys, this.#tally.scale, copies)
    if (this.#sampledCopies > PLACEMENT_KEYS || this.#sampledBytes > KEY_LIST_BYTES) return
    this.#splitKeys.sample.push(keptCopies(copies))
    this.#sampledCopies += copies.length
    this.#sampledBytes += copies.length * copies[0].key.length
  }

  #example(): RecordExample {
    const { index } = this.#tally
    return { key: Buffer.from(index.key()), partition: index.partition, offset: index.offset }
  }
}
