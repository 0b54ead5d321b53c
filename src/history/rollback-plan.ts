// What a rollback does with each key. It decides from states that have been read, and does no I/O.
import type { Codec } from '../codecs/codec.js'
import { hasAllUpTo } from '../copy/progress/note.js'
import type { BlindSpan } from '../copy/types.js'
import type { KeyIndex } from '../keys/key-index.js'
import type { RecordGroup } from '../protocol/records.js'
import { type Copy, detach, winnerOf } from '../table/copies.js'
import { identityOf } from '../table/key-rules.js'
import type { PastState } from './past-state.js'
import type { RollbackStep, StoredValue } from './types.js'

/** Both ends belong to it. */
export interface Span {
  sinceMs: number
  untilMs: number
}

const IN_SPAN = 1
/** The backup has a record of the key from the span's start on, and so all that came before it. */
const IN_BACKUP = 2
/** The last of those is a tombstone. Either way, the entry has its timestamp. */
const ENDS_DELETED = 4

/** Notes in `touched` the keys that have a record from the span's start on. */
export function noteTouched(
  touched: KeyIndex,
  span: Span,
  codec: Codec<unknown>,
  group: RecordGroup,
  isBackup: boolean,
): void {
  const { view, keyStart, keyLength, timestamp } = group
  for (let i = 0; i < group.count; i++) {
    const isInSpan = timestamp[i] <= span.untilMs
    if (keyLength[i] < 0 || timestamp[i] < span.sinceMs || !(isInSpan || isBackup)) continue
    if (codec.canonical) touched.add(identityOf(codec, group.key(i) as Buffer))
    else if (!touched.find(view, keyStart[i], keyLength[i])) touched.insert(view, keyStart[i], keyLength[i], 0)
    if (isInSpan) touched.flags |= IN_SPAN
    if (!isBackup) continue
    touched.flags = (touched.flags & IN_SPAN) | IN_BACKUP | (group.valueLength[i] < 0 ? ENDS_DELETED : 0)
    touched.timestamp = timestamp[i]
  }
}

interface RollbackPlan {
  /** Between them they have each key that may need a step. */
  candidates: KeyIndex[]
  /** Keys that were deleted in the span may have left no record. */
  mayLackKeys: boolean
  /** Undefined for a key that the span has nothing to do with. `same` has its old value already. */
  stepFor(identity: Buffer): RollbackStep | 'same' | undefined
  /** Steps so far that replace a record stamped now or later. No one time lies after those and before their rollback. */
  irreversible: number
}

/** `states` are the topic now, the topic just before the span, and perhaps a backup of it at that time. */
export function planRollback(states: PastState[], touched: KeyIndex, span: Span, nowMs: number): RollbackPlan {
  const [present, past] = states
  const backup = states.at(2)
  const isInTopic = past.knowing()
  const isInBackup = backup?.knowing()
  const hasBackupCaughtUp = hasAllUpTo(backup?.backup, past)
  const plan: RollbackPlan = {
    candidates: backup && past.mayHideDeletes ? [touched, backup.store.index] : [touched],
    mayLackKeys: past.mayHideDeletes && (!hasBackupCaughtUp || backup?.mayHideDeletes !== false),
    stepFor,
    irreversible: 0,
  }

  function stepFor(identity: Buffer): RollbackStep | 'same' | undefined {
    const flags = touched.findKey(identity) ? touched.flags : 0
    const last = winnerOf(present.store.copiesOf(identity))
    const stepOf = (action: RollbackStep['action'], old?: RollbackStep['old']): RollbackStep => ({
      key: Buffer.from(last?.key ?? old?.key ?? backup?.store.get(identity)?.key ?? identity),
      action,
      current: last?.value ? (detach(last) as StoredValue) : undefined,
      old,
    })
    // Gone from the topic, and the backup didn't see when.
    if (!last && flags === 0) return backup?.store.get(identity) && stepOf('unknown')
    if (!(flags & IN_SPAN) || (last && last.timestamp < span.sinceMs)) return undefined
    const source = sourceFor(identity, flags)
    const copy = source?.store.get(identity)
    if (source && isSameValue(copy, last)) return 'same'
    const old = copy && { ...(detach(copy) as StoredValue), headers: source?.headers?.of(copy) ?? [] }
    const isLastInSpan = last ? last.timestamp <= span.untilMs : wentInSpan(touched)
    if (!isLastInSpan) return stepOf(isLastInSpan === undefined ? 'unknown' : 'leave', old)
    if (source && last && last.timestamp >= nowMs) plan.irreversible++
    return stepOf(!source ? 'unknown' : old ? 'restore' : 'delete', old)
  }

  /** Whether a touched key, of which the topic has no record left, went within the span. Undefined if nothing tells. */
  function wentInSpan({ flags, timestamp }: KeyIndex): boolean | undefined {
    if (timestamp <= span.untilMs) return (flags & ENDS_DELETED) !== 0 || span.untilMs >= nowMs || undefined
    // A repair's tombstone has the time of the repair, and stands for a delete at any time in that blind span.
    const hidesEnd = ({ afterMs, toMs }: BlindSpan): boolean => (afterMs ?? 0) < span.untilMs && timestamp <= toMs
    return flags & ENDS_DELETED && backup?.backup?.blindSpans.some(hidesEnd) ? undefined : false
  }

  function sourceFor(identity: Buffer, flags: number): PastState | undefined {
    // A backup that stopped before the span would give a value that is too old.
    const isRecent = hasBackupCaughtUp || (flags & IN_BACKUP) !== 0
    const known = isRecent && isInBackup?.(identity) ? backup : undefined
    if (!isInTopic(identity)) return known
    // The backup may have a newer record of a split key, which the topic has lost without a trace.
    const [inTopic, inBackup] = [past, known].map((state) => state && winnerOf(state.store.copiesOf(identity)))
    return inTopic && inBackup && inBackup.timestamp > inTopic.timestamp ? known : past
  }
  return plan
}

function isSameValue(a: Copy | undefined, b: Copy | undefined): boolean {
  return a?.value && b?.value ? a.value.equals(b.value) : !a?.value && !b?.value
}
