import { paced } from '../../base/async.js'
import { describePlace, KeyfoldError, type RecordPlace } from '../../base/errors.js'
import type { Fetched } from '../../client/read/fetched.js'
import { framedByHeader, isAnyFramedByHeader, prepareGroup } from '../../client/read/record-schemas.js'
import type { Codec } from '../../codecs/codec.js'
import { boundTo, type KeyLayout, type PrepareDecode } from '../../codecs/layout/layout.js'
import { KeyIndex } from '../../keys/key-index.js'
import type { RecordGroup } from '../../protocol/records.js'
import { type Copy, copyAt } from '../copies.js'
import { identityOf } from '../key-rules.js'
import type { Tombstones } from '../replica/tombstones.js'
import type { Store } from '../store.js'
import { type MemoryParts, MemoryStore } from '../stores/memory-store.js'
import { Identities } from './identities.js'

export interface Codecs {
  key: Codec<unknown>
  value: Codec<unknown>
}

/** What another thread needs to fold records without the codecs. */
export interface PortableCodecs {
  /** Only for keys that have spellings. */
  layouts: KeyLayout[] | undefined
  hasSchemas: Record<keyof Codecs, boolean>
}

/** What that thread leaves for the codecs. */
export interface LeftOver {
  /** The start of one key or value for each schema that it met. */
  frames: Record<keyof Codecs, Uint8Array[]>
  /** The keys that had none of the layouts, folded by their own bytes. */
  unusual: MemoryParts
}

/** Folds fetched records into a store, and has the codecs load what it takes to read them later. */
export class Intake {
  records = 0
  tombstones = 0
  /** May refuse a record by throwing. */
  checkKey: ((key: Buffer, partition: number, offset: number) => void) | undefined
  readonly #store: Store
  readonly #codecs: Codecs
  readonly #persist: (attempt: () => Promise<void>) => Promise<void>
  readonly #identities: Identities | undefined
  #hasMetFramingHeader = false

  /** `persist` retries a load through outages. */
  constructor(store: Store, codecs: Codecs, persist: (attempt: () => Promise<void>) => Promise<void>) {
    this.#store = store
    this.#codecs = codecs
    this.#persist = persist
    this.#identities = codecs.key.canonical && new Identities(boundTo(codecs.key, codecs.key.canonical))
  }

  take(fetched: Fetched, tombstones: Tombstones): Promise<void> {
    const fold = (group: RecordGroup): Promise<void> | undefined => {
      this.records += group.count
      this.tombstones += tombstones.see(group, this.#store.nowMs)
      this.fold(fetched, group)
      return this.#store.makeRoom?.()
    }
    return fetched.foldGroups((group) => this.prepare(group)?.then(() => fold(group)) ?? fold(group))
  }

  /** Loads the schemas of a group. Undefined if none is missing. */
  prepare(group: RecordGroup): Promise<void> | undefined {
    const load = (): Promise<void> | undefined => prepareGroup(group, this.#codecs.key, this.#codecs.value, 'keyed')
    return load()?.catch(() => this.#persist(async () => load()))
  }

  check(partition: number, group: RecordGroup): void {
    for (let i = 0; this.checkKey && i < group.count; i++) {
      if (group.keyLength[i] >= 0) this.checkKey(group.key(i) as Buffer, partition, group.offset[i])
    }
  }

  /** For a store that was filled by an earlier process. A hidden copy counts too: it wins once the winner is dropped. */
  async prepareStored(): Promise<void> {
    if (!this.#needsSchemas) return
    for await (const page of this.#store.entries()) {
      await this.#persist(async () => this.#prepareCopies(page.flatMap(({ copies }) => copies)))
    }
  }

  /** Whether `portable` has yet to see how the topic's records are written. */
  get needsRecords(): boolean {
    return this.records === 0 && (this.#needsSchemas || this.#identities !== undefined)
  }

  /** Undefined if each record has to pass the codecs. */
  get portable(): PortableCodecs | undefined {
    const [key, value]: (PrepareDecode | undefined)[] = [
      this.#codecs.key.prepareDecode,
      this.#codecs.value.prepareDecode,
    ]
    if (this.#hasMetFramingHeader || [key, value].some((prepare) => prepare && !prepare.goesBySchemaId))
      return undefined
    return { layouts: this.#identities?.layouts, hasSchemas: { key: Boolean(key), value: Boolean(value) } }
  }

  /** Loads the schemas that another thread has met, and folds in the keys that it could not place. */
  async takeLeftOver({ frames, unusual }: LeftOver): Promise<void> {
    for (const role of ['key', 'value'] as const) {
      for (const frame of frames[role]) {
        await this.#persist(async () => this.#codecs[role].prepareDecode?.(Buffer.from(frame), 0, frame.length))
      }
    }
    const theirs = new MemoryStore(new KeyIndex(unusual.index.shape.seed))
    await theirs.absorb(unusual)
    await paced(theirs.entries(), (page) => {
      for (const { identity: key, copies } of page) {
        const identity = identityOf(this.#codecs.key, key)
        for (const copy of copies) this.#store.put(identity, copy)
      }
      return this.#store.makeRoom?.()
    })
  }

  get #needsSchemas(): boolean {
    return Boolean(this.#codecs.key.prepareDecode || this.#codecs.value.prepareDecode)
  }

  /** For a group whose schemas are loaded. */
  fold({ topic, partition }: Pick<Fetched, 'topic' | 'partition'>, group: RecordGroup): void {
    const { key, value } = this.#codecs
    const identities = this.#identities
    this.check(partition, group)
    if (!isAnyFramedByHeader(group, key, value)) {
      identities?.find(group)
      this.#store.apply(partition, group, identities?.respelled ? identities : undefined)
      return
    }
    this.#hasMetFramingHeader = true
    for (let i = 0; i < group.count; i++) {
      if (group.keyLength[i] < 0) continue
      if (framedByHeader(key, group, i, 'key')) throw keySchemaInHeader({ topic, partition, offset: group.offset[i] })
      const copy = copyAt(group, i, partition)
      copy.value = framedByHeader(value, group, i, 'value') ?? copy.value
      this.#store.put(identityOf(key, copy.key), copy)
    }
  }

  async #prepareCopies(copies: Copy[]): Promise<void> {
    const loads = new Set<Promise<void> | undefined>()
    for (const { key, value } of copies) {
      loads.add(this.#codecs.key.prepareDecode?.(key, 0, key.length))
      if (value) loads.add(this.#codecs.value.prepareDecode?.(value, 0, value.length))
    }
    await Promise.all(loads)
  }
}

/** Compaction goes by the key's bytes alone, which two schemas can give to different keys. */
function keySchemaInHeader(place: RecordPlace): KeyfoldError {
  return new KeyfoldError('DECODE_FAILED', {
    message: `The key at ${describePlace(place)} has its schema id in a header, which a table can't keep.`,
    remedy: "Read the keys with bytes(), or have the producer's key serializer put the id before the bytes.",
    details: { ...place },
  })
}
