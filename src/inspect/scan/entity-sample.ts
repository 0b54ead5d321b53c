import { hashBytes } from '../../keys/bytes.js'
import { GROUP_SIZE, type RecordGroup } from '../../protocol/records.js'
import { FieldFinder } from '../fields/field-finder.js'
import { entityIdFields } from '../fields/field-names.js'
import { fieldsOfJson, holdsKey } from '../fields/fields.js'
import type { KeyTally } from './key-tally.js'
import type { ScanEvidence } from './types.js'
import { ValueSample } from './value-sample.js'

/** Values in which to look for an id field, before giving up. */
const TRIES = 16
/** No sample takes a record with this pick, save one that takes all. */
const NO_ENTITY = -1

/**
 * Samples by entity, where JSON values have an id that is not the key. A sample by key would seldom hold both keys of an
 * entity that has two.
 */
export class EntitySample {
  readonly #topic: string
  readonly #sample = new ValueSample(0)
  readonly #picks = new Int32Array(GROUP_SIZE)
  #tries = 0
  #chosen: { field: string; finder: FieldFinder } | undefined

  constructor(topic: string) {
    this.#topic = topic
  }

  take(group: RecordGroup, partition: number, hashes: Int32Array): void {
    for (let i = 0; i < group.count && this.#tries < TRIES; i++) this.#choose(group.key(i), group.value(i))
    const finder = this.#chosen?.finder
    if (!finder) return
    const { count, buffer, view, valueStart, valueLength } = group
    for (let i = 0; i < count; i++) {
      const isFound = finder.find(buffer, valueStart[i], valueStart[i] + valueLength[i])
      this.#picks[i] = isFound ? hashBytes(view, finder.start, finder.length, 0) : NO_ENTITY
    }
    this.#sample.take(group, partition, hashes, this.#picks)
  }

  /** Only the records that are still their key's last. */
  result(tally: KeyTally): ScanEvidence['entities'] {
    if (!this.#chosen) return undefined
    const { scale, histories } = this.#sample.result()
    const current = histories.filter(
      ({ key, versions }) => tally.index.findKey(key) && !tally.isSplit && tally.index.offset === versions[0].offset,
    )
    // Both keys of a pair have to be in the tally's sample.
    return { field: this.#chosen.field, scale: scale * tally.scale ** 2, histories: current }
  }

  #choose(key: Buffer | null, value: Buffer | null): void {
    if (!key || !value) return
    this.#tries++
    const fields = fieldsOfJson(value)
    const ids = entityIdFields(fields?.keys() ?? [], this.#topic)
    if (ids.length === 0) return
    this.#tries = TRIES
    if (ids.some((field) => holdsKey(fields?.get(field), key.toString()))) return
    this.#chosen = { field: ids[0], finder: new FieldFinder(ids[0]) }
  }
}
