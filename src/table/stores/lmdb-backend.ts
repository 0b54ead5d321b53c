// A key is filed under its hash, then its bytes. The write buffer goes by the same hash, so a commit walks the tree in
// order without sorting. A long key has its digest there instead, and its bytes in front of its copies.
import { createHash } from 'node:crypto'
import type { FileHandle } from 'node:fs/promises'
import { type Database, open, type RootDatabase } from 'lmdb'
import { hashBytes } from '../../keys/bytes.js'
import { viewOf } from '../../protocol/wire.js'
import { type Copy, decodeCopies, encodeCopies, isOnlyTombstones } from '../copies.js'
import type { OpenedStore } from '../store.js'
import { type Backend, EMPTY, type KeyEntry, type Rewrite, type Summary } from './backend.js'
import { BufferedStore } from './buffered-store.js'
import { diskFault } from './errors.js'
import { LMDB_INLINE_KEY_BYTES, PAGE_KEYS } from './limits.js'
import { claimFolder } from './lmdb-folder.js'

/** The hash, and a byte that says whether a digest follows. */
const KEY_HEADER_BYTES = 5
const IS_DIGEST = 4
const SUMMARY = 'summary'
const NOTHING = Buffer.alloc(0)

type Binary = Database<Buffer, Buffer>

export async function openLmdb(dir: string, bufferBytes: number): Promise<OpenedStore<true>> {
  let held: FileHandle | undefined
  try {
    const { seed, lock } = await claimFolder(dir)
    held = lock
    const backend = new LmdbBackend(dir, seed, lock)
    const { summary } = backend
    return { store: new BufferedStore<true>(backend, summary, bufferBytes), checkpoint: summary.checkpoint }
  } catch (error) {
    await held?.close()
    throw diskFault(dir, error)
  }
}

class LmdbBackend implements Backend<true> {
  readonly seed: number
  readonly #dir: string
  readonly #lock: FileHandle
  readonly #root: RootDatabase
  readonly #entries: Binary
  /** The keys in `#entries` that have only tombstones. */
  readonly #tombstones: Binary
  readonly #meta: Database<Summary, string>

  constructor(dir: string, seed: number, lock: FileHandle) {
    this.seed = seed
    this.#dir = dir
    this.#lock = lock
    this.#root = open({ path: dir, noSubdir: false })
    this.#entries = this.#root.openDB('entries', { encoding: 'binary', keyEncoding: 'binary' })
    this.#tombstones = this.#root.openDB('tombstones', { encoding: 'binary', keyEncoding: 'binary' })
    this.#meta = this.#root.openDB('meta', { encoding: 'json' })
  }

  get summary(): Summary {
    return this.#meta.get(SUMMARY) ?? EMPTY
  }

  read(identities: Buffer[]): Copy[][] {
    return identities.map((identity) => {
      const key = this.#keyOf(identity)
      const value = this.#entries.getBinary(key)
      return value ? decodeEntry(key, value).copies : []
    })
  }

  *entries(): Generator<KeyEntry[]> {
    for (const page of pagesOf(this.#entries)) yield page.map(({ key, value }) => decodeEntry(key, value))
  }

  *tombstones(): Generator<KeyEntry[]> {
    for (const page of pagesOf(this.#tombstones)) {
      yield page.map(({ key }) => decodeEntry(key, this.#entries.getBinary(key) as Buffer))
    }
  }

  /** The transaction stays open across turns of the event loop, and LMDB's own thread writes it out. */
  async write(pages: AsyncIterable<Rewrite[]>, summary: () => Summary): Promise<void> {
    // Only a child transaction is rolled back when its callback throws.
    await this.#reporting(
      this.#root.childTransaction(async () => {
        for await (const page of pages) for (const rewrite of page) this.#rewrite(rewrite)
        this.#meta.putSync(SUMMARY, summary())
      }),
    )
  }

  async clear(): Promise<void> {
    // Calls in one turn of the event loop are one transaction.
    await this.#reporting(Promise.all([this.#meta, this.#entries, this.#tombstones].map((db) => db.clearAsync())))
  }

  async close(): Promise<void> {
    await this.#root.close().finally(() => this.#lock.close())
  }

  #rewrite({ identity, held, copies }: Rewrite): void {
    const key = this.#keyOf(identity)
    if (copies.length === 0) this.#entries.removeSync(key)
    else this.#entries.putSync(key, encodeEntry(key, identity, copies))
    if (copies.length > 0 && isOnlyTombstones(copies)) this.#tombstones.putSync(key, NOTHING)
    else if (held.length > 0 && isOnlyTombstones(held)) this.#tombstones.removeSync(key)
  }

  #keyOf(identity: Buffer): Buffer {
    const isLong = identity.length > LMDB_INLINE_KEY_BYTES
    const name = isLong ? createHash('sha256').update(identity).digest() : identity
    const key = Buffer.allocUnsafe(KEY_HEADER_BYTES + name.length)
    key.writeInt32BE(hashBytes(viewOf(identity), 0, identity.length, this.seed))
    key[IS_DIGEST] = Number(isLong)
    key.set(name, KEY_HEADER_BYTES)
    return key
  }

  async #reporting(writing: Promise<unknown>): Promise<void> {
    try {
      await writing
    } catch (error) {
      // A failed commit has its reason in a second promise.
      const { commitError } = error as { commitError?: Promise<never> }
      throw diskFault(this.#dir, (await commitError?.catch((cause: unknown) => cause)) ?? error)
    }
  }
}

/** Each page is read at once, so no reader stays open to keep old pages from being reused. */
function* pagesOf(db: Binary): Generator<{ key: Buffer; value: Buffer }[]> {
  let page = [...db.getRange({ limit: PAGE_KEYS })]
  while (page.length > 0) {
    yield page
    page = [...db.getRange({ start: page[page.length - 1].key, exclusiveStart: true, limit: PAGE_KEYS })]
  }
}

function encodeEntry(key: Buffer, identity: Buffer, copies: Copy[]): Buffer {
  const encoded = encodeCopies(identity, copies)
  if (!key[IS_DIGEST]) return encoded
  const length = Buffer.alloc(4)
  length.writeUInt32LE(identity.length)
  return Buffer.concat([length, identity, encoded])
}

function decodeEntry(key: Buffer, value: Buffer): KeyEntry {
  const start = key[IS_DIGEST] ? 4 + value.readUInt32LE(0) : 0
  const identity = key[IS_DIGEST] ? value.subarray(4, start) : key.subarray(KEY_HEADER_BYTES)
  return { identity, copies: decodeCopies(identity, value.subarray(start)) }
}
