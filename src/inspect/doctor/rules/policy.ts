// Whether the cleanup policy suits the data.
import { hasEveryKey } from '../../keys/load.js'
import type { TopicScan } from '../../scan/types.js'
import { about, byteSize, counted, DAY_MS, duration, listed, percent, quoted, when } from '../../words.js'
import type { Finding } from '../finding.js'
import { alterCommand, commandOf, examplesOf, type Facts } from './facts.js'
import { eventSigns, holdsEnvelopes, isEnvelope, MIN_OBJECTS, stateSign } from './nature.js'

function retentionOf({ config }: TopicScan): string | undefined {
  const limits = [
    ...(config.retentionMs >= 0 && !config.unknown.includes('retention.ms')
      ? [`after ${duration(config.retentionMs)}`]
      : []),
    ...(config.retentionBytes >= 0 ? [`past ${byteSize(config.retentionBytes)} a partition`] : []),
  ]
  return config.delete && limits.length > 0 ? limits.join(' or ') : undefined
}

export function notCompacted(facts: Facts): Finding | undefined {
  const { scan, values } = facts
  if (scan.config.compact || scan.config.unknown.includes('cleanup.policy')) return undefined
  const sign = stateSign(facts)
  const repeats = scan.replaced >= Math.max(MIN_OBJECTS, scan.records / 2)
  if (!sign && (!repeats || eventSigns(facts) || holdsEnvelopes(facts))) return undefined
  const retention = retentionOf(scan)
  const replaced = `${percent(scan.replaced / scan.records)} of its records have a later one under the same key`
  const fate = retention ? `the topic deletes records ${retention}, each key's latest too` : 'the topic never shrinks'
  const rewritten = values.histories
    .filter((history) => history.length > 1)
    .map((history) => history[history.length - 1])
  const shown = rewritten.length > 0 ? rewritten : values.histories.map((history) => history[0])
  const evidence = {
    examples: examplesOf(facts, shown, ({ isTombstone }) => (isTombstone ? 'a tombstone' : "the key's latest")),
    isEstimate: scan.isEstimate,
    liveKeys: scan.liveKeys,
    replaced: scan.replaced,
  }
  if (!sign) {
    const message = `The topic is not compacted, and ${replaced}. That suits events. If it is state, ${fate}.`
    const remedy = 'Set cleanup.policy=compact only if no reader needs the earlier records of a key.'
    return { id: 'not-compacted', severity: 'info', message, evidence, remedy }
  }
  return {
    id: 'not-compacted',
    severity: 'warning',
    message: `The data is state: ${sign}. But ${fate}.`,
    evidence,
    remedy: "Compact it, unless a reader needs each key's earlier records, which will then go.",
    command: alterCommand(facts, { 'cleanup.policy': 'compact' }),
  }
}

export function historyCompacted(facts: Facts): Finding | undefined {
  const { scan, values } = facts
  const signs = scan.config.compact && scan.replaced + scan.removed > 0 ? eventSigns(facts) : undefined
  if (!signs || holdsEnvelopes(facts)) return undefined
  const { field, names } = signs
  const doomed = values.histories.flatMap((history) => history.slice(0, -1)).filter(({ fields }) => fields.has(field))
  const lost = scan.removed > 0 ? `has removed ${counted(scan.removed, 'record')}, and ` : ''
  return {
    id: 'history-compacted',
    severity: scan.removed > 0 ? 'error' : 'warning',
    message:
      `The values are events: ${quoted(field)} is ${listed(names.map(quoted), 3)}. ` +
      `Compaction ${lost}will remove ${about(scan.isEstimate, counted(scan.replaced, 'record'))}, keeping one for each key.`,
    evidence: {
      examples: examplesOf(facts, doomed.length > 0 ? doomed : values.objects, ({ fields }) =>
        quoted(fields.get(field) ?? ''),
      ),
      isEstimate: scan.isEstimate,
      field,
      removed: scan.removed,
      replaced: scan.replaced,
    },
    remedy: 'Stop compacting it, and derive the latest state into a second topic. This keeps every event from now on:',
    command: `${alterCommand(facts, { 'cleanup.policy': 'delete', 'retention.ms': -1, 'retention.bytes': -1 })} --force`,
  }
}

export function retentionDropsState(facts: Facts): Finding | undefined {
  const { scan, evidence } = facts
  const { config, atMs, keySample, topic } = scan
  const retention = retentionOf(scan)
  if (!config.compact || !retention || scan.liveKeys === 0) return undefined
  const live = keySample.filter(({ isLive }) => isLive).sort((a, b) => a.timestamp - b.timestamp)
  const isEstimate = !hasEveryKey(scan)
  const expiresMs = (timestamp: number): number =>
    config.retentionMs < 0 ? Number.POSITIVE_INFINITY : timestamp + config.retentionMs
  const dueBy = (ms: number): number =>
    Math.round(
      (live.filter(({ timestamp }) => expiresMs(timestamp) <= ms).length / Math.max(1, live.length)) * scan.liveKeys,
    )
  const firstMs = expiresMs(evidence.oldestLive?.timestamp ?? atMs)
  const fullest = scan.partitions.reduce((a, b) => (b.bytes > a.bytes ? b : a))
  const fullShare = config.retentionBytes < 0 ? 0 : fullest.bytes / Math.max(1, config.retentionBytes)
  const keysOf = (count: number): string => about(isEstimate, counted(count, 'key'))
  const byTime = `The first can go ${when(firstMs, atMs)}: ${keysOf(dueBy(atMs + DAY_MS))} within a day, and ${keysOf(dueBy(atMs + 7 * DAY_MS))} within a week.`
  const bySize = `Partition ${fullest.partition} is at ${percent(fullShare)} of its limit.`
  const parts = [config.retentionMs >= 0 && byTime, config.retentionBytes >= 0 && bySize].filter(Boolean)
  // Kafka Streams sets this policy on the changelogs of windowed stores, whose keys are meant to expire.
  const isMeant = topic.endsWith('-changelog')
  const isFarOff = config.retentionMs < 0 && fullShare < 0.5
  return {
    id: 'retention-drops-state',
    severity: isMeant || isFarOff ? 'info' : 'warning',
    message: `With compact,delete, records go ${retention}, so each of the ${keysOf(scan.liveKeys)} is lost unless it is written again. ${parts.join(' ')}`,
    evidence: {
      examples: examplesOf(facts, live, ({ timestamp }) => `written ${duration(atMs - timestamp)} ago`),
      isEstimate,
      liveKeys: scan.liveKeys,
      firstExpiryMs: Number.isFinite(firstMs) ? firstMs : null,
      expiredKeys: dueBy(atMs),
      keysWithinDay: dueBy(atMs + DAY_MS),
      keysWithinWeek: dueBy(atMs + 7 * DAY_MS),
    },
    remedy: isMeant
      ? 'Nothing, if this is the changelog of a windowed store. Otherwise set cleanup.policy=compact.'
      : 'Unless keys are meant to expire, keep them:',
    command: isMeant ? undefined : alterCommand(facts, { 'cleanup.policy': 'compact' }),
  }
}

export function rawCdc(facts: Facts): Finding | undefined {
  const { scan, values } = facts
  if (!scan.config.compact || !holdsEnvelopes(facts)) return undefined
  const envelopes = values.objects.filter(isEnvelope)
  const deletes = values.live.filter((version) => isEnvelope(version) && version.fields.get('op') === 'd')
  const undead = deletes.length > 0 ? ' Some deleted rows are live keys whose value is the delete event.' : ''
  return {
    id: 'raw-cdc',
    severity: 'warning',
    message: `The values are Debezium envelopes, in a compacted topic. A table of it holds change events and not rows, and compaction removes the history.${undead}`,
    evidence: {
      examples: examplesOf(facts, [...new Set([...deletes, ...envelopes])], ({ fields }) => `op ${fields.get('op')}`),
      isEstimate: values.scale > 1,
      envelopeShare: envelopes.length / values.objects.length,
    },
    remedy: 'Keep the envelopes in a topic with cleanup.policy=delete, and derive the rows from it:',
    command: commandOf(facts, 'project', [scan.topic, `${scan.topic}-state`], ['--from', 'debezium']),
  }
}
