// When a reader looks at its marks, and what it concludes. Topic ids and leader epochs show most changes of history.
// Where a cluster lacks either, marks are the only evidence, so they are looked at after each fetch that brings records.
import { NO_UUID } from '../../protocol/schema.js'
import { WATCHED_WITHIN_MS } from '../limits.js'
import type { Assignment } from './assignment.js'
import { checksumOf, type Fetched, type PartitionAnswer } from './fetched.js'
import { logTruncated, positionUnverified } from './history.js'
import type { LeaderLink } from './leader-link.js'
import type { Mark } from './position.js'
import { brokerSilent, isTailGone } from './silence.js'

/**
 * What a log has at a mark. `other`: another record. `extra`: records that the reader would have seen, between the mark
 * and the position. `gone`: no record. `silent`: the broker would not say.
 */
type MarkVerdict = 'same' | 'other' | 'extra' | 'gone' | 'silent'

/** A mark that is due, with the bounds of its log. */
interface Look {
  assignment: Assignment
  mark: Mark
  start: number
  end: number
  verdict: MarkVerdict
}

interface LogEvidence {
  hasIdsAndEpochs: boolean
  /** The log was confirmed a moment ago, and no fault has come between. */
  isWatched: boolean
}

export function conclude(
  verdict: MarkVerdict,
  evidence: LogEvidence,
): 'good' | 'truncated' | 'unverified' | 'ask-again' {
  if (evidence.hasIdsAndEpochs) return verdict === 'other' ? 'truncated' : 'good'
  // A topic can't be deleted, created, filled and cleaned between two looks. So that was the cleaner alone.
  if (verdict === 'same' || (verdict === 'gone' && evidence.isWatched)) return 'good'
  return verdict === 'silent' ? 'ask-again' : 'unverified'
}

const ERROR_OF = { truncated: logTruncated, unverified: positionUnverified, 'ask-again': brokerSilent }

/** Looks at the marks that a fetch's answers call for. Those that must not go on are put in `faults`. */
export async function checkMarks(
  link: LeaderLink,
  answered: ReadonlyMap<Assignment, PartitionAnswer>,
  faults: Map<Assignment, unknown>,
): Promise<void> {
  const hasIdsAndEpochs = link.topic.id !== NO_UUID && (await link.hasEpochs())
  const looks = new Map<number, Look>()
  const now = performance.now()
  for (const [assignment, answer] of answered) {
    const { partition, position, mark, isMarkDue, confirmedAt } = assignment
    const [start, end] = [answer.logStartOffset, link.endOf(answer)]
    const isDue = isMarkDue || (!hasIdsAndEpochs && (confirmedAt === undefined || end !== position))
    assignment.hasIdsAndEpochs = hasIdsAndEpochs
    // Where retention has taken all that was read, there is nothing left to differ in.
    if (!mark || !isDue || (mark.offset < start && position <= start)) confirm(assignment, now)
    else looks.set(partition, { assignment, mark, start, end, verdict: mark.offset >= end ? 'gone' : 'silent' })
  }
  await peekAt(link, looks)
  for (let [partition, { assignment, mark, start, end, verdict }] of looks) {
    if (verdict === 'silent' && !hasIdsAndEpochs) {
      const isGone = await isTailGone(link, { partition, from: Math.max(start, mark.offset), end })
      if (isGone) verdict = mark.offset < start ? 'same' : 'gone'
    }
    const isWatched = now - (assignment.confirmedAt ?? Number.NEGATIVE_INFINITY) < WATCHED_WITHIN_MS
    const conclusion = conclude(verdict, { hasIdsAndEpochs, isWatched })
    if (conclusion === 'good') confirm(assignment, now)
    else
      faults.set(assignment, ERROR_OF[conclusion]({ topic: link.topic.name, partition, offset: assignment.position }))
  }
}

/**
 * Gives the `silent` ones their verdicts. Batches that are too large for a first look come with a second, or one in each.
 * Where marks are the only evidence, it reads on to the position.
 */
async function peekAt(link: LeaderLink, looks: ReadonlyMap<number, Look>): Promise<void> {
  const open = new Map([...looks].filter(([, { verdict }]) => verdict === 'silent'))
  const offsets = new Map([...open].map(([partition, { mark, start }]) => [partition, Math.max(mark.offset, start)]))
  for (let bytes: number | undefined, isMoving = true; open.size > 0 && isMoving; bytes = link.cluster.fetchBytes) {
    isMoving = bytes === undefined
    const wanted = [...open.keys()].map((partition) => ({ partition, offset: offsets.get(partition) as number }))
    for (const fetched of await link.peek(wanted, bytes)) {
      const look = open.get(fetched.partition)
      if (!look || fetched.bytes === 0) continue
      isMoving ||= fetched.to > fetched.from
      look.verdict = await judge(look, fetched)
      offsets.set(fetched.partition, fetched.to)
      if (look.assignment.hasIdsAndEpochs || fetched.to >= look.assignment.position) open.delete(fetched.partition)
    }
  }
}

async function judge({ assignment, mark, start, verdict: soFar }: Look, fetched: Fetched): Promise<MarkVerdict> {
  let verdict: MarkVerdict = soFar !== 'silent' ? soFar : mark.offset < start ? 'same' : 'gone'
  await fetched.forEachGroup((group) => {
    for (let i = 0; i < group.count; i++) {
      const offset = group.offset[i]
      if (offset === mark.offset) verdict = checksumOf(group, i) === mark.checksum ? 'same' : 'other'
      else if (offset < assignment.position && offset > mark.offset && verdict !== 'other') verdict = 'extra'
    }
  })
  return verdict
}

function confirm(assignment: Assignment, now: number): void {
  assignment.confirmedAt = now
  assignment.isMarkDue = false
}
