// The checks that a table's own conditional writes share with transactions.
import { KeyfoldError } from '../../base/errors.js'
import { invalidOption } from '../../base/options.js'
import type { Copy } from '../copies.js'
import { conflict } from './faults.js'
import type { Draft, KeyRef } from './round.js'

export interface Conditions {
  /** Write only if the key has no value. */
  ifAbsent?: boolean
  /** Write only if the key's value is still the one at this offset: see `entry`. */
  ifOffset?: number
  /** Write only if the key's value is still this `entry`. Unlike an offset, it tells partitions and topics apart. */
  ifEntry?: Pick<Copy, 'partition' | 'offset' | 'timestamp'>
}

export const SYNCHRONOUS = 'Make the function synchronous: await what it needs before the call.'

export function synchronous<T>(owner: string, result: T): T {
  if (!(result instanceof Promise)) return result
  // Its rejection would otherwise end the process.
  result.catch(() => {})
  throw invalidOption(`The function of ${owner} returned a promise.`, SYNCHRONOUS)
}

export function checkValue<T>(value: T): T {
  if (value !== null && value !== undefined) return value
  throw new KeyfoldError('NULL_VALUE', {
    message: `set() was given ${value} as a value.`,
    remedy: 'Call delete(key) to remove a key.',
  })
}

export function conditionCount({ ifAbsent, ifOffset, ifEntry }: Conditions): number {
  return Number(ifAbsent === true) + Number(ifOffset !== undefined) + Number(ifEntry !== undefined)
}

/** `{ ifOffset: entry?.offset }` would otherwise write without any condition, just when the key was seen to be absent. */
export function checkConditionGiven(options: Conditions): void {
  const { ifEntry } = options
  const empty = conditionCount(options) === 0 && ['ifOffset', 'ifEntry'].find((name) => name in options)
  if (empty) throw invalidOption(`${empty} is undefined.`, 'For a key without a value, give ifAbsent: true.')
  if (ifEntry && ![ifEntry.partition, ifEntry.offset, ifEntry.timestamp].every(Number.isFinite))
    throw invalidOption('ifEntry lacks a partition, an offset or a timestamp.', 'Give what table.entry(key) returns.')
}

/** `topicId` is that of the topic when the call was made. */
export function checkConditions(
  draft: Draft,
  ref: KeyRef,
  { ifAbsent, ifOffset, ifEntry }: Conditions,
  topicId: string,
): void {
  const { topic, history } = ref.table
  const found = draft.read(ref)
  if (ifOffset !== undefined && history?.topic.id !== topicId)
    throw conflict(`"${topic}" has been created again since the call`, { topic, exists: found !== undefined })
  const expected = ifEntry?.offset ?? ifOffset
  if (ifAbsent && !found) return
  if (found && found.offset === expected) {
    const isTwin = (copy: Copy): boolean => copy.offset === expected && copy.partition !== found.partition
    if (!ifEntry && draft.reads.some(({ id, copies }) => id === ref.id && copies.some(isTwin))) {
      throw invalidOption(
        `Nothing was written: the key in "${topic}" has a record at offset ${expected} in two partitions.`,
        'Give ifEntry in place of the offset, or use update().',
      )
    }
    if (!ifEntry || (ifEntry.partition === found.partition && ifEntry.timestamp === found.timestamp)) return
  }
  // An earlier call in the same round is about to write it, at an offset that is not known yet.
  const offset = found && found.offset >= 0 ? found.offset : undefined
  const present = found ? `has a value${offset === undefined ? '' : ` at offset ${offset}`}` : 'has no value'
  const wanted = ifAbsent
    ? ''
    : `, and ${offset === expected ? 'another record at that offset' : `offset ${expected}`} was expected`
  throw conflict(`the key in "${topic}" ${present}${wanted}`, { topic, exists: found !== undefined, offset })
}
