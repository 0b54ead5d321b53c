// Whether each key has one spelling and one partition, and each partition its share.
import { schemaIdOf } from '../../../codecs/registry/frame.js'
import { explains, type Layout } from '../../../keys/placement.js'
import type { Copy } from '../../../table/copies.js'
import { showKey } from '../../keys/key-label.js'
import { describeLayout, placementOf } from '../../keys/layouts.js'
import { COMPACTED_SKEW, judgeSkew, loadOf, sumOf } from '../../keys/load.js'
import { EXAMPLES } from '../../limits.js'
import type { ForkedKeys } from '../../scan/types.js'
import { about, counted, listed, percent } from '../../words.js'
import type { Finding, FindingExample, Severity } from '../finding.js'
import { commandOf, examplesOf, type Facts, repartitionCommand } from './facts.js'
import { stateSign } from './nature.js'

/** The worst first, each once. */
function worstOf({ hidden, stale, examples }: ForkedKeys): Copy[][] {
  const all = [...hidden.examples, ...stale.examples, ...examples]
  return all.filter(([{ key }], i) => all.findIndex(([other]) => other.key.equals(key)) === i).slice(0, EXAMPLES)
}

function forkExamples(facts: Facts, forks: ForkedKeys, noteOf: (copy: Copy) => string): FindingExample[] {
  const note = (copy: Copy): string => `${copy.value ? 'a value' : 'a tombstone'}, ${noteOf(copy)}`
  return worstOf(forks).flatMap((copies) => examplesOf(facts, copies, note))
}

function severityOf(facts: Facts, { hidden, stale }: ForkedKeys): Severity {
  if (!facts.scan.config.compact && !stateSign(facts)) return 'info'
  return hidden.count > 0 ? 'error' : stale.count > 0 ? 'warning' : 'info'
}

function hiddenSentence({ hidden }: ForkedKeys, isEstimate: boolean, where: string): string {
  if (hidden.count === 0) return ''
  return ` The value of ${about(isEstimate, counted(hidden.count, 'deleted key'))} is hidden only by a tombstone ${where}, and comes back when that is cleaned.`
}

/** What to do first about values that would come back. */
function fixSentence(facts: Facts, { hidden }: ForkedKeys, options: string[] = []): string {
  return hidden.count > 0
    ? `First make the deletes last, with "${commandOf(facts, 'doctor', [facts.scan.topic], ['--fix', ...options])}". `
    : ''
}

type SplitCause = 'expansion' | 'partitioner' | 'ignore-keys' | 'unknown-partitioner'

function splitCauses(layouts: readonly Layout[], unexplainedShare: number, sample: readonly Copy[][]): SplitCause[] {
  const distinct = (name: keyof Layout): number => new Set(layouts.map((layout) => layout[name])).size
  const causes: SplitCause[] = []
  if (distinct('partitionCount') > 1) causes.push('expansion')
  if (distinct('partitioner') > 1) causes.push('partitioner')
  if (causes.length > 0 && unexplainedShare < 0.01) return causes
  // A second partitioner gives a key one more place. Ignoring keys gives it any number.
  const isScattered = layouts.length === 0 || sample.some(({ length }) => length > layouts.length + 1)
  return [...causes, isScattered ? 'ignore-keys' : 'unknown-partitioner']
}

const CAUSES: Record<SplitCause, [string, string]> = {
  expansion: ['Partitions were added.', ''],
  partitioner: ['Clients with different partitioners wrote them.', 'Give all producers the same partitioner. '],
  'ignore-keys': [
    'They are scattered without regard to the key, as partitioner.ignore.keys or a round-robin partitioner does.',
    'Set partitioner.ignore.keys=false, and have producers place records by key. ',
  ],
  'unknown-partitioner': [
    'Some were placed by an unknown partitioner, or sent to a chosen partition.',
    'Give all producers the same partitioner. ',
  ],
}

export function splitKeys(facts: Facts): Finding | undefined {
  const { scan, evidence } = facts
  const forks = evidence.splitKeys
  if (forks.count === 0) return undefined
  const { layouts, unexplainedShare } = placementOf(forks.sample.flat(), scan.partitions.length)
  const causes = splitCauses(layouts, unexplainedShare, forks.sample)
  const explanation = (copy: Copy): string => {
    const layout = layouts.find((one) => explains(one, copy))
    return layout ? `placed by ${describeLayout(layout)}` : 'placed by no known partitioner'
  }
  const [shown] = worstOf(forks)
  const example = `${showKey(facts.label(shown[0].key))} in ${listed(shown.map(({ partition }) => partition))}`
  const fit = layouts.length > 0 ? ` The places fit ${listed(layouts.map(describeLayout), 6)}.` : ''
  const harm = scan.config.compact ? 'Compaction never joins them' : 'Their order is lost'
  return {
    id: 'split-keys',
    severity: severityOf(facts, forks),
    message:
      `There are records in several partitions for ${about(scan.isEstimate, counted(forks.count, 'key'))}, such as ${example}. ` +
      `${causes.map((cause) => CAUSES[cause][0]).join(' ')}${fit} ${harm}, and a reader can take an old value for the latest.` +
      hiddenSentence(forks, scan.isEstimate, 'in another partition'),
    evidence: {
      examples: forkExamples(facts, forks, explanation),
      isEstimate: scan.isEstimate,
      count: forks.count,
      hiddenValues: forks.hidden.count,
      causes,
      layouts,
    },
    remedy: `${fixSentence(facts, forks)}${[...new Set(causes.map((cause) => CAUSES[cause][1]))].join('')}Copy the topic into one layout, which joins each key:`,
    command: repartitionCommand(facts, causes.includes('partitioner') ? 'java' : layouts[0]?.partitioner),
  }
}

export function keyVariants(facts: Facts): Finding[] {
  const { scan, evidence } = facts
  const idOf = ({ key }: Copy): number => schemaIdOf(key, 0, key.length)
  const kinds = [
    {
      kind: 'schema-id',
      forks: evidence.schemaIdVariants,
      how: (copies: Copy[]) =>
        `one key body is there under schema ids ${listed([...new Set(copies.map(idOf))].sort((a, b) => a - b))}`,
      note: (copy: Copy) => `schema id ${idOf(copy)}`,
      remedy: 'Pin the key schema (auto.register.schemas=false with use.schema.id), or use plain keys.',
    },
    {
      kind: 'json',
      forks: evidence.jsonVariants,
      how: (copies: Copy[]) =>
        `${listed([...new Set(copies.map(({ key }) => showKey(facts.label(key))))], 3)} are the same JSON`,
      note: () => 'one spelling',
      remedy: 'Have all producers write keys with sorted fields and no spaces, or use plain keys.',
    },
  ]
  return kinds
    .filter(({ forks }) => forks.stale.count + forks.hidden.count > 0)
    .map(({ kind, forks, how, note, remedy }) => {
      const count = Math.round(forks.stale.count + forks.hidden.count)
      const isEstimate = scan.isEstimate || forks.isScaled === true
      return {
        id: 'key-variants',
        severity: severityOf(facts, forks),
        message:
          `There are several spellings of ${about(isEstimate, counted(count, 'key'))}: ${how(worstOf(forks)[0])}. ` +
          `Kafka compares bytes, so compaction will never merge them.${hiddenSentence(forks, isEstimate, 'under another spelling')}`,
        evidence: {
          examples: forkExamples(facts, forks, note),
          isEstimate,
          kind,
          count,
          hiddenValues: forks.hidden.count,
        },
        remedy: `${fixSentence(facts, forks, kind === 'json' ? [] : ['--key-format', facts.namedKeyFormat === 'registry' ? facts.keyFormat : 'avro'])}${remedy} Then write a tombstone for each old spelling, and after that the current value again.`,
      }
    })
}

/** Below this no partition is a bottleneck. Records without a key come in runs, so they need far more. */
const MIN_HOT_WRITES = 500
const MIN_HOT_UNKEYED_WRITES = 100_000
const HOT_FACTOR = 3

export function hotPartition(facts: Facts): Finding | undefined {
  const { scan } = facts
  const { partitions } = scan
  const hot = partitions.reduce((a, b) => (b.writes > a.writes ? b : a))
  const others = (scan.writes - hot.writes) / (partitions.length - 1)
  const floor = hot.nullKeys > hot.records / 2 ? MIN_HOT_UNKEYED_WRITES : MIN_HOT_WRITES
  if (partitions.length < 2 || hot.writes < floor || hot.writes < HOT_FACTOR * others) return undefined
  const load = loadOf(partitions.map(({ records }) => records))
  const isVisible = hot.records >= (2 * (sumOf(load.records) - hot.records)) / (partitions.length - 1)
  const { cause, sentence } = isVisible
    ? judgeSkew(scan, load, scan.nullKeys, facts.label)
    : {
        cause: 'compacted',
        sentence: `${COMPACTED_SKEW} The latest keys are shown.`,
      }
  const hottest = scan.hotKeys.filter(({ partition }) => partition === hot.partition)
  const latest = scan.keySample
    .filter(({ partition }) => partition === hot.partition)
    .sort((a, b) => b.offset - a.offset)
  const offsetOf = (key: Buffer): number | undefined => latest.find((one) => one.key.equals(key))?.offset
  const examples = (isVisible && hottest.length > 0 ? hottest : latest).slice(0, EXAMPLES).map(({ key, records }) => ({
    ...facts.label(key),
    partition: hot.partition,
    offset: offsetOf(key),
    note: counted(records, 'record'),
  }))
  const share = hot.writes / scan.writes
  return {
    id: 'hot-partition',
    severity: cause === 'few-keys' ? 'info' : 'warning',
    message: `Partition ${hot.partition} took ${percent(share)} of the writes, where its share is ${percent(1 / partitions.length)}. ${sentence}`,
    evidence: { examples, isEstimate: scan.isEstimate, partition: hot.partition, share, cause },
    ...(cause === 'placement'
      ? {
          remedy: 'Have producers place records by a hash of the key, and spread what is there:',
          command: repartitionCommand(facts),
        }
      : {
          remedy:
            'Write the hot keys less often, or choose a finer key. Add --candidate FIELD to this to compare some:',
          command: commandOf(facts, 'keys', [scan.topic]),
        }),
  }
}
