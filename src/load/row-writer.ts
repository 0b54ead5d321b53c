import type { Clock } from '../base/clock.js'
import { KeyfoldError } from '../base/errors.js'
import type { Codec } from '../codecs/codec.js'
import type { Row } from '../files/rows.js'
import { BATCH_HEADER_BYTES } from '../protocol/batch.js'
import { BatchBuilder } from '../protocol/batch-builder.js'
import { identityOf } from '../table/key-rules.js'
import type { Store } from '../table/store.js'
import type { TableWriter } from '../table/writer.js'
import { Ledger } from './ledger.js'

/** The most that a record without headers takes beside its key and value. */
const RECORD_OVERHEAD_BYTES = 32

export interface RowWriterParts {
  writer: TableWriter
  /** The topic's keys as of the start. */
  held: Store<true>
  keyCodec: Codec<unknown>
  clock: Clock
  /** The largest batch that the topic takes, and the setting that says so. */
  limit: { bytes: number; setting: string }
  /** For messages. */
  file: string
}

/** Writes rows as a table would, but without following its own writes. */
export class RowWriter {
  readonly ledger = new Ledger()
  readonly #parts: RowWriterParts
  #now = 0

  constructor(parts: RowWriterParts) {
    this.#parts = parts
    const { sender } = parts.writer
    sender.batchBytes = Math.min(sender.batchBytes, parts.limit.bytes - RECORD_OVERHEAD_BYTES)
  }

  write(rows: Row[]): void {
    const { writer, held, keyCodec, clock, limit } = this.#parts
    const surelyFits = limit.bytes - BATCH_HEADER_BYTES - RECORD_OVERHEAD_BYTES
    // A key's later row must not be stamped before its earlier one, even if the clock is set back.
    this.#now = Math.max(this.#now, clock.now())
    for (const row of rows) {
      const { key, value } = row
      if (key.length + (value?.length ?? 0) > surelyFits) this.#checkSize(row)
      const identity = identityOf(keyCodec, key)
      const copies = held.size === 0 ? [] : held.copiesOf(identity)
      let now = this.#now
      // For the same reason, all rows of a split key are stamped alike while its copies are ahead of the clock.
      if (copies.length > 1) for (const { timestamp } of copies) now = Math.max(now, timestamp + 1)
      const records = writer.write(key, value, copies, now)
      this.ledger.add(row.line, records)
      // Later rows may spell this key otherwise, and must be written with these bytes to stay one key.
      if (keyCodec.canonical && copies.length === 0) {
        held.put(identity, { key, value: key, partition: records[0].partition, offset: 0, timestamp: -1 })
      }
    }
  }

  /** Refused here, since by the time a broker refused it, later rows would be written in other partitions. */
  #checkSize({ line, key, value }: Row): void {
    const { limit, file } = this.#parts
    const { size } = new BatchBuilder().append(key, value, 0)
    if (size <= limit.bytes) return
    throw new KeyfoldError('MESSAGE_TOO_LARGE', {
      message: `Line ${line} of ${file}: The row takes ${size} bytes, and the topic's ${limit.setting} is ${limit.bytes}.`,
      remedy: `Shorten the row, or give the topic a higher ${limit.setting}.`,
      details: { file, line },
    })
  }
}
