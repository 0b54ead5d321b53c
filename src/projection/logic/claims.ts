import { KeyMap } from '../../keys/key-map.js'
import { MemorySortedSet } from '../../keys/sorted-set.js'
import { viewOf } from '../../protocol/wire.js'
import { decodeCopies } from '../../table/copies.js'
import type { SourcePosition, State } from '../run/state.js'
import type { Stores } from './logic.js'
import {
  hasPlace,
  isNewer,
  LONG_AGO,
  nameOf,
  outranks,
  type Share,
  Shares,
  sourceKeyOf,
  unclaimedName,
} from './shares.js'

/** Partition and offset. */
const PLACE_BYTES = 2 + 6

export const bytesOf = (value: Buffer | string | null): Buffer | null =>
  typeof value === 'string' ? Buffer.from(value) : value

/** Sorts a key's losing claims together, and among them by partition and offset. */
function loserOf(key: Buffer, partition: number, offset = 0, name?: Buffer): Buffer {
  const member = Buffer.allocUnsafe(4 + key.length + PLACE_BYTES + (name?.length ?? 0))
  member.writeUInt32BE(key.length, 0)
  member.set(key, 4)
  member.writeUInt16BE(partition, 4 + key.length)
  member.writeUIntBE(offset, 4 + key.length + 2, 6)
  if (name) member.set(name, 4 + key.length + PLACE_BYTES)
  return member
}

/**
 * Re-keying. Each source key has a claim on the destination key that it last mapped to, and the newest of each
 * partition's last claims gives that key its value. A tombstone takes back only its own key's claim, so the order
 * of partitions doesn't matter.
 */
export class Claims {
  /** The time of the first claim that may have met a kept key whose place is unknown. */
  blindSinceMs: number | undefined
  readonly shares: Shares
  readonly #state: State
  readonly #ledger: State
  readonly #identityOf: (key: Buffer) => Buffer
  /** By destination key: the name of the claim whose value it has. */
  readonly #winners = new KeyMap()
  readonly #losers = new MemorySortedSet()

  constructor({ state, ledger }: Stores, identityOf: (sourceKey: Buffer) => Buffer) {
    this.shares = new Shares(ledger)
    this.#state = state
    this.#ledger = ledger
    this.#identityOf = identityOf
  }

  async load(isMoved: boolean): Promise<void> {
    await this.#upgrade()
    if (isMoved) await this.shares.leaveSource()
    await this.shares.scan((name, share) => {
      if (share.value === undefined) this.#winners.set(share.key, name)
      else this.#changeLosers('add', name, share)
    })
  }

  isClaimed(key: Buffer): boolean {
    return this.#winners.size > 0 && this.#winners.get(key) !== undefined
  }

  /** Whether the source key of that name, whose claim is `held`, gives this value. Leaves the state at an unclaimed key. */
  isKeptAs(key: Buffer, held: Share | undefined, value: Buffer | null): boolean {
    const kept = held?.value ?? (held || !this.isClaimed(key) ? this.#state.get(key) : undefined)
    return value ? kept?.equals(value) === true : !kept
  }

  /** The usual case of `add`: the source key's claim had won this key, and still does. False if that is not plain. */
  renew(sourceKey: Buffer, key: Buffer, value: Buffer | string | null, place: SourcePosition): boolean {
    if (!this.shares.renew(sourceKey, key, place, this.#losers.bytes > 0)) return false
    this.#state.set(key, value)
    return true
  }

  /** `name` is undefined for a record without a key. `held` is its claim so far, which must be on the same key. */
  add(
    name: Buffer | undefined,
    held: Share | undefined,
    key: Buffer,
    value: Buffer | string | null,
    place: SourcePosition,
    isAgain: boolean,
  ): void {
    const claim: Share = { ...place, key, value: bytesOf(value) }
    const wasWinner = held !== undefined && held.value === undefined
    // A kept key that was deleted has left nothing to meet.
    if (this.shares.isEmpty) this.blindSinceMs ??= place.timestamp
    if (name && held) this.#withdraw(name, held)
    const rival = wasWinner ? undefined : this.#winnerOf(key, name)
    if (rival && !hasPlace(rival.share)) this.blindSinceMs ??= place.timestamp
    const former = wasWinner ? held : rival?.share
    // A claim that comes again may lie behind another in its partition. One that leaves a partition uncovers another.
    const isClearWin = !former || (outranks(claim, former) && !isAgain && (held ?? place).partition === place.partition)
    if (!name && rival && !isNewer(claim, rival.share)) return
    if (rival) this.#demote(rival.name, rival.share)
    if (!name || isClearWin) this.#promote(name ?? unclaimedName(key), claim)
    else {
      this.#keepAsLoser(name, claim)
      this.#elect(key, rival)
    }
  }

  /** The key's value stays, but its source key can't take it back any more. */
  abandon(name: Buffer, held: Share): void {
    this.#withdraw(name, held)
    if (held.value !== undefined) return
    this.shares.set(unclaimedName(held.key), held)
    this.#winners.set(held.key, unclaimedName(held.key))
  }

  retract(name: Buffer, held: Share): void {
    this.#withdraw(name, held)
    if (held.value !== undefined) {
      // A loser may have hidden a claim that beats the winner. An unclaimed winner stays, since it couldn't come back.
      const uncovered = this.#lastLoser(held.key, held.partition)
      const rival = uncovered && this.#winnerOf(held.key)
      if (!rival || !sourceKeyOf(rival.name) || !isNewer(uncovered.share, rival.share)) return
      this.#demote(rival.name, rival.share)
    }
    this.#elect(held.key)
  }

  retractAll(names: readonly Buffer[]): void {
    for (const name of names) this.retract(name, this.shares.get(name) as Share)
  }

  /** Forgets the claim, and leaves the key's value to the caller. */
  #withdraw(name: Buffer, held: Share): void {
    this.shares.delete(name)
    if (held.value === undefined) this.#winners.delete(held.key)
    else this.#changeLosers('remove', name, held)
  }

  /** With its value, in memory of their own. A value without a claim is that of the source key with the same bytes. */
  #winnerOf(key: Buffer, claimant?: Buffer): { name: Buffer; share: Share } | undefined {
    const found = this.#winners.get(key)
    const stored = this.#state.get(key)
    const value = stored ? Buffer.from(stored) : null
    if (found) return { name: Buffer.from(found), share: { ...(this.shares.get(Buffer.from(found)) as Share), value } }
    const name = nameOf(this.#identityOf(key))
    if (!value || claimant?.equals(name)) return undefined
    const share = { ...(this.#state.place ?? LONG_AGO), key, value }
    // On a source of events, that source key may have gone on to another key since.
    return { name: this.shares.get(name) ? unclaimedName(key) : name, share }
  }

  #demote(name: Buffer, share: Share): void {
    // A claim that nothing can retract must not come back once it has lost.
    if (sourceKeyOf(name)) this.#keepAsLoser(name, share)
    else this.shares.delete(name)
  }

  #keepAsLoser(name: Buffer, share: Share): void {
    this.shares.set(name, share)
    this.#changeLosers('add', name, share)
  }

  #promote(name: Buffer, share: Share): void {
    const { key, value = null } = share
    this.shares.set(name, { ...share, value: undefined })
    this.#winners.set(key, name)
    if (!value || !this.#state.get(key)?.equals(value)) this.#state.set(key, value)
  }

  /** Gives the key to the newest of each partition's last claims. `former` stands too, even if it was not kept. */
  #elect(key: Buffer, former?: { name: Buffer; share: Share }): void {
    let best = former && !sourceKeyOf(former.name) ? former : undefined
    for (let last = this.#lastLoser(key, 0xfffe); last; last = this.#lastLoser(key, last.share.partition - 1)) {
      if (!best || isNewer(last.share, best.share)) best = last
    }
    if (!best) {
      this.#state.set(key, null)
      return
    }
    this.#changeLosers('remove', best.name, best.share)
    this.#promote(best.name, best.share)
  }

  /** Of the highest partition that has one, up to `partition`. */
  #lastLoser(key: Buffer, partition: number): { name: Buffer; share: Share } | undefined {
    const [last] = this.#losers.page(loserOf(key, 0), loserOf(key, partition + 1), true, 1)
    const name = last?.subarray(4 + key.length + PLACE_BYTES)
    return name && { name, share: this.shares.get(name) as Share }
  }

  #changeLosers(change: 'add' | 'remove', name: Buffer, { key, partition, offset }: Share): void {
    const member = loserOf(key, partition, offset, name)
    this.#losers[change](viewOf(member), 0, member.length)
  }

  /** Format 1 has `s` + source key for its destination key, and `d` + destination key for its claims, newest first. */
  async #upgrade(): Promise<void> {
    const old: [Buffer, Buffer][] = []
    await this.#ledger.scan((name, value) => {
      if (name[0] === 0x73 || name[0] === 0x64) old.push([Buffer.from(name), Buffer.from(value)])
    })
    for (const [name, encoded] of old) {
      this.#ledger.set(name, null)
      if (name[0] !== 0x64) continue
      const key = name.subarray(1)
      for (const [rank, claim] of decodeCopies(key, encoded).entries()) {
        const share = { ...claim, key, value: rank === 0 ? undefined : claim.value }
        this.shares.set(claim.key.length > 0 ? nameOf(claim.key) : unclaimedName(key), share)
      }
    }
  }
}
