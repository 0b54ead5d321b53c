// A key that a `map` keeps has no claim in the ledger, so an earlier run leaves no note of the record that gave it.
// When another key claims it, the source has to tell.
import type { State } from '../run/state.js'
import type { Claims } from './claims.js'
import type { Cursor, Stores } from './logic.js'
import { hasPlace, isNewer, LONG_AGO, nameOf, placeOf, type Share } from './shares.js'

interface RecallParts extends Required<Pick<Stores, 'readApplied'>> {
  state: State
  claims: Claims
  identityOf(record: Cursor): Buffer | undefined
  /** The record's value, if it keeps its key. `passed` if it changes nothing, and undefined if it ends what was kept. */
  keptBy(record: Cursor): Buffer | null | 'passed' | undefined
}

/** Finds the places of all kept keys, and settles the claims on them again. Deletions count from `sinceMs` on. */
export async function recallPlaces(parts: RecallParts, sinceMs: number): Promise<void> {
  const { state, claims } = parts
  const due = new Map<string, Share>()
  await parts.readApplied((record) => {
    const identity = parts.identityOf(record)
    const value = identity && parts.keptBy(record)
    if (!identity || value === 'passed') return
    const [id, key, place] = [identity.toString('latin1'), record.group.key(record.index) as Buffer, placeOf(record)]
    if (!isNewer(place, due.get(id) ?? LONG_AGO)) return
    due.delete(id)
    const held = claims.shares.get(nameOf(identity))
    if (value === undefined || (held && hasPlace(held)) || !claims.isKeptAs(key, held, value)) return
    if (held || (!value && place.timestamp >= sinceMs))
      due.set(id, { ...place, key: Buffer.from(key), value: value && Buffer.from(value) })
    else if (value && isNewer(place, state.place ?? LONG_AGO)) state.place = place
  })
  for (const [id, { key, value = null, ...place }] of due) {
    const name = nameOf(Buffer.from(id, 'latin1'))
    claims.add(name, claims.shares.get(name), key, value, place, true)
  }
}
