import type { Database, RootDatabase } from 'lmdb'
import { Pacer, paced } from '../../../base/async.js'
import type { KeyIndex } from '../../../keys/key-index.js'
import type { SortedSet } from '../../../keys/sorted-set.js'
import { type Copy, isForgettable, type KeyEntry, type Rewrite } from '../../copies.js'
import type { OpenedStore } from '../../store.js'
import { type Backend, EMPTY, type Summary } from '../backend.js'
import { BufferedStore } from '../buffered-store.js'
import { diskFault } from '../errors.js'
import { LMDB_STEP_KEYS, PAGE_KEYS } from '../limits.js'
import { copiesIn, decodeEntry, encodeEntry, entryAt, isSmall, keyAt, keyOf } from './entries.js'
import { claimFolder, type Folder } from './folder.js'
import { lmdbLibrary } from './library.js'
import { LmdbSortedSet, removeSortedSet } from './sorted-set.js'

const SUMMARY = 'summary'
/** Present while the staged changes belong to the saved summary. */
const STAGED_DUE = 'staged-due'
const NOTHING = Buffer.alloc(0)

/** What to do with a key in the list of those that have only tombstones. */
const Mark = { leave: 0, set: 1, unset: 2 } as const

interface Change {
  key: Buffer
  /** Empty if the key goes. */
  entry: Buffer
  mark: number
}

type Binary = Database<Buffer, Buffer>

export async function openLmdb(dir: string, bufferBytes: number): Promise<OpenedStore<true>> {
  let held: { close(): Promise<void> } | undefined
  try {
    const folder = await claimFolder(dir)
    held = folder
    // A killed process leaves its indexes behind.
    await removeSortedSet(dir)
    const backend = new LmdbBackend(dir, folder, bufferBytes)
    held = backend
    await backend.settleStaged()
    const { summary } = backend
    return { store: new BufferedStore<true>(backend, summary, bufferBytes), checkpoint: summary.checkpoint }
  } catch (error) {
    await held?.close()
    throw diskFault(dir, error)
  }
}

/** `TransactionFlags`: ABORTABLE, SYNCHRONOUS_COMMIT and NO_SYNC_FLUSH. */
const ABORTABLE_WITHOUT_FLUSH: number = 0x10003

function openRoot(dir: string): RootDatabase {
  const before = process.listeners('exit')
  // With batches by turn of the event loop, a failed commit also rejects a promise that nobody can handle.
  const root = lmdbLibrary().open({ path: dir, noSubdir: false, eventTurnBatching: false })
  // The library's listener closes the files, which hangs under an open transaction and crashes under a flush.
  for (const listener of process.listeners('exit')) if (!before.includes(listener)) process.off('exit', listener)
  return root
}

class LmdbBackend implements Backend<true> {
  readonly #dir: string
  readonly #folder: Folder
  readonly #root: RootDatabase
  readonly #entries: Binary
  /** The keys in `#entries` that have only tombstones. */
  readonly #tombstones: Binary
  readonly #staged: Binary
  readonly #meta: Database<object, string>
  readonly #bufferBytes: number
  /** One transaction takes the whole commit, and is open. */
  #isWritingWhole = false

  constructor(dir: string, folder: Folder, bufferBytes: number) {
    this.#bufferBytes = bufferBytes
    this.#dir = dir
    this.#folder = folder
    this.#root = openRoot(dir)
    this.#entries = this.#root.openDB('entries', { encoding: 'binary', keyEncoding: 'binary' })
    this.#tombstones = this.#root.openDB('tombstones', { encoding: 'binary', keyEncoding: 'binary' })
    this.#staged = this.#root.openDB('staged', { encoding: 'binary', keyEncoding: 'binary' })
    this.#meta = this.#root.openDB('meta', { encoding: 'json' })
  }

  get seed(): number {
    return this.#folder.seed
  }

  get summary(): Summary {
    return (this.#meta.get(SUMMARY) as Summary | undefined) ?? EMPTY
  }

  read(identities: Buffer[]): Copy[][] {
    return identities.map((identity) => {
      const entry = this.#entries.getBinary(keyOf(identity, this.seed))
      return entry ? copiesIn(identity, entry) : []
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

  async write(pages: AsyncIterable<Rewrite[]>, summary: () => Summary): Promise<void> {
    const { treeLeafPageCount, pageSize } = this.#entries.getStats() as { treeLeafPageCount: number; pageSize: number }
    if (treeLeafPageCount * pageSize > this.#bufferBytes) return this.#writeInSteps(pages, summary, pageSize)
    await this.#transact(async () => {
      this.#isWritingWhole = true
      try {
        for await (const page of pages) for (const rewrite of page) this.#apply(this.#changeOf(rewrite))
      } finally {
        this.#isWritingWhole = false
      }
      this.#meta.putSync(SUMMARY, summary())
    })
  }

  insert(entry: KeyIndex, hash: number): boolean {
    if (!this.#isWritingWhole || !isSmall(entry)) return false
    this.#entries.putSync(keyAt(entry, hash), entryAt(entry))
    return true
  }

  /** Applies what a commit left staged, or drops it if that commit never came to count. */
  async settleStaged(): Promise<void> {
    const due = this.#meta.get(STAGED_DUE) as { keysPerStep: number } | undefined
    const pages = pagesOf(this.#staged)
    if (!due) {
      if (!pages.next().done) await this.#wipe([this.#staged])
      return
    }
    const pacer = new Pacer()
    for (let page = pages.next(); !page.done; ) {
      await this.#transact(async () => {
        for (let count = 0; !page.done && count < due.keysPerStep; page = pages.next()) {
          for (const { key, value } of page.value) this.#apply({ key, mark: value[0], entry: value.subarray(1) })
          count += page.value.length
          if (pacer.due) await pacer.rest()
        }
      })
    }
    await this.#wipe([this.#staged], () => this.#meta.remove(STAGED_DUE))
  }

  openSortedSet(): SortedSet {
    return new LmdbSortedSet(this.#dir)
  }

  async clear(): Promise<void> {
    await this.#wipe([this.#meta, this.#entries, this.#tombstones, this.#staged])
    await this.#reporting(Promise.resolve(this.#root.flushed))
    // A snapshot of this store has its keys in the order of their hashes. Under the same seed they would crowd the buffer.
    await this.#reporting(this.#folder.changeSeed())
  }

  async close(): Promise<void> {
    try {
      // Closing waits for the last commit to be flushed, which one that failed never is.
      await this.#reporting(this.#root.transaction(() => {}))
      await this.#root.close()
      await this.#reporting(this.#folder.noteSize())
    } finally {
      await this.#folder.close()
    }
  }

  /**
   * A transaction keeps a copy of every page that it touches, in memory and then on disk, and in a large tree each key
   * is on another page. So the changes are staged, densely; one transaction makes them count; and several apply them.
   */
  async #writeInSteps(pages: AsyncIterable<Rewrite[]>, summary: () => Summary, pageSize: number): Promise<void> {
    const keysPerStep = Math.min(LMDB_STEP_KEYS, this.#bufferBytes / pageSize)
    const waiting: Change[] = []
    let isStaged = false
    const stage = ({ key, mark, entry }: Change): void => {
      this.#staged.putSync(key, Buffer.concat([Buffer.of(mark), entry]))
    }
    for await (const page of pages) {
      if (waiting.length >= keysPerStep) {
        isStaged = true
        await this.#transact(() => paced(waiting.splice(0), stage))
      }
      for (const rewrite of page) waiting.push(this.#changeOf(rewrite))
    }
    await this.#transact(async () => {
      await paced(waiting, (change) => this.#apply(change))
      this.#meta.putSync(SUMMARY, summary())
      if (isStaged) this.#meta.putSync(STAGED_DUE, { keysPerStep })
    })
    if (isStaged) await this.settleStaged()
  }

  /**
   * The transaction stays open across turns of the event loop. It belongs to this thread: LMDB's own would wait for it
   * for ever if the process exits meanwhile, and Node waits for that thread.
   */
  async #transact(fill: () => Promise<void>): Promise<void> {
    const { env } = this.#root as unknown as { env: { sync(done: (error?: Error) => void): void } }
    const commit = async (): Promise<void> => {
      await this.#root.transactionSync(fill, ABORTABLE_WITHOUT_FLUSH)
      await new Promise<void>((resolve, reject) => env.sync((error) => (error ? reject(error) : resolve())))
    }
    await this.#reporting(commit())
  }

  /** One transaction, all of it on LMDB's own thread. */
  #wipe(databases: Database[], also?: () => unknown): Promise<void> {
    return this.#reporting(
      this.#root.batch(() => {
        for (const database of databases) void database.clearAsync()
        also?.()
      }),
    )
  }

  #changeOf({ identity, held, copies }: Rewrite): Change {
    const key = Buffer.from(keyOf(identity, this.seed))
    const entry = copies.length > 0 ? encodeEntry(identity, copies) : NOTHING
    if (copies.length > 0 && isForgettable(copies)) return { key, entry, mark: Mark.set }
    return { key, entry, mark: held.length > 0 && isForgettable(held) ? Mark.unset : Mark.leave }
  }

  /** Doing it twice does no harm. */
  #apply({ key, entry, mark }: Change): void {
    if (entry.length === 0) this.#entries.removeSync(key)
    else this.#entries.putSync(key, entry)
    if (mark === Mark.set) this.#tombstones.putSync(key, NOTHING)
    else if (mark === Mark.unset) this.#tombstones.removeSync(key)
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
