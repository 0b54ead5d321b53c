// Chooses the calls that share a transaction, and runs their functions.
import { invalidOption } from '../../base/options.js'
import { type Call, callsOf, type Run } from './call.js'
import { MAX_UNUSED_LOADS } from './limits.js'
import { Draft, type KeyRef, Round, type Slot, slotOf } from './round.js'
import type { WaitingRoom } from './waiting-room.js'

/** A remote store can't answer a running function, so its keys are loaded between passes. */
export async function assemble(
  room: WaitingRoom,
  calls: Call[],
  maxCalls: number,
): Promise<{ round: Round; runs: Run[] }> {
  const slots = new Map<string, Slot>()
  /** By call: the key that was last loaded for it, and how many it has asked for in vain. */
  const loads = new Map<Call, { id: string; unused: number }>()
  const load = async ({ call, draft }: Run, ref: KeyRef): Promise<void> => {
    const last = loads.get(call)
    const unused = last ? last.unused + Number(!draft.touched.has(slots.get(last.id) as Slot)) : 0
    loads.set(call, { id: ref.id, unused })
    const { history, store } = ref.table
    try {
      if (unused === MAX_UNUSED_LOADS) throw restlessKeys(ref)
      slots.set(ref.id, slotOf(ref, history, await store.copiesOf(ref.identity)))
    } catch (error) {
      room.finish([call], { error })
    }
  }
  for (let taken = calls; ; ) {
    const round = new Round(slots)
    const runs = pass(room, round, taken, maxCalls)
    const loading = runs.flatMap((run) => (run.draft.interruption?.load ? load(run, run.draft.interruption.load) : []))
    if (loading.length === 0) return { round, runs }
    await Promise.all(loading)
    taken = callsOf(runs)
  }
}

/** Returns the runs that have joined the round, and those that wait for a remote store. */
function pass(room: WaitingRoom, round: Round, calls: Call[], maxCalls: number): Run[] {
  const runs: Run[] = []
  const answered: Run[] = []
  /** The keys of earlier calls that have to wait. Later calls don't overtake them. */
  const reserved = new Set<string>()
  const isBehind = (call: Call): boolean => reserved.size > 0 && call.keys.some((id) => reserved.has(id))
  const leave = (call: Call): void => {
    for (const id of call.keys) reserved.add(id)
  }
  for (const call of calls) {
    if (round.isFull || runs.length >= maxCalls) break
    if (call.state === 'ended' || room.giveUpIfLate(call)) continue
    if (call.state === 'parked' || isBehind(call)) {
      leave(call)
      continue
    }
    const run = call.run(new Draft(round))
    const { interruption } = run.draft
    const holdUp = interruption ? undefined : room.holdUpOf(run.draft)
    if (interruption?.load) runs.push(run)
    else if (interruption || holdUp || isBehind(call)) {
      if (interruption) room.park([call], interruption.prepare?.prepare() ?? Promise.resolve(), true)
      else if (holdUp) room.park([call], holdUp)
      leave(call)
    } else if (needsNoCheck(run, round)) answered.push(run)
    else {
      round.add(run.draft)
      runs.push(run)
    }
  }
  room.answer(answered)
  return runs
}

/** It has read nothing, or one key that is no older than the call itself. */
function needsNoCheck({ call, draft }: Run, round: Round): boolean {
  if (draft.writes.length > 0 || draft.touched.size > 1) return false
  const slot = draft.reads.at(0)
  return !slot || (slot.id === call.freshKey && !round.written.has(slot))
}

function restlessKeys({ table }: KeyRef): Error {
  return invalidOption(
    `A transaction names another key of "${table.topic}" each time that its function is called, so the store can't be asked for it.`,
    'Make a random or time-based key before the call.',
  )
}
