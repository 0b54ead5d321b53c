// Whether the cleaner keeps up, and leaves tombstones for long enough.
import { isForEver } from '../../../protocol/topic-config.js'
import { knowsCleaner, type PartitionOutlook } from '../../cleaner/outlook.js'
import { EXAMPLES } from '../../limits.js'
import type { PartitionScan } from '../../scan/types.js'
import { about, byteSize, counted, DAY_MS, duration, listed, quoted, when } from '../../words.js'
import type { Finding, Severity } from '../finding.js'
import { alterCommand, commandOf, examplesOf, type Facts } from './facts.js'

/** Kafka's default `transaction.max.timeout.ms`. A transaction that is older is hanging. */
const HANGING_MS = 15 * 60_000
/** Less waste than this is worth nobody's time. */
const NOTABLE_BYTES = 1_000_000
const NOTABLE_RECORDS = 1000

/** Groups for which a longer window comes too late. */
export function endangeredGroups({ scan: { config, atMs }, readers }: Facts): Finding | undefined {
  const groups = readers.flatMap(({ groupId, missedIn, deadlineMs, oldestUnread }) => {
    const name = `The group ${quoted(groupId)}`
    const group = { groupId, missedIn, deadlineMs }
    if (missedIn.length > 0) {
      const where = `${missedIn.length === 1 ? 'partition' : 'partitions'} ${listed(missedIn)}`
      return { group, text: `${name} may have missed deletes: records that it had not read are gone from ${where}.` }
    }
    const promisedMs = atMs - (oldestUnread?.ageMs ?? 0) + config.deleteRetentionMs
    if (deadlineMs === null || deadlineMs >= promisedMs) return []
    const why = 'which is sooner than delete.retention.ms now says'
    return { group, text: `${name} has yet to read a tombstone that can go ${when(deadlineMs, atMs)}, ${why}.` }
  })
  if (groups.length === 0) return undefined
  const more = groups.length > EXAMPLES ? [`So it is with ${counted(groups.length - EXAMPLES, 'more group')}.`] : []
  return {
    id: 'short-tombstone-window',
    severity: 'warning',
    message: [...groups.slice(0, EXAMPLES).map(({ text }) => text), ...more].join(' '),
    evidence: { examples: [], isEstimate: false, groups: groups.map(({ group }) => group) },
    remedy:
      'Let a group read on before its deadline. One that may have missed deletes should rebuild its state from the start.',
  }
}

/** No log shows what the window once was, so this is as far as an all-clear can go. */
export function overtakenGroups({ readers }: Facts): Finding | undefined {
  const groups = readers.flatMap(({ groupId, missedIn, cleanedIn }) =>
    missedIn.length === 0 && cleanedIn.length > 0 ? { groupId, cleanedIn } : [],
  )
  if (groups.length === 0) return undefined
  const names = listed(groups.map(({ groupId }) => quoted(groupId)))
  return {
    id: 'short-tombstone-window',
    severity: 'info',
    message: `The cleaner has removed records that ${names} had not read. They were younger than delete.retention.ms, so that costs no delete, unless the setting was shorter then.`,
    evidence: { examples: [], isEstimate: false, groups },
    remedy: 'If it was shorter while a group was behind, that group should rebuild its state from the start.',
  }
}

export function shortWindow(facts: Facts): Finding | undefined {
  const { scan, readers, maxDowntimeMs } = facts
  const { compact, deleteRetentionMs: windowMs, unknown } = scan.config
  if (!compact || unknown.includes('delete.retention.ms')) return undefined
  const late = readers.flatMap(({ groupId, oldestUnread }) =>
    oldestUnread && oldestUnread.ageMs > windowMs ? [{ groupId, ...oldestUnread }] : [],
  )
  const needs = [
    // Other readers are slower than this scan, and so is a restore on a bad day.
    { ms: 2 * scan.readMs, what: `twice the ${duration(scan.readMs)} that a restore takes` },
    ...late.map(({ groupId, ageMs }) => ({
      ms: ageMs,
      what: `the ${duration(ageMs)} that the group ${quoted(groupId)} is behind`,
    })),
    ...(maxDowntimeMs === undefined
      ? []
      : [{ ms: maxDowntimeMs + scan.readMs, what: `a downtime of ${duration(maxDowntimeMs)} and a restore` }]),
  ].filter(({ ms }) => ms > windowMs)
  if (needs.length === 0) return undefined
  const neededMs = needs.reduce((max, { ms }) => Math.max(max, ms), 0)
  const deleted = scan.keySample.filter(({ isLive }) => !isLive)
  const examples = [
    ...late
      .slice(0, 3)
      .map(({ groupId, partition, offset }) => ({ partition, offset, note: `${quoted(groupId)} reads on from here` })),
    ...examplesOf(facts, deleted, () => 'a tombstone', 3),
  ]
  return {
    id: 'short-tombstone-window',
    severity: 'warning',
    message: `Tombstones stay for ${duration(windowMs)}, which is less than ${listed(
      needs.map(({ what }) => what),
      4,
    )}. A reader that misses one keeps the deleted key, with no error.`,
    evidence: { examples, isEstimate: false, windowMs, neededMs, restoreMs: scan.readMs, groups: late },
    remedy: `Raise delete.retention.ms.${late.length > 0 ? ' A group that is behind by more should rebuild its state from the start.' : ''}`,
    command: alterCommand(facts, { 'delete.retention.ms': Math.ceil((2 * neededMs) / DAY_MS) * DAY_MS }),
  }
}

interface Delay {
  outlook: PartitionOutlook
  partition: PartitionScan
  severity: Severity
  why: string
}

function delayOf(
  facts: Facts,
  outlook: PartitionOutlook,
  partition: PartitionScan,
): Pick<Delay, 'severity' | 'why'> | undefined {
  const { config, atMs } = facts.scan
  const { waitingFor } = outlook
  if (waitingFor === 'uncleanable') return { severity: 'error', why: 'has failed' }
  const transactionAgeMs = facts.transactionAgesMs.get(partition.partition) ?? 0
  if (transactionAgeMs > HANGING_MS) {
    return {
      severity: 'warning',
      why: `is held up by a transaction that has been open for ${duration(transactionAgeMs)}`,
    }
  }
  const isOverdue = outlook.overdue && (partition.replaced > 0 || waitingFor === 'open-transaction')
  if (isOverdue) return { severity: 'warning', why: `is past its maximum lag of ${duration(config.maxLagMs)}` }
  if (partition.replaced === 0 || !knowsCleaner(config)) return undefined
  const waitedMs = atMs - (partition.firstReplacing?.sinceMs ?? atMs)
  const isWasteful = partition.freeableBytes > partition.bytes * Math.min(0.9, Math.max(0.5, config.minDirtyRatio))
  const hasDeadline = !isForEver(config.maxLagMs)
  if (config.minDirtyRatio >= 1 && !hasDeadline)
    return { severity: 'warning', why: 'can never start, at a dirty ratio of 1' }
  if (!isWasteful) return undefined
  // A keyfold broker keeps its own time, so a clean that is due there is about to run.
  const isStuck =
    !hasDeadline && waitedMs > config.minLagMs + DAY_MS && (facts.outlook.isEstimate || waitingFor !== null)
  if (isStuck && facts.scan.freeableBytes >= NOTABLE_BYTES)
    return { severity: 'warning', why: `has been waiting for ${duration(waitedMs)}` }
  return waitingFor !== null && facts.scan.replaced >= NOTABLE_RECORDS
    ? { severity: 'info', why: 'has not started' }
    : undefined
}

function remedyFor(facts: Facts, { waitingFor }: PartitionOutlook): Pick<Finding, 'remedy' | 'command'> {
  const { config, topic } = facts.scan
  const isKafka = facts.outlook.isEstimate
  const deadline = alterCommand(facts, { 'max.compaction.lag.ms': Math.min(config.maxLagMs, config.minLagMs + DAY_MS) })
  const hasDeadline = config.maxLagMs <= config.minLagMs + DAY_MS
  switch (waitingFor) {
    case 'open-transaction':
      return {
        remedy: `End the transaction, or stop its producer.${isKafka ? ' kafka-transactions find-hanging and abort deal with one that hangs.' : ''}`,
      }
    case 'min-lag':
      return {
        remedy:
          'Lower min.compaction.lag.ms if no reader needs every version for that long, and look for timestamps in the future.',
      }
    case 'uncleanable':
      return {
        remedy: "Mend what the broker's log names, then try again:",
        command: commandOf(facts, 'compact', [topic]),
      }
    case null:
      return isKafka
        ? {
            remedy:
              "Check the brokers' cleaner threads: the metrics DeadThreadCount, uncleanable-partitions-count and time-since-last-run-ms.",
          }
        : { remedy: 'Clean it now:', command: commandOf(facts, 'compact', [topic]) }
    default: {
      const idle = isKafka
        ? ' Apache Kafka closes a segment only on a write, so an idle partition needs one now and then.'
        : ''
      return hasDeadline
        ? { remedy: `The settings are right.${idle}` }
        : { remedy: `Give the cleaner a deadline.${idle}`, command: deadline }
    }
  }
}

const RANK: Record<Severity, number> = { error: 0, warning: 1, info: 2 }
export const bySeverity = (a: { severity: Severity }, b: { severity: Severity }): number =>
  RANK[a.severity] - RANK[b.severity]

export function cleanerBehind(facts: Facts): Finding | undefined {
  const { scan, outlook: whole } = facts
  if (!scan.config.compact) return undefined
  const delays = scan.partitions
    .flatMap((partition): Delay[] => {
      const outlook = whole.partitions[partition.partition]
      const delay = outlook && delayOf(facts, outlook, partition)
      return delay ? [{ outlook, partition, ...delay }] : []
    })
    .sort((a, b) => bySeverity(a, b) || b.partition.freeableBytes - a.partition.freeableBytes)
  if (delays.length === 0) return undefined
  const [worst] = delays
  const alike = delays.filter(({ severity }) => severity === worst.severity)
  const isHeld = (facts.transactionAgesMs.get(worst.partition.partition) ?? 0) > HANGING_MS
  const blocker = isHeld ? { ...worst.outlook, waitingFor: 'open-transaction' as const } : worst.outlook
  const numbers = alike.map(({ partition }) => partition.partition).sort((a, b) => a - b)
  const waste = `${about(scan.isEstimate, counted(scan.replaced, 'replaced record'))}, about ${byteSize(scan.freeableBytes)}`
  const replacing = alike.flatMap(({ partition: { partition, firstReplacing } }) =>
    firstReplacing ? [{ ...firstReplacing, partition }] : [],
  )
  const open = alike.filter(({ outlook }) => outlook.stableOffset < outlook.endOffset).slice(0, 3)
  return {
    id: 'cleaner-behind',
    severity: worst.severity,
    message:
      `Cleaning ${worst.why} in ${numbers.length === 1 ? 'partition' : 'partitions'} ${listed(numbers)}. The topic holds ${waste}.` +
      (isHeld ? '' : ` In partition ${blocker.partition}: ${blocker.sentence}`),
    evidence: {
      examples: [
        ...open.map(({ outlook }) => ({
          partition: outlook.partition,
          offset: outlook.stableOffset,
          note: 'an open transaction',
        })),
        ...examplesOf(facts, replacing, () => 'replaces a record that is still there'),
      ],
      isEstimate: whole.isEstimate || scan.isEstimate,
      waitingFor: blocker.waitingFor,
      partitions: alike.map(({ outlook: { partition, waitingFor, waitingUntilMs } }) => ({
        partition,
        waitingFor,
        waitingUntilMs,
      })),
    },
    ...remedyFor(facts, blocker),
  }
}
