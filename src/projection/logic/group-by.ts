import { KeyfoldError } from '../../base/errors.js'
import { bytesFor } from '../../client/read/record-schemas.js'
import { KeyMap } from '../../keys/key-map.js'
import type { GroupByOptions } from '../types.js'
import type { Applier, Cursor, IsGone, Logic, Outcome, Stores } from './logic.js'
import { isFrom, nameOf, replaces, type Share, Shares } from './shares.js'
import { checkResult, type UserCodecs, unlessFailing } from './user-records.js'

type Functions = Pick<GroupByOptions<unknown>, 'groupBy' | 'add' | 'subtract'>

export function groupByLogic(functions: Functions, codecs: UserCodecs): Logic {
  return {
    kind: 'groupBy',
    needsOneOwner: true,
    stateKeyOf: codecs.sourceIdentity,
    hasSpellings: codecs.sourceKey.canonical !== undefined,
    stateCodec: codecs.value,
    prepare: codecs.prepare,
    open: (stores) => openGroups(functions, codecs, stores),
  }
}

/** Each source key's share is its last value, which `subtract` is given when the key changes, moves or goes. */
function openGroups(functions: Functions, codecs: UserCodecs, { state: totals, ledger }: Stores): Applier {
  const shares = new Shares(ledger)
  /** Counts each group's members. */
  const groups = new KeyMap()
  const keyOf = codecs.sourceIdentity

  async function start(isMoved: boolean): Promise<void> {
    const { sourceValue } = codecs
    if (isMoved) await shares.leaveSource()
    await shares.scan((_, { key, value }) => {
      groups.addToCount(key, 1)
      return value && sourceValue.prepareDecode?.(value, 0, value.length)
    })
  }

  function apply(cursor: Cursor): Outcome {
    const { group, index, partition } = cursor
    const name = shareNameOf(cursor)
    const held = shares.get(name)
    if (held && !replaces(cursor, held)) return 'done'
    const record = group.valueLength[index] < 0 ? undefined : codecs.record(cursor)
    const chosen = record && functions.groupBy(record)
    if (!record || chosen === undefined) return takeBack(name)
    checkResult('groupBy', chosen, 'Return the key of the group, or undefined for none.')
    const key = codecs.key.encode(chosen)
    const value = bytesFor(codecs.sourceValue, group, index, 'value') as Buffer

    // All that can fail comes before any change.
    const isStaying = held?.key.equals(key) === true
    const left = held && without(held)
    const former = held && !isStaying ? encode(held.key, left) : undefined
    // Decoded anew: `groupBy` may have changed its copy, and `subtract` will get the stored one.
    const added = codecs.decodeSourceValue(value)
    const total = functions.add(isStaying ? left : codecs.readState(totals, key), added)
    const encoded = encode(key, checked('add', total))
    shares.checkFits(name.length + key.length + value.length)

    if (held && former !== undefined) leave(held.key, former)
    if (!isStaying) groups.addToCount(key, 1)
    totals.set(key, encoded)
    shares.set(name, { partition, offset: group.offset[index], timestamp: group.timestamp[index], key, value })
    return 'done'
  }

  /** A replay of the present state has nothing for the key either. */
  function setAside(cursor: Cursor): Outcome {
    const key = keyOf(cursor)
    return key ? takeBack(nameOf(key)) : 'done'
  }

  function reflects(cursor: Cursor, key: Buffer): boolean {
    const held = shares.get(nameOf(key))
    return held ? isFrom(held, cursor) : unlessFailing(() => functions.groupBy(codecs.record(cursor))) === undefined
  }

  async function dropMissing(isGone: IsGone): Promise<void> {
    for (const name of await shares.findGone(isGone)) takeBack(name)
  }

  function shareNameOf(cursor: Cursor): Buffer {
    const key = keyOf(cursor)
    if (key) return nameOf(key)
    throw new KeyfoldError('KEY_MISSING', {
      message: 'It has no key, so nothing could take its share back.',
      remedy: 'To add up events, use fold with keyBy.',
    })
  }

  function takeBack(name: Buffer): Outcome {
    const held = shares.get(name)
    if (!held) return 'done'
    leave(held.key, encode(held.key, without(held)))
    shares.delete(name)
    return 'done'
  }

  /** The total of the share's group without it. Undefined if it is the last member. */
  function without({ key, value }: Share): unknown {
    if (groups.countOf(key) === 1) return undefined
    const total = codecs.readState(totals, key)
    return checked('subtract', functions.subtract(total, codecs.decodeSourceValue(value as Buffer)))
  }

  function encode(key: Buffer, total: unknown): Buffer | string | null {
    const encoded = codecs.encodeState(total ?? null)
    if (encoded !== null) totals.checkFits(key.length + Buffer.byteLength(encoded))
    return encoded
  }

  function leave(key: Buffer, total: Buffer | string | null): void {
    groups.addToCount(key, -1)
    totals.set(key, total)
  }

  return { start, apply, setAside, repairable: { keyOf, reflects, dropMissing, applyAgain: apply } }
}

/** Null would delete a group that still has members, and their later `subtract` would have nothing to work on. */
function checked(name: string, total: unknown): unknown {
  checkResult(name, total ?? undefined, "Return the group's total. A group is deleted when its last member goes.")
  return total
}
