import { identityOf } from '../../table/key-rules.js'
import type { SourcePosition } from '../run/state.js'
import type { MapOptions } from '../types.js'
import { bytesOf, Claims } from './claims.js'
import { isForeign } from './fold.js'
import type { Applier, Cursor, IsGone, Logic, Outcome, Stores } from './logic.js'
import { recallPlaces } from './recall.js'
import { hasPlace, isFrom, nameOf, placeOf, replaces } from './shares.js'
import { checkResult, type UserCodecs, unlessFailing } from './user-records.js'

type MapFunction = MapOptions<unknown>['map']

const REMEDY = 'Return { key, value }, with a null value to delete the key, or undefined to do nothing.'

/**
 * With `readsState` the source is compacted, so only a key's last record counts. Otherwise its records are events, whose
 * key may be one that they share, such as a customer's. Then only a tombstone takes back what an earlier record gave.
 */
export function mapLogic(map: MapFunction, codecs: UserCodecs, readsState: boolean): Logic {
  return {
    kind: 'map',
    needsOneOwner: false,
    stateKeyOf: readsState ? codecs.sourceIdentity : undefined,
    hasSpellings: codecs.sourceKey.canonical !== undefined,
    prepare: codecs.prepare,
    open: (stores) => openMap(map, codecs, stores, readsState),
  }
}

function openMap(map: MapFunction, codecs: UserCodecs, stores: Stores, readsState: boolean): Applier {
  const { state, isShared } = stores
  let { readApplied } = stores
  const identify = (sourceKey: Buffer): Buffer => identityOf(codecs.sourceKey, sourceKey)
  const claims = new Claims(stores, identify)

  function apply(cursor: Cursor, isAgain = false): Outcome {
    const { group, index, partition } = cursor
    const sourceKey = group.key(index)
    if (group.valueLength[index] < 0) return retract(cursor)
    const given = mapped(cursor)
    if (!given) return setAside(cursor)
    const { key, value } = given
    const isKept = sourceKey?.equals(key) === true
    if (isShared && (!isKept || isForeign(stores, key, partition))) return 'needs-one-owner'
    const place = placeOf(cursor)
    if (isKept && claims.shares.isEmpty) return keep(key, value, place)
    const identity = sourceKey && identify(sourceKey)
    // A claim that loses is kept with its value.
    const bytes = key.length + (value === null ? 0 : Buffer.byteLength(value))
    state.checkFits(bytes)
    if (!isKept || claims.isClaimed(key)) claims.shares.checkFits(1 + (identity ?? key).length + bytes)
    if (identity && claims.renew(identity, key, value, place)) return 'done'
    const name = identity ? nameOf(identity) : undefined
    let held = name && claims.shares.get(name)
    if (held && readsState && !replaces(cursor, held)) return 'done'
    if (isKept && !held && !claims.isClaimed(key)) return keep(key, value, place)
    if (!held?.key.equals(key)) {
      if (readsState) retract(cursor)
      else if (name && held) claims.abandon(name, held)
      held = undefined
    }
    claims.add(name, held, key, value, place, isAgain)
    return 'done'
  }

  function setAside(cursor: Cursor): Outcome {
    return readsState ? retract(cursor) : 'done'
  }

  function reflects(cursor: Cursor, identity: Buffer): boolean {
    // The partitions are shared out only until a key turns up in another, or in another spelling.
    if (isShared) return true
    const held = claims.shares.get(nameOf(identity))
    if (held && isFrom(held, cursor)) return true
    const given = unlessFailing(() => mapped(cursor))
    if (!given && !readsState) return true
    if (held && hasPlace(held)) return false
    // A key that is kept may have no place, so only its value shows which record it is from.
    const key = keptUnder(cursor)
    return (!given || given.key.equals(key)) && claims.isKeptAs(key, held, bytesOf(given?.value ?? null))
  }

  function keptBy(cursor: Cursor): Buffer | null | 'passed' | undefined {
    if (cursor.group.valueLength[cursor.index] < 0) return undefined
    const given = unlessFailing(() => mapped(cursor))
    if (given?.key.equals(cursor.group.key(cursor.index) as Buffer)) return bytesOf(given.value)
    return given || readsState ? undefined : 'passed'
  }

  /** Once is enough, since the keys that are kept in this run have their places. */
  async function settle(): Promise<void> {
    if (!readApplied || claims.blindSinceMs === undefined) return
    await recallPlaces({ state, claims, readApplied, identityOf: codecs.sourceIdentity, keptBy }, claims.blindSinceMs)
    readApplied = undefined
  }

  async function dropMissing(isGone: IsGone): Promise<void> {
    await state.scan((key) => {
      if (!claims.isClaimed(key) && isGone(identify(key))) state.set(key, null)
    })
    claims.retractAll(await claims.shares.findGone(isGone))
  }

  /** Losing claims whose records have expired. A replay would not bring them back, and on a source of events they would pile up. */
  async function forgetBelow(starts: ReadonlyMap<number, number>): Promise<void> {
    const expired = await claims.shares.find(
      (_, { value, partition, offset }) => value !== undefined && offset < (starts.get(partition) ?? 0),
    )
    claims.retractAll(expired)
  }

  function mapped(cursor: Cursor): { key: Buffer; value: Buffer | string | null } | undefined {
    const result = map(codecs.record(cursor))
    if (result === undefined) return undefined
    checkResult('map', result instanceof Promise ? result : result?.value, REMEDY)
    const key = result.key === undefined ? codecs.keptKey(cursor) : codecs.key.encode(result.key)
    return { key, value: codecs.encodeState(result.value) }
  }

  /** Where the record's key has its value if it was kept, which it may have been in another spelling. */
  function keptUnder(cursor: Cursor): Buffer {
    const key = cursor.group.key(cursor.index) as Buffer
    if (!codecs.sourceKey.canonical || state.seek(key)) return key
    const respelled = unlessFailing(() => codecs.keptKey(cursor))
    return respelled && identify(respelled).equals(identify(key)) ? respelled : key
  }

  /** A record that keeps its key needs no claim, unless another key has one on it. */
  function keep(key: Buffer, value: Buffer | string | null, place: SourcePosition): Outcome {
    state.set(key, value)
    if (value !== null) state.place = place
    return 'done'
  }

  function retract(cursor: Cursor): Outcome {
    const sourceKey = cursor.group.key(cursor.index)
    if (!sourceKey) return 'done'
    const key = keptUnder(cursor)
    if (isShared && (!key.equals(sourceKey) || isForeign(stores, key, cursor.partition))) return 'needs-one-owner'
    const name = claims.shares.isEmpty ? undefined : nameOf(identify(sourceKey))
    const held = name && claims.shares.get(name)
    if (name && held) {
      if (!readsState || replaces(cursor, held)) claims.retract(name, held)
    } else if (!claims.isClaimed(key)) state.set(key, null)
    return 'done'
  }

  const applyAgain = (cursor: Cursor): Outcome => apply(cursor, true)
  const repairable = { keyOf: codecs.sourceIdentity, reflects, dropMissing, applyAgain }
  return { start: (isMoved) => claims.load(isMoved), apply, setAside, settle, forgetBelow, repairable }
}
