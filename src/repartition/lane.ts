import type { Fetched } from '../client/read/fetched.js'
import { GROUP_SIZE, RecordGroup } from '../protocol/records.js'
import { viewOf } from '../protocol/wire.js'

/** The records of one source partition that are fetched and wait for their turn in the merge. */
export class Lane {
  readonly partition: number
  /** The oldest waiting record is at `index` of `head`. */
  head: RecordGroup | undefined
  index = 0
  bytes = 0
  fetchedTo: number
  batchEpoch: number
  /** The merge can't go past an empty lane that has not been fetched up to here. */
  end = 0
  readonly #groups: RecordGroup[] = []
  readonly #spares: RecordGroup[]

  /** `spares` is shared by the lanes. */
  constructor(partition: number, position: number, batchEpoch: number, spares: RecordGroup[]) {
    this.partition = partition
    this.fetchedTo = position
    this.batchEpoch = batchEpoch
    this.#spares = spares
  }

  /** All below this offset has been merged. */
  get position(): number {
    return this.head ? this.head.offset[this.index] : this.fetchedTo
  }

  async take(fetched: Fetched): Promise<void> {
    await fetched.forEachGroup((group) => this.#keep(group))
    this.fetchedTo = fetched.to
    this.batchEpoch = fetched.batchEpoch
  }

  /** Drops the oldest record. */
  advance(): void {
    const head = this.head as RecordGroup
    if (++this.index < head.count) return
    this.bytes -= head.recordEnd[head.count - 1]
    this.#spares.push(head)
    this.#groups.shift()
    this.head = this.#groups[0]
    this.index = 0
  }

  /** Copies the group, since a fetch's memory is reused. Small groups share one. */
  #keep(from: RecordGroup): void {
    const { count } = from
    if (count === 0) return
    let to = this.#groups.at(-1)
    if (!to || to.count + count > GROUP_SIZE) {
      to = this.#spares.pop() ?? new RecordGroup()
      to.count = 0
      this.#groups.push(to)
      this.head ??= to
    }
    const used = to.count === 0 ? 0 : to.recordEnd[to.count - 1]
    const start = from.recordStart[0]
    const size = from.recordEnd[count - 1] - start
    if (used + size > to.buffer.length) {
      const grown = Buffer.allocUnsafeSlow(Math.ceil(1.25 * (used + size)))
      to.buffer.copy(grown, 0, 0, used)
      to.buffer = grown
      to.view = viewOf(grown)
    }
    from.buffer.copy(to.buffer, used, start, start + size)
    const shift = used - start
    for (let i = 0, at = to.count; i < count; i++, at++) {
      to.offset[at] = from.offset[i]
      to.timestamp[at] = from.timestamp[i]
      to.recordStart[at] = from.recordStart[i] + shift
      to.recordEnd[at] = from.recordEnd[i] + shift
      to.keyStart[at] = from.keyStart[i] + shift
      to.keyLength[at] = from.keyLength[i]
      to.valueStart[at] = from.valueStart[i] + shift
      to.valueLength[at] = from.valueLength[i]
    }
    to.count += count
    this.bytes += size
  }
}
