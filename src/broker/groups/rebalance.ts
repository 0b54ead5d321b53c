// How a group moves from one generation to the next, and what the passing of time does to it.
import { Code } from '../../protocol/codes.js'
import {
  answerJoin,
  dismiss,
  type Group,
  type JoinReply,
  type Member,
  metadataFor,
  NO_BYTES,
  type Step,
} from './group.js'

/** Asks every member to join again. */
export function beginRebalance(group: Group, step: Step): void {
  if (group.state === 'PreparingRebalance') return
  for (const member of group.members.values()) {
    member.owesSync = false
    if (member.syncing) dismiss(step, member, Code.RebalanceInProgress)
  }
  group.state = 'PreparingRebalance'
  startPhase(group, step)
}

export function removeMember(group: Group, step: Step, member: Member): void {
  dismiss(step, member, Code.UnknownMemberId)
  group.members.delete(member.memberId)
  beginRebalance(group, step)
}

/** Applies every deadline that has passed, and starts the next generation if nobody is left to wait for. */
export function advance(group: Group, step: Step): void {
  for (const [memberId, lapsesMs] of group.invited) if (lapsesMs <= step.nowMs) group.invited.delete(memberId)
  const overdue = [...group.members.values()].filter((member) => memberDeadline(group, member) <= step.nowMs)
  for (const member of overdue) removeMember(group, step, member)
  if (group.state !== 'PreparingRebalance') return

  const members = [...group.members.values()]
  const joined = members.filter((member) => member.joining)
  if (members.length === 0) becomeEmpty(group, step)
  else if (step.nowMs >= group.phaseDeadlineMs) {
    // Only static members can still be missing. They keep their place until their session ends.
    if (joined.length > 0) beginGeneration(group, step, joined)
    else startPhase(group, step)
  } else if (group.gatherUntilMs === undefined || step.nowMs >= group.gatherUntilMs) {
    group.gatherUntilMs = undefined
    if (joined.length === members.length && group.invited.size === 0) beginGeneration(group, step, joined)
  }
}

/** When `advance` next has something to do, if no request comes first. */
export function nextDeadline(group: Group): number {
  let deadline = Math.min(...group.invited.values())
  for (const member of group.members.values()) deadline = Math.min(deadline, memberDeadline(group, member))
  if (group.state !== 'PreparingRebalance') return deadline
  return Math.min(deadline, group.phaseDeadlineMs, group.gatherUntilMs ?? deadline)
}

/** The protocol that most members like best, among those that all of them speak. */
export function chooseProtocol(group: Group): string {
  const members = [...group.members.values()]
  const votes = new Map<string, number>()
  for (const { name } of members[0].protocols) {
    if (members.every((member) => metadataFor(member, name))) votes.set(name, 0)
  }
  for (const { protocols } of members) {
    const favourite = protocols.find(({ name }) => votes.has(name))
    if (favourite) votes.set(favourite.name, (votes.get(favourite.name) ?? 0) + 1)
  }
  return [...votes].reduce((best, entry) => (entry[1] > best[1] ? entry : best))[0]
}

/** Tells a member of the current generation. The leader also learns who else is in it. */
export function generationReply(group: Group, memberId: string): JoinReply {
  const { generationId, protocolType, protocolName, leader } = group
  const members = (memberId === leader ? [...group.members.values()] : []).map((member) => ({
    memberId: member.memberId,
    groupInstanceId: member.groupInstanceId,
    metadata: metadataFor(member, protocolName) ?? NO_BYTES,
  }))
  return { errorCode: Code.None, memberId, generationId, protocolType, protocolName, leader, members }
}

function memberDeadline(group: Group, member: Member): number {
  // A member that waits for an answer can't send heartbeats on that connection.
  if (member.joining || member.syncing) return Number.POSITIVE_INFINITY
  const sessionEndMs = member.lastSeenMs + member.sessionTimeoutMs
  const owesJoin = group.state === 'PreparingRebalance' && member.groupInstanceId === null
  return owesJoin || member.owesSync ? Math.min(sessionEndMs, group.phaseDeadlineMs) : sessionEndMs
}

function startPhase(group: Group, step: Step): void {
  const timeouts = [...group.members.values()].map((member) => member.rebalanceTimeoutMs)
  group.phaseDeadlineMs = step.nowMs + Math.max(1, ...timeouts)
}

function becomeEmpty(group: Group, step: Step): void {
  group.state = 'Empty'
  group.generationId++
  group.protocolName = group.leader = ''
  group.gatherUntilMs = undefined
  step.save = true
}

function beginGeneration(group: Group, step: Step, joined: Member[]): void {
  group.state = 'CompletingRebalance'
  group.generationId++
  group.protocolName = chooseProtocol(group)
  group.gatherUntilMs = undefined
  if (!group.members.get(group.leader)?.joining) group.leader = joined[0].memberId
  startPhase(group, step)
  for (const member of joined) {
    answerJoin(step, member.joining, generationReply(group, member.memberId))
    member.joining = undefined
    member.owesSync = true
    member.lastSeenMs = step.nowMs
  }
}
