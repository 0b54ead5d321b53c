import { sleep } from '../base/async.js'
import { problemOf } from '../base/errors.js'
import type { Logger } from '../base/logger.js'
import type { Copy } from '../table/copies.js'
import { type Decoder, decodeInto } from '../table/decoder.js'
import { BATCH_BYTES, BATCH_CHANGES, FIRST_RETRY_MS, LAST_RETRY_MS } from './limits.js'
import type { MirrorChange, MirrorOptions } from './types.js'

/** The copy owns its bytes. A null value deletes. */
export type Parcel = Copy | 'reset'

/** Gathers changes into batches, and calls `apply` with each until it has taken it. */
export class Courier<K, V> {
  applied = 0
  failures = 0
  /** Why the present batch has not been taken yet. */
  trouble: unknown
  readonly #apply: MirrorOptions<K, V>['apply']
  readonly #decoder: Decoder<K, V>
  readonly #logger: Logger
  readonly #closing: AbortSignal

  constructor(apply: MirrorOptions<K, V>['apply'], decoder: Decoder<K, V>, logger: Logger, closing: AbortSignal) {
    this.#apply = apply
    this.#decoder = decoder
    this.#logger = logger
    this.#closing = closing
  }

  /** Throws only if `pages` does, or when the mirror is closing. */
  async deliver(pages: Iterable<Iterable<Parcel>> | AsyncIterable<Iterable<Parcel>>): Promise<void> {
    const batch: Parcel[] = []
    let bytes = 0
    for await (const page of pages) {
      for (const parcel of page) {
        if (parcel !== 'reset') bytes += parcel.key.length + (parcel.value?.length ?? 0)
        if (batch.push(parcel) < BATCH_CHANGES && bytes < BATCH_BYTES) continue
        await this.#send(batch.splice(0))
        bytes = 0
      }
    }
    if (batch.length > 0) await this.#send(batch)
  }

  async #send(batch: Parcel[]): Promise<void> {
    const signal = this.#closing
    for (let pauseMs = FIRST_RETRY_MS; ; pauseMs = Math.min(2 * pauseMs, LAST_RETRY_MS)) {
      signal.throwIfAborted()
      try {
        await this.#loadKeySchemas(batch)
        // Made anew for each attempt, since `apply` may have changed the last one's.
        await this.#apply(batch.map(this.#changeOf), { signal })
        break
      } catch (error) {
        signal.throwIfAborted()
        this.failures++
        this.trouble = error ?? 'apply failed'
        this.#logger.warn({ problem: problemOf(error) }, "a mirror's apply failed; retrying")
        await sleep(pauseMs, signal)
      }
    }
    this.applied += batch.length
    this.trouble = undefined
  }

  /** A deleted key may be from before a restart, and is in no store whose schemas were loaded then. */
  async #loadKeySchemas(batch: Parcel[]): Promise<void> {
    const codec = this.#decoder.keyCodec
    if (!codec.prepareDecode) return
    for (const copy of batch)
      if (copy !== 'reset' && !copy.value) await codec.prepareDecode(copy.key, 0, copy.key.length)
  }

  readonly #changeOf = (copy: Parcel): MirrorChange<K, V> => {
    if (copy === 'reset') return { type: 'reset' }
    const { partition, offset, timestamp } = copy
    const change = copy.value ? { type: 'set', partition, offset, timestamp } : { type: 'delete' }
    decodeInto(change, 'key', () => this.#decoder.key(copy), true)
    if (copy.value) decodeInto(change, 'value', () => this.#decoder.value(copy), true)
    return change as MirrorChange<K, V>
  }
}
