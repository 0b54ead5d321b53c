import { deferred } from '../../base/async.js'
import type { Participant } from './participant.js'
import type { Draft, KeyRef } from './round.js'

/** Reads and writes through the draft. It may be run any number of times, and only its last run counts. */
export type Work<T> = (draft: Draft) => T

export type Result<T = unknown> = { value: T } | { error: unknown }

/** One run of a call's work. */
export interface Run {
  call: Call
  draft: Draft
  result: Result
}

export const callsOf = (runs: { call: Call }[]): Call[] => runs.map(({ call }) => call)

/** An `update`, a conditional write or a transaction, from its start to its outcome. */
export class Call {
  readonly work: Work<unknown>
  readonly startedAt = performance.now()
  /** With the draft that was committed, if any. */
  readonly outcome = deferred<{ result: Result; draft?: Draft }>()
  /** The keys of its last run, or those known beforehand. */
  keys: string[]
  readonly tables: Participant[]
  /** The keys that it has written in transactions that were aborted. */
  stained: Set<string> | undefined
  state: 'waiting' | 'parked' | 'committing' | 'ended' = 'waiting'
  losses = 0
  blocks = 0
  /** Why its last attempt failed. */
  setback: unknown
  /** A key that the table was found to be up to date on, after the call began. */
  freshKey: string | undefined

  constructor(work: Work<unknown>, ref?: KeyRef) {
    this.work = work
    this.keys = ref ? [ref.id] : []
    this.tables = ref ? [ref.table] : []
  }

  run(draft: Draft): Run {
    let result: Result
    try {
      result = { value: this.work(draft) }
    } catch (error) {
      result = { error }
      draft.writes.length = 0
    }
    if (draft.touched.size > 0) this.keys = []
    for (const { id, table } of draft.touched.keys()) {
      this.keys.push(id)
      if (!this.tables.includes(table)) this.tables.push(table)
    }
    return { call: this, draft, result }
  }
}
