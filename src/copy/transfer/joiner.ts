import type { Offsets } from '../../client/offsets.js'
import { type Progress, scan } from '../../client/read/read-topic.js'
import { RecordGroup } from '../../protocol/records.js'
import { LastRecords } from '../../table/last-records.js'
import type { CopyJob } from '../job.js'
import { MAX_SURVEYS } from '../limits.js'
import type { Placer } from './placement.js'

/**
 * Sees to it that a split key's last record in the destination is its winner.
 *
 * A key in two partitions has a record outside its home, whatever rule names the home. So only keys with such a stray
 * record are tracked, and a topic that its partitioner explains costs no memory. A wrong rule costs nothing but memory.
 */
export class Joiner {
  readonly #job: CopyJob
  readonly #home: Placer
  /** A payload is the record from its key's end on. Marked: a loser has been copied after the winner. */
  #tracked = new LastRecords()
  #marked: Buffer[] = []
  #surveys = 0

  constructor(job: CopyJob, home: Placer) {
    this.#job = job
    this.#home = home
  }

  /** Notes a keyed record that is about to be copied. False if it is an unknown stray: `survey`, and offer it again. */
  admit(group: RecordGroup, i: number, partition: number): boolean {
    const tracked = this.#tracked
    if (!this.#find(group, i)) return this.#home(group.buffer, group.keyStart[i], group.keyLength[i]) === partition
    const isLoser = !this.#put(group, i, partition)
    if (isLoser && !tracked.isMarked) this.#marked.push(Buffer.from(tracked.index.key()))
    tracked.isMarked = isLoser
    tracked.index.tidy()
    return true
  }

  /** Hands over each winner that a loser has followed since the last call. Write them before committing. */
  takeWinners(write: (group: RecordGroup, index: number) => void): void {
    const tracked = this.#tracked
    const { index } = tracked
    const group = new RecordGroup()
    for (const key of this.#marked.splice(0)) {
      if (!index.findKey(key) || !tracked.isMarked) continue
      tracked.isMarked = false
      // In an entry the payload follows the key, as it does in a record.
      group.buffer = index.buffer
      group.view = index.view
      group.recordStart[0] = group.keyStart[0] = index.keyStart
      group.keyLength[0] = index.keyLength
      group.recordEnd[0] = index.valueStart + tracked.payloadLength
      group.timestamp[0] = index.timestamp
      write(group, 0)
    }
  }

  /** Finds the keys that have strays, and then their records below `positions`. Call it right after a commit. */
  async survey(positions: Offsets): Promise<void> {
    const { from, source, signal, report } = this.#job
    const tracked = new LastRecords()
    const options = { signal, onProgress: (progress: Progress) => report({ phase: 'surveying', ...progress }) }
    this.#tracked = tracked
    this.#surveys++
    if (!this.#tracksAll) {
      await scan(from, source.name, options, ({ count, buffer, view, keyStart, keyLength }, partition) => {
        for (let i = 0; i < count; i++) {
          if (keyLength[i] < 0 || this.#home(buffer, keyStart[i], keyLength[i]) === partition) continue
          tracked.seekOrAdd(view, keyStart[i], keyLength[i])
        }
      })
      if (tracked.index.size === 0) return
    }
    await scan(from, source.name, { ...options, to: positions }, (group, partition) => {
      const position = positions.get(partition) ?? 0
      for (let i = 0; i < group.count && group.offset[i] < position; i++) {
        if (group.keyLength[i] >= 0 && this.#find(group, i)) this.#put(group, i, partition)
      }
      tracked.index.tidy()
    })
  }

  get hasStrays(): boolean {
    return this.#tracked.index.size > 0
  }

  get #tracksAll(): boolean {
    return this.#surveys > MAX_SURVEYS
  }

  #find({ view, keyStart, keyLength }: RecordGroup, i: number): boolean {
    const tracked = this.#tracked
    if (!this.#tracksAll) return tracked.index.size > 0 && tracked.index.find(view, keyStart[i], keyLength[i])
    tracked.seekOrAdd(view, keyStart[i], keyLength[i])
    return true
  }

  #put(group: RecordGroup, i: number, partition: number): boolean {
    const keyEnd = group.keyStart[i] + group.keyLength[i]
    return this.#tracked.put(partition, group, i, group.view, keyEnd, group.recordEnd[i] - keyEnd)
  }
}
