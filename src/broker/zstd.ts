// Clients from before zstd can't read it, so old versions of Produce and Fetch must not carry it.
import { Attribute, attributes, batchSize } from '../protocol/batch.js'
import { COMPRESSIONS } from '../protocol/compression.js'
import { viewOf } from '../protocol/wire.js'

export function isZstd(view: DataView, at: number): boolean {
  return COMPRESSIONS[attributes(view, at) & Attribute.compression] === 'zstd'
}

/** `records` holds whole batches. */
export function holdsZstd(records: Buffer): boolean {
  const view = viewOf(records)
  for (let at = 0; at < records.length; at += batchSize(view, at)) if (isZstd(view, at)) return true
  return false
}
