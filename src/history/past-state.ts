// A topic's state at a time: a replay of the records that are stamped at that time or before, in the log's order.
//
// A clean that removes a record removes the key's earlier ones too. So a key that still has an early record has all
// that followed it in that partition. It can have lost its value only where it has no early record: in a partition with
// its late records, or in the one that its writers would use.
import type { TopicMetadata } from '../client/cluster.js'
import type { Fetched } from '../client/read/fetched.js'
import { prepareGroup } from '../client/read/record-schemas.js'
import type { Codec } from '../codecs/codec.js'
import { bytes } from '../codecs/primitives.js'
import type { CopyNote } from '../copy/progress/note.js'
import type { BlindSpan } from '../copy/types.js'
import { KeyIndex } from '../keys/key-index.js'
import type { KeyShare } from '../keys/key-share.js'
import type { RecordGroup } from '../protocol/records.js'
import { canExpire, parseTopicConfig } from '../protocol/topic-config.js'
import { viewOf } from '../protocol/wire.js'
import { type Copy, winnerOf } from '../table/copies.js'
import { Intake } from '../table/intake/intake.js'
import { identityOf } from '../table/key-rules.js'
import { MemoryStore, type Sieve } from '../table/stores/memory-store.js'
import { CleanerTrace } from './cleaner-trace.js'
import { KeptHeaders } from './kept-headers.js'
import { Strays } from './strays.js'

/** A spelling that is new in more than one partition. */
const IN_SEVERAL = 1

export interface PastOptions {
  /** Infinity gives the present state. */
  asOfMs: number
  key: Codec<unknown>
  /** Loads the schemas of the values. */
  value?: Codec<unknown>
  /** Leaves out the keys whose identities it doesn't cover. */
  share?: Pick<KeyShare, 'isWhole' | 'covers'>
  /** Is shown each group first. Keys outside the share are null by then. */
  visit?(group: RecordGroup): void
  /** Is called after each group, since one compressed fetch can hold hundreds of megabytes. */
  onGrowth?(state: PastState): void
  /** May empty values, but must keep every key. */
  sieve?: Sieve
  keepsHeaders?: boolean
  /** A backup that ends before that time is read too. The caller must then judge what it shows. */
  mayEndEarlier?: boolean
}

export class PastState {
  readonly topic: string
  readonly asOfMs: number
  readonly backup: CopyNote | undefined
  /** After `finish`, it has no value for a key that is unknown. */
  readonly store: MemoryStore
  readonly headers: KeptHeaders | undefined
  readonly traces = new Map<number, CleanerTrace>()
  /** After `finish`: by identity, with a spelling as the value. */
  readonly unknown = new KeyIndex()
  readonly #options: PastOptions
  readonly #intake: Intake
  /** By spelling: the first late record in a partition where no early one came before it. */
  readonly #newcomers = new KeyIndex()
  readonly #strays: Strays
  readonly #keyLengths: number[] = []
  readonly #blindSpans: BlindSpan[]
  /** Whether a copy may lack the versions that followed an early record. */
  readonly #mayHaveSkipped: boolean
  /** Whether those may have gone from its source, and left no sign of that here. */
  readonly #mayHaveSkippedLast: boolean

  /** `note`: the topic is a copy, so its source's losses count too. */
  constructor(topic: TopicMetadata, options: PastOptions, note?: CopyNote) {
    const { asOfMs, key, value = bytes() as Codec<unknown> } = options
    this.topic = topic.name
    this.#strays = new Strays(topic.partitions.length)
    this.asOfMs = asOfMs
    this.backup = note?.keepsHistory ? note : undefined
    this.#options = { ...options, value }
    this.store = new MemoryStore(new KeyIndex(), { sieve: options.sieve })
    this.headers = options.keepsHeaders ? new KeptHeaders() : undefined
    this.#intake = new Intake(this.store, { key, value }, (attempt) => attempt())
    this.#blindSpans = (note?.blindSpans ?? []).filter(
      ({ afterMs, toMs }) => asOfMs < toMs && asOfMs > (afterMs ?? Number.NEGATIVE_INFINITY),
    )
    this.#mayHaveSkipped = this.#blindSpans.some(({ afterMs }) => afterMs !== null || note?.mayHaveSkipped)
    this.#mayHaveSkippedLast =
      this.#mayHaveSkipped && (note?.hasMovedStrays || canExpire(parseTopicConfig(note?.settings.config ?? {})))
  }

  get bytes(): number {
    return this.store.bytes + this.#newcomers.bytes + this.unknown.bytes + (this.headers?.bytes ?? 0)
  }

  get keyCount(): number {
    return this.store.index.size + this.#newcomers.size
  }

  /** Whether keys that have been deleted since may have left no record. */
  get mayHideDeletes(): boolean {
    return (
      this.#blindSpans.length > 0 || this.#lossyTraces().some((trace) => trace.mayHaveExpiredSince(this.asOfMs + 1))
    )
  }

  /** Whether keys that it had at that time may have left no record, be it by deletes or by retention. */
  get mayLackKeys(): boolean {
    return this.mayHideDeletes || this.#lossyTraces().some(({ logStart }) => logStart > 0)
  }

  get isExact(): boolean {
    return this.unknown.size === 0 && !this.mayLackKeys
  }

  /** Gives a function that says whether the log shows what a key had. Call it after `finish`. */
  knowing(): (identity: Buffer) => boolean {
    const { mayLackKeys, unknown, store } = this
    return (identity) =>
      !(unknown.size > 0 && unknown.findKey(identity)) && (!mayLackKeys || store.index.findKey(identity))
  }

  /** Starts a partition, or starts it over. */
  async begin(partition: number): Promise<void> {
    if (this.traces.has(partition)) {
      const newcomers = this.#newcomers
      await this.store.dropWhere((held) => held === partition)
      newcomers.forEach(() => {
        if (newcomers.partition === partition && newcomers.flags !== IN_SEVERAL) newcomers.remove()
      })
    }
    this.traces.set(partition, new CleanerTrace(partition, this.asOfMs))
  }

  async take(fetched: Fetched): Promise<void> {
    const trace = this.traces.get(fetched.partition) as CleanerTrace
    const { key, value } = this.#options
    const fold = (group: RecordGroup): Promise<void> | undefined => {
      this.#fold(fetched, group, trace)
      this.#options.onGrowth?.(this)
      return this.store.makeRoom()
    }
    trace.seeBatches(fetched)
    await fetched.foldGroups(
      (group) => prepareGroup(group, key, value ?? {}, 'keyed')?.then(() => fold(group)) ?? fold(group),
    )
    trace.seeBareBatches(fetched)
  }

  /** Drops the keys that the share no longer covers. */
  narrow(share: KeyShare): void {
    const { store, unknown } = this
    const newcomers = this.#newcomers
    store.dropKeys((view, start, length) => !share.covers(view, start, length))
    unknown.forEach(() => {
      if (!share.covers(unknown.view, unknown.keyStart, unknown.keyLength)) unknown.remove()
    })
    const isOutside = (key: Buffer): boolean => {
      const identity = identityOf(this.#options.key, key)
      return !share.covers(viewOf(identity), 0, identity.length)
    }
    newcomers.forEach(() => {
      if (isOutside(newcomers.key())) newcomers.remove()
    })
    this.headers?.dropKeys(isOutside)
    for (const index of [store.index, unknown, newcomers]) index.shrink()
  }

  /** Decides which keys are unknown, with a pause after every few hundred. */
  *finish(): Generator<void> {
    const { store, unknown, mayLackKeys } = this
    const newcomers = this.#newcomers
    const traces = this.#lossyTraces()
    const hasGaps = traces.some(({ lastGap }) => lastGap >= 0)
    if (!hasGaps && !mayLackKeys) return
    yield* newcomers.walk(() => {
      const { partition, offset, flags } = newcomers
      const trace = this.traces.get(partition) as CleanerTrace
      const isDoubtful = flags === IN_SEVERAL || trace.mayHaveReplaced(offset)
      if (!isDoubtful && !mayLackKeys && !(hasGaps && trace.firstGap < offset)) return
      const key = newcomers.key()
      const identity = identityOf(this.#options.key, key)
      if (!isDoubtful && !mayLackKeys && !this.#mayBeOutdone(store.copiesOf(identity), partition)) return
      // An early record that is out of order, and so came after the late one.
      if (flags !== IN_SEVERAL && this.#vouchingCopy(identity, key, partition)) return
      this.#markUnknown(identity, key)
    })
    const { index } = store
    if (this.#mayHaveSkippedLast)
      yield* index.walk(() => this.#markUnknown(index.key(), store.copiesHere(index.key())[0].key))
    else if ((hasGaps || this.#blindSpans.length > 0) && this.traces.size > 1) yield* this.#judgeStrays()
    if (unknown.size > 0) store.dropKeys((view, start, length) => unknown.find(view, start, length))
  }

  *#judgeStrays(): Generator<void> {
    const { store } = this
    const { index } = store
    const strays = this.#strays
    if (strays.partitioners().length === 0) return
    yield* index.walk(() => {
      if (strays.isPlainlyAtHome(index)) return
      const identity = index.key()
      const copies = store.copiesHere(identity)
      if (strays.emptyHomesOf(copies).some((home) => this.#mayBeOutdone(copies, home)))
        this.#markUnknown(identity, copies[0].key)
    })
  }

  /** Whether the partition may have lost a tombstone that beat these copies of a key. */
  #mayBeOutdone(copies: Copy[], partition: number): boolean {
    const winner = winnerOf(copies)
    const trace = this.traces.get(partition) as CleanerTrace
    if (!winner) return false
    if (this.#blindSpans.length > 0) return true
    return winner.partition === partition ? trace.lastGap > winner.offset : trace.mayHaveExpiredSince(winner.timestamp)
  }

  #markUnknown(identity: Buffer, spelling: Buffer): void {
    const { unknown } = this
    if (unknown.findKey(identity)) return
    unknown.allot(identity, spelling.length)
    spelling.copy(unknown.buffer, unknown.valueStart)
  }

  /** In a backup, the gaps that no cleaner has reached are erased keys. The present state needs nothing that is gone. */
  #lossyTraces(): CleanerTrace[] {
    if (this.asOfMs === Number.POSITIVE_INFINITY) return []
    return [...this.traces.values()].filter(
      ({ logStart, firstGap, reach }) => !this.backup || logStart > 0 || firstGap < reach.untouchedFrom,
    )
  }

  #fold(fetched: Fetched, group: RecordGroup, trace: CleanerTrace): void {
    const { count, keyLength, offset, timestamp } = group
    const { asOfMs, store } = this
    const keyLengths = this.#keyLengths
    this.#strays.see(trace.partition, group)
    if (this.#options.share?.isWhole === false) this.#hideOutsiders(group)
    this.#options.visit?.(group)
    let early = 0
    let late = 0
    let lastEarly = -1
    for (let i = 0; i < count; i++) {
      keyLengths[i] = keyLength[i]
      if (timestamp[i] <= asOfMs) {
        trace.seeEarly(offset[i], timestamp[i])
        if (keyLength[i] < 0) continue
        early++
        lastEarly = offset[i]
      } else {
        if (offset[i] < trace.firstLate) trace.firstLate = offset[i]
        if (keyLength[i] >= 0) late++
        keyLength[i] = -1
      }
    }
    if (early > 0) {
      const keysBefore = store.index.size
      this.headers?.see(trace.partition, group)
      this.#intake.fold(fetched, group)
      const known = early - (store.index.size - keysBefore)
      const isWorthALook = known > 0 && trace.needsReplacement && lastEarly > trace.lastGap
      if (isWorthALook && known > this.#countSplit(group)) trace.seeReplacing(lastEarly)
    }
    if (late === 0) return
    for (let i = 0; i < count; i++) keyLength[i] = timestamp[i] <= asOfMs ? -1 : keyLengths[i]
    this.#seeLate(group, trace)
  }

  #hideOutsiders(group: RecordGroup): void {
    const { view, keyStart, keyLength } = group
    const { key } = this.#options
    const share = this.#options.share as KeyShare
    for (let i = 0; i < group.count; i++) {
      if (keyLength[i] < 0) continue
      const identity = key.canonical?.(group.key(i) as Buffer)
      const isCovered = identity
        ? share.covers(viewOf(identity), 0, identity.length)
        : share.covers(view, keyStart[i], keyLength[i])
      if (!isCovered) keyLength[i] = -1
    }
  }

  /** The records whose key was already known, perhaps, only from another partition or spelling. */
  #countSplit(group: RecordGroup): number {
    let split = 0
    for (let i = 0; i < group.count; i++) {
      const key = group.key(i)
      if (key && this.store.copiesOf(identityOf(this.#options.key, key)).length > 1) split++
    }
    return split
  }

  #seeLate(group: RecordGroup, trace: CleanerTrace): void {
    const { view, keyStart, keyLength, offset } = group
    const { partition } = trace
    const { store } = this
    const { index } = store
    const newcomers = this.#newcomers
    const { key: codec } = this.#options
    const isPlain = !codec.canonical && this.#blindSpans.length === 0
    const hashes = index.hashAll(group)
    for (let i = 0; i < group.count; i++) {
      const start = keyStart[i]
      const length = keyLength[i]
      if (length < 0) continue
      let earlyOffset = -1
      if (!isPlain || index.seek(hashes[i], view, start, length)) {
        if (isPlain && index.partition === partition) earlyOffset = index.offset
        else {
          const key = group.key(i) as Buffer
          earlyOffset = this.#vouchingCopy(identityOf(codec, key), key, partition)?.offset ?? -1
        }
      }
      if (earlyOffset >= 0) trace.seeReplacing(Math.max(earlyOffset, offset[i]))
      else if (!newcomers.find(view, start, length)) {
        newcomers.insert(view, start, length, 0)
        newcomers.partition = partition
        newcomers.offset = offset[i]
      } else if (newcomers.partition !== partition) newcomers.flags = IN_SEVERAL
      else if (newcomers.offset < offset[i]) trace.seeReplacing(offset[i])
    }
  }

  /** The early record of this spelling in this partition, unless a backup may have missed some that followed it. */
  #vouchingCopy(identity: Buffer, key: Buffer, partition: number): Copy | undefined {
    if (this.#mayHaveSkipped) return undefined
    return this.store.copiesOf(identity).find((held) => held.partition === partition && held.key.equals(key))
  }
}
