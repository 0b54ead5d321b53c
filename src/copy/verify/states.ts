// Restores topics to fingerprints in bounded memory, a share of the keys at a time.

import { paced } from '../../base/async.js'
import type { Cluster } from '../../client/cluster.js'
import { LONG_TURN_BYTES } from '../../client/limits.js'
import type { Offsets } from '../../client/offsets.js'
import { type Progress, type ReadTopicOptions, readTopic } from '../../client/read/read-topic.js'
import { familyOf } from '../../codecs/key-family.js'
import { KeyShare } from '../../keys/key-share.js'
import type { RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'
import { LastRecords } from '../../table/last-records.js'
import { ENTRY_OVERHEAD_BYTES, STATE_BYTES } from '../limits.js'
import { Fingerprints } from './fingerprints.js'

const FINGERPRINT_BYTES = 8

export interface ComparedTopic {
  cluster: Cluster
  topic: string
  /** Defaults to all. */
  partitions?: number[]
  /** Records with later timestamps are left out. */
  asOfMs?: number
  /** A key with a record from here on is marked, and that record is left out. */
  boundary?: Offsets
  /** Takes all spellings for one key. */
  byFamily?: boolean
}

export interface StateOptions extends Pick<ReadTopicOptions, 'signal' | 'onProgress'> {
  stateBytes?: number
}

/** One topic's part of a share. Payloads are fingerprints. */
export class FingerprintedState extends LastRecords {
  /** Of all records below the boundary, whatever their share or order, and with or without a key. */
  recordCount = 0
  recordSum = 0
  /** What its keys take. */
  bytes = 0
  readonly #fingerprints = new Fingerprints()

  /** Points at each key in turn. */
  forEach(visit: () => void): Promise<void> {
    return paced(this.index.scan(visit))
  }

  fold(group: RecordGroup, partition: number, source: ComparedTopic, keys: KeyShare): void {
    const { boundary, byFamily, asOfMs = Number.POSITIVE_INFINITY } = source
    const { count, keyStart, keyLength, offset, timestamp } = group
    const limit = boundary ? (boundary.get(partition) ?? 0) : Number.POSITIVE_INFINITY
    const fingerprints = this.#fingerprints.of(group)
    const hashes = this.index.hashAll(group)
    const { isWhole } = keys
    for (let i = 0; i < count; i++) {
      if (timestamp[i] > asOfMs) continue
      const isPast = offset[i] >= limit
      if (!isPast) {
        this.recordCount++
        this.recordSum = (this.recordSum + (fingerprints[i] | 0)) | 0
      }
      if (keyLength[i] < 0) continue
      const view = byFamily ? viewOf(familyOf(group.key(i) as Buffer)) : group.view
      const start = byFamily ? 0 : keyStart[i]
      const length = byFamily ? view.byteLength : keyLength[i]
      if (!(isWhole || keys.covers(view, start, length))) continue
      if (!this.index.seek(byFamily ? this.index.hash(view, start, length) : hashes[i], view, start, length)) {
        this.add(view, start, length, FINGERPRINT_BYTES)
        this.bytes += length + ENTRY_OVERHEAD_BYTES
      }
      if (isPast) this.isMarked = true
      else this.put(partition, group, i, this.#fingerprints.view, i * FINGERPRINT_BYTES, FINGERPRINT_BYTES)
    }
  }

  /** Drops the keys that the share no longer covers. */
  narrow(keys: KeyShare): void {
    const { index } = this
    index.forEach(() => {
      if (keys.covers(index.view, index.keyStart, index.keyLength)) return
      this.bytes -= index.keyLength + ENTRY_OVERHEAD_BYTES
      index.remove()
    })
  }

  /** Keeps the memory for the next keys. Left to the garbage collector, it would be held several times over. */
  empty(): Promise<void> {
    this.recordCount = this.recordSum = this.bytes = 0
    return paced(this.index.scan(() => this.index.remove()))
  }
}

export function newStates(count: number): FingerprintedState[] {
  const seed = (Math.random() * 2 ** 32) | 0
  return Array.from({ length: count }, () => new FingerprintedState(seed))
}

/** Gives the states of `sources`, in their order, for one share after another. One that outgrows its memory is halved. */
export async function* restoreInShares(
  sources: ComparedTopic[],
  { signal, onProgress, stateBytes = STATE_BYTES }: StateOptions,
  states: FingerprintedState[] = newStates(sources.length),
): AsyncGenerator<FingerprintedState[]> {
  for (const keys of KeyShare.all()) {
    for (const state of states) await state.empty()
    for (const [at, source] of sources.entries()) {
      const report = ({ done, total }: Progress): void => {
        const passed = keys.passed((at + done / total) / sources.length)
        onProgress?.({ done: Math.round(passed * total), total })
      }
      const options = { partitions: source.partitions, signal, onProgress: report, turnBytes: LONG_TURN_BYTES }
      for await (const fetched of readTopic(source.cluster, source.topic, options)) {
        await fetched.foldGroups((group) => {
          states[at].fold(group, fetched.partition, source, keys)
          while (states.reduce((sum, { bytes }) => sum + bytes, 0) > stateBytes && keys.halve()) {
            for (const state of states) state.narrow(keys)
          }
        })
      }
    }
    yield states
  }
}
