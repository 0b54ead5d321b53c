import { sharedController } from '../../base/async.js'
import type { RecordGroup } from '../../protocol/records.js'
import type { Position } from '../read/position.js'
import { RecordQueue } from '../read/record-queue.js'
import { RECORD_OVERHEAD_BYTES, SPARE_CHUNKS, WINDOW_RECORDS } from './limits.js'
import type { HandledOffsets } from './progress.js'
import type { ConsumedRecord } from './types.js'

export type RawRecord = ConsumedRecord<Buffer, Buffer>

/** A record in the window: its handler waits or has failed, or it waits for another of its key. */
export interface Task {
  work: PartitionWork
  record: RawRecord
  /** The same for records that must run in order. Null for a record without a key. */
  lane: string | null
  bytes: number
  /** The next of its key. */
  next: Task | undefined
  /** Its neighbours in the window, by offset. */
  older: Task | undefined
  newer: Task | undefined
}

/**
 * The records of one partition that are fetched and not finished, for as long as this instance holds it: a window of
 * tasks, and behind it the queue.
 */
export class PartitionWork extends RecordQueue {
  readonly topic: string
  /** How far the partition has been fetched. It is committed as the evidence for an offset that is at most as far. */
  read: Position
  running = 0
  /** As `stopped.aborted`, which is slow to read. */
  isStopped = false
  windowSize = 0
  /** `heldBytes`, as the scheduler last took it in. */
  countedBytes = 0
  readonly #spares: RecordGroup[]
  readonly #stopping = sharedController()
  /** The window is a linked list: a Set that changes with every record keeps the garbage collector busy. */
  #newest: Task | undefined
  #windowBytes = 0
  #lastOfLane = new Map<string, Task>()
  #queued = 0
  #text: string | undefined
  #inheritedEnd: number
  readonly #inherited: ReadonlySet<number>

  /** Resumes from what the partition's last owner got done. `spares` is shared by the partitions of one consumer. */
  constructor(
    topic: string,
    partition: number,
    { end, unfinished }: HandledOffsets,
    read: Position,
    spares: RecordGroup[],
  ) {
    super(partition, unfinished.at(0) ?? end, spares)
    this.topic = topic
    this.read = read
    this.#spares = spares
    this.#inheritedEnd = end
    this.#inherited = new Set(unfinished)
  }

  /** Aborts when no more of its records may start. */
  get stopped(): AbortSignal {
    return this.#stopping.signal
  }

  /** Whether it has more records than the window takes. */
  get isBackedUp(): boolean {
    return this.windowSize + this.#queued > WINDOW_RECORDS
  }

  get canGive(): boolean {
    return this.#queued > 0 && this.windowSize < WINDOW_RECORDS && !this.isStopped
  }

  /** What it counts for against the buffer. */
  get heldBytes(): number {
    if (this.isStopped) return 0
    return this.bytes + this.#windowBytes + (this.windowSize + this.#queued) * RECORD_OVERHEAD_BYTES
  }

  /** The head chunk with one character for each byte. A slice of it keeps all of it alive. */
  get text(): string {
    const { buffer, recordEnd, count } = this.head as RecordGroup
    this.#text ??= buffer.toString('latin1', 0, recordEnd[count - 1])
    return this.#text
  }

  get progress(): HandledOffsets {
    const reached = this.position
    const ahead = reached < this.#inheritedEnd ? [...this.#inherited].filter((offset) => offset >= reached) : []
    const window: number[] = []
    for (let task = this.#newest; task; task = task.older) window.push(task.record.offset)
    return { end: Math.max(reached, this.#inheritedEnd), unfinished: [...window.reverse(), ...ahead] }
  }

  /** Goes on from the start of the log. What the last owner got done counts only if this is the `same` log. */
  startOver(logStart: number, log: 'same' | 'other'): void {
    if (log === 'other') this.#inheritedEnd = 0
    this.fetchedTo = log === 'other' ? logStart : Math.max(this.fetchedTo, logStart)
    this.read = { topicId: this.read.topicId, offset: logStart, epoch: -1 }
  }

  stop(reason: unknown): void {
    this.isStopped = true
    this.#stopping.abort(reason)
  }

  needsHandling(offset: number): boolean {
    return offset >= this.#inheritedEnd || this.#inherited.has(offset)
  }

  override push(group: RecordGroup): void {
    super.push(group)
    this.fetchedTo = Math.max(this.fetchedTo, group.offset[group.count - 1] + 1)
    this.#queued += group.count
    this.#text = undefined
  }

  override advance(): void {
    super.advance()
    this.#queued--
    if (this.index > 0) return
    this.#text = undefined
    this.#spares.splice(SPARE_CHUNKS)
  }

  /** Puts a copy of the queue's head into the window. Returns its task if that is the first of its key. */
  enter(record: RawRecord, lane: string | null): Task | undefined {
    const { recordStart, recordEnd } = this.head as RecordGroup
    const bytes = recordEnd[this.index] - recordStart[this.index]
    const task: Task = { work: this, record, lane, bytes, next: undefined, older: this.#newest, newer: undefined }
    if (task.older) task.older.newer = task
    this.#newest = task
    this.windowSize++
    this.#windowBytes += bytes
    if (lane === null) return task
    const before = this.#lastOfLane.get(lane)
    this.#lastOfLane.set(lane, task)
    if (before) before.next = task
    return before ? undefined : task
  }

  /** Returns the next record of its key, which can start now. */
  finish(task: Task): Task | undefined {
    const { older, newer } = task
    if (older) older.newer = newer
    if (newer) newer.older = older
    else this.#newest = older
    task.older = task.newer = undefined
    this.windowSize--
    this.#windowBytes -= task.bytes
    if (!task.next && task.lane !== null) this.#lastOfLane.delete(task.lane)
    // A Map that has reached the old heap stays there as it is resized, and drags every record along.
    if (this.windowSize === 0) this.#lastOfLane = new Map()
    return task.next
  }
}
