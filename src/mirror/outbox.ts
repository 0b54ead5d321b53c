import { type Copy, detach, liveWinnerOf, type Rewrite, winnerOf } from '../table/copies.js'
import type { Checkpoint, Store } from '../table/store.js'
import type { Outbox } from '../table/stores/buffered-store.js'
import type { Courier, Parcel } from './courier.js'
import type { Pending, PendingFile } from './pending-file.js'

type Delivery = Pick<Courier<unknown, unknown>, 'deliver'>

/**
 * Tells `apply` of what a store has changed. A key is listed before the store changes it, and stays listed until
 * `apply` has its state. So after a crash at any moment, the other system differs from the store only in listed keys.
 */
export class MirrorOutbox implements Outbox {
  readonly #store: Store<true>
  readonly #file: PendingFile
  readonly #courier: Delivery
  readonly #identityOf: (key: Buffer) => Buffer
  #noted: Pending[] = []
  /** On the way to being ready, a store may hold what a replay never shows, such as a value before its tombstone. */
  #hasBeenReady = false

  constructor(store: Store<true>, file: PendingFile, courier: Delivery, identityOf: (key: Buffer) => Buffer) {
    this.#store = store
    this.#file = file
    this.#courier = courier
    this.#identityOf = identityOf
  }

  note(rewrites: readonly Rewrite[]): void {
    if (this.#file.isResetDue) return
    for (const { held, copies } of rewrites) {
      const [before, after] = [liveWinnerOf(held), liveWinnerOf(copies)]
      if (before?.partition === after?.partition && before?.offset === after?.offset) continue
      const { partition, offset } = (winnerOf(copies) ?? before) as Copy
      this.#noted.push([partition, offset, ((after ?? before) as Copy).key.toString('base64')])
    }
  }

  async save(): Promise<void> {
    const noted = this.#noted.sort((a, b) => a[0] - b[0] || a[1] - b[1])
    this.#noted = []
    if (noted.length > 0) await this.#file.add(noted)
  }

  async deliver({ isReady }: Checkpoint): Promise<void> {
    const file = this.#file
    this.#hasBeenReady ||= isReady
    if (!this.#hasBeenReady) return
    await this.#courier.deliver(file.isResetDue ? this.#wholeState() : this.#pending())
    await (file.isResetDue ? file.setResetDue(false) : file.empty())
  }

  reset(): Promise<void> {
    this.#noted = []
    this.#hasBeenReady = false
    return this.#file.setResetDue(true)
  }

  *#wholeState(): Generator<Parcel[]> {
    yield ['reset']
    yield* this.#store.scan()
  }

  async *#pending(): AsyncGenerator<Iterable<Parcel>> {
    for await (const list of this.#file.lists()) yield this.#statesOf(list)
  }

  *#statesOf(list: Pending[]): Generator<Parcel> {
    for (const [partition, offset, text] of list) {
      const key = Buffer.from(text, 'base64')
      const live = this.#store.get(this.#identityOf(key))
      // With another record, the key is listed again further on, or this entry's write never happened.
      if (live && (live.partition !== partition || live.offset !== offset)) continue
      yield live ? detach(live) : { key, value: null, partition, offset, timestamp: -1 }
    }
  }
}
