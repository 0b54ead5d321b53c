// The tables that pages are looking at: few, of a bounded size, and closed when nobody has asked for a while.
import { Pacer } from '../../base/async.js'
import { KeyfoldError } from '../../base/errors.js'
import type { WriteResult } from '../../client/write/producer.js'
import type { Format, Formats } from '../../files/formats/format.js'
import { rawCodecs } from '../../files/formats/raw-codecs.js'
import { byteSize } from '../../inspect/words.js'
import type { Keyfold } from '../../keyfold.js'
import type { PartitionerName } from '../../keys/partitioners.js'
import type { RecordHeader } from '../../protocol/records.js'
import type { Copy } from '../../table/copies.js'
import { identityOf } from '../../table/key-rules.js'
import type { TableOptions } from '../../table/open.js'
import type { TableStatus } from '../../table/status.js'
import { keysOnly } from '../../table/stores/partial.js'
import type { Table } from '../../table/table.js'
import { failureOf } from '../http/failure.js'
import {
  MAX_OPEN_TABLES,
  MAX_TABLE_BYTES,
  RECENT_CHANGES,
  RETRY_READ_MS,
  ROWS_PER_PAGE,
  TABLE_IDLE_MS,
  TABLE_SHOWN_MS,
} from '../limits.js'
import type { Basis, ReadStatus, TableView } from '../views.js'
import { formattedText, withLetters } from './shown.js'

type RawTable = Table<Buffer, Buffer>

interface TablesOptions {
  kf: Keyfold
  partitioner?: PartitionerName
  formatsOf(topic: string): Promise<Formats>
}

class OpenTable {
  readonly table: RawTable
  /** The newest first. */
  readonly changes: Copy[] = []
  askedAt = performance.now()
  readonly #openedAt = performance.now()
  /** Why the console closed it. */
  #end: Pick<ReadStatus, 'state' | 'failure'> | undefined

  constructor(table: RawTable) {
    this.table = table
    void this.#collectChanges()
  }

  get isUsable(): boolean {
    return !this.#end && !this.table.supervisor.stopped.aborted
  }

  /** It stopped by itself, as it does when the broker goes away during its first read. */
  get isWorthRetrying(): boolean {
    return !this.#end && !this.isUsable && performance.now() - this.#openedAt > RETRY_READ_MS
  }

  view(): Omit<TableView, 'changes'> {
    const { supervisor, status } = this.table
    const { progress, keys, waitingFor, problem } = status
    const { aborted, reason } = supervisor.stopped
    const live = { state: supervisor.isReadable ? 'done' : 'running' } as const
    const state = this.#end ?? (aborted ? ({ state: 'failed', failure: failureOf(reason) } as const) : live)
    const holdUp = waitingFor === 'transaction' ? 'Waiting for an open transaction to end.' : problem
    return { status: { ...state, progress, isStale: false }, holdUp, keys }
  }

  /** The first matches whose keys follow `after`, by one pass that keeps a page of them. The very key leads. */
  async find(search: string, after: Buffer | undefined, formats: Formats): Promise<{ matching: number; rows: Copy[] }> {
    const needle = search.toLowerCase()
    const textOf = (bytes: Buffer, format: Format): string =>
      (format.name !== 'json' && format.name !== 'string' && formattedText(bytes, format)) || bytes.toString()
    const has = (text: string, format: Format): boolean =>
      text.toLowerCase().includes(needle) ||
      (format.name === 'json' && text.includes('\\u') && withLetters(text).toLowerCase().includes(needle))
    const exact: Copy[] = []
    const { keyFormat, valueFormat } = formats
    const pacer = new Pacer()
    const rows: Copy[] = []
    let matching = 0
    for await (const chunk of this.table.copies()) {
      for (const copy of chunk) {
        const { key } = copy
        if (needle) {
          const value = copy.value as Buffer
          const loading = keyFormat.codec.prepareDecode?.(key, 0, key.length)
          if (loading) await loading
          const loadingValue = valueFormat.codec.prepareDecode?.(value, 0, value.length)
          if (loadingValue) await loadingValue
          const keyText = textOf(key, keyFormat)
          if (keyText === search && exact.length === 0) {
            exact.push(copy)
            continue
          }
          if (!has(keyText, keyFormat) && !has(textOf(value, valueFormat), valueFormat)) continue
        }
        matching++
        if (after && key.compare(after) <= 0) continue
        // One more than a page tells that there is another.
        const at = rows.findLastIndex((row) => row.key.compare(key) < 0) + 1
        if (at <= ROWS_PER_PAGE) rows.splice(at, 0, copy)
        if (rows.length > ROWS_PER_PAGE + 1) rows.pop()
      }
      if (pacer.due) await pacer.rest()
    }
    return { matching: matching + exact.length, rows: after ? rows : [...exact, ...rows] }
  }

  async close(failure?: KeyfoldError): Promise<void> {
    this.#end ??= failure ? { state: 'failed', failure: failureOf(failure) } : { state: 'cancelled' }
    this.changes.length = 0
    await this.table.close()
  }

  async #collectChanges(): Promise<void> {
    while (this.isUsable) {
      try {
        await this.table.ready
        for await (const change of this.table.watch()) {
          if (change.type === 'reset') break
          const { key, partition, offset, timestamp } = change
          const value = change.type === 'set' ? change.value : null
          if (this.changes.unshift({ key, value, partition, offset, timestamp }) > RECENT_CHANGES) this.changes.pop()
        }
      } catch {
        // A watcher that fell behind starts again from now. A table that failed says so in its view.
      }
    }
  }
}

export class Tables {
  readonly #options: TablesOptions
  /** By topic. */
  readonly #open = new Map<string, OpenTable>()
  readonly #opening = new Map<string, Promise<OpenTable>>()
  readonly #sweeper = setInterval(() => this.#sweep(), TABLE_IDLE_MS / 10).unref()
  /** By topic: the last write that needs a table of its own, and the size of that table. They take turns. */
  readonly #writes = new Map<string, { last: Promise<unknown>; bytes: number }>()

  constructor(options: TablesOptions) {
    this.#options = options
  }

  get(topic: string): OpenTable | undefined {
    const open = this.#open.get(topic)
    if (open) open.askedAt = performance.now()
    return open
  }

  async open(topic: string): Promise<OpenTable> {
    const known = this.get(topic)
    if (known?.isUsable) return known
    const opening = this.#opening.get(topic) ?? this.#add(topic).finally(() => this.#opening.delete(topic))
    this.#opening.set(topic, opening)
    return opening
  }

  /** Through a table, which checks the partitioner and reaches every copy of a split key. */
  async write(
    topic: string,
    key: Buffer,
    value: Buffer | null,
    basis?: Basis,
    headers?: RecordHeader[],
  ): Promise<WriteResult> {
    const condition = basis === null ? { ifAbsent: true } : { ifEntry: basis }
    const writeTo = (table: RawTable): Promise<WriteResult> => table.writeDurably(key, value, condition, headers)
    const open = this.get(topic)
    if (open?.isUsable && open.table.supervisor.isReadable) return writeTo(open.table)
    const turn = this.#writes.get(topic) ?? { last: Promise.resolve(), bytes: 0 }
    const onProgress = ({ bytes }: TableStatus): void => {
      turn.bytes = bytes
      if ([...this.#writes.values()].reduce((all, one) => all + one.bytes, 0) > MAX_TABLE_BYTES) throw noRoom(topic)
    }
    const written = turn.last.then(async () => {
      const { codec } = (await this.#options.formatsOf(topic)).keyFormat
      await codec.prepareDecode?.(key, 0, key.length)
      await using table = await this.#table(topic, { store: keysOnly(identityOf(codec, key)), onProgress })
      return await writeTo(table)
    })
    const last: Promise<unknown> = written.catch(() => {}).then(() => turn.last === last && this.#writes.delete(topic))
    turn.last = last
    this.#writes.set(topic, turn)
    return written
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper)
    await Promise.all([...this.#open.values()].map((open) => open.close()))
  }

  async #table(topic: string, options: Pick<TableOptions, 'store' | 'wait' | 'onProgress'>): Promise<RawTable> {
    const { kf, partitioner, formatsOf } = this.#options
    const { keyFormat } = await formatsOf(topic)
    // Durable is enough, since the page follows the table anyway.
    return kf.table(topic, { ...rawCodecs(keyFormat), ...options, partitioner, visibleWithinMs: 0 })
  }

  async #add(topic: string): Promise<OpenTable> {
    const open = new OpenTable(await this.#table(topic, { wait: false, onProgress: () => this.#sweep() }))
    void this.#open.get(topic)?.close()
    this.#open.set(topic, open)
    this.#sweep()
    return open
  }

  /** Keeps the tables that were asked for last, as far as they fit. */
  #sweep(): void {
    let count = 0
    let bytes = 0
    for (const [topic, open] of [...this.#open].sort(([, a], [, b]) => b.askedAt - a.askedAt)) {
      if (performance.now() - open.askedAt > TABLE_IDLE_MS) {
        this.#open.delete(topic)
        void open.close()
      } else if (open.isUsable) {
        const size = open.table.status.bytes
        if (count === MAX_OPEN_TABLES || bytes + size > MAX_TABLE_BYTES) {
          // One that a page still shows says why it went. Otherwise pages would take turns at loading theirs.
          if (performance.now() - open.askedAt > TABLE_SHOWN_MS) this.#open.delete(topic)
          void open.close(noRoom(topic))
        } else {
          count++
          bytes += size
        }
      }
    }
  }
}

function noRoom(topic: string): KeyfoldError {
  return new KeyfoldError('CONSOLE_FULL', {
    message: `The console holds ${MAX_OPEN_TABLES} tables and ${byteSize(MAX_TABLE_BYTES)} at most, and "${topic}" does not fit.`,
    remedy: 'Close its other pages, open a single key, or use the command line.',
  })
}
