import { checkOptions, type Rules, rule } from '../base/options.js'
import type { Cluster } from '../client/cluster.js'
import { checkTopicName } from '../client/faults.js'
import { sameBytes } from '../keys/bytes.js'
import type { KeyIndex } from '../keys/key-index.js'
import { detach } from '../table/copies.js'
import { connectionRule, keyCodecOf, READ_RULES } from './options.js'
import { judgeUnion, KeyCollector, LISTING_RULES, type StateSource, statesInShares } from './shares.js'
import { timeOf, timeRule } from './time.js'
import type { DiffOptions, DiffReport, DiffSide, KeyDifference, StoredValue } from './types.js'

const SIDE_RULES: Rules<DiffSide> = {
  topic: rule.any,
  asOf: timeRule,
  on: connectionRule,
}

/** Compares values by their bytes. Partitions, timestamps and headers are no part of a state. */
export async function diff(
  cluster: Cluster,
  first: string | DiffSide,
  second: string | DiffSide,
  options: DiffOptions = {},
): Promise<DiffReport> {
  checkOptions('diff()', options, { ...READ_RULES, ...LISTING_RULES })
  const sources = [first, second].map((side) => sourceOf(cluster, side, options))
  const counts = { added: 0, removed: 0, changed: 0, unknown: 0, same: 0 }
  const listing = new KeyCollector(options)
  let mayLackKeys = false
  for await (const { states } of statesInShares(sources, options)) {
    const [a, b] = states
    const [knowsA, knowsB] = states.map((state) => state.knowing())
    const judge = (index: KeyIndex): KeyDifference | undefined => {
      const plain = index === a.store.index ? comparePlain(index, b.store.index) : undefined
      if (plain === 'same' || (plain && !listing.isOpen)) return void counts[plain]++
      const identity = index.key()
      const before = a.store.get(identity) as StoredValue | undefined
      const after = b.store.get(identity) as StoredValue | undefined
      const change = knowsA(identity) && knowsB(identity) ? changeOf(before, after) : 'unknown'
      if (change) counts[change]++
      if (!change || change === 'same' || !listing.isOpen) return undefined
      const spelling =
        (after ?? before)?.key ?? states.find(({ unknown }) => unknown.findKey(identity))?.unknown.value()
      return {
        key: Buffer.from(spelling ?? identity),
        change,
        before: before && (detach(before) as StoredValue),
        after: after && (detach(after) as StoredValue),
      }
    }
    const indexes = [a.store.index, b.store.index, a.unknown, b.unknown]
    for await (const items of judgeUnion(indexes, judge)) await listing.add(items)
    mayLackKeys ||= a.mayLackKeys || b.mayLackKeys
  }
  const isSame = counts.added + counts.removed + counts.changed + counts.unknown === 0 && !mayLackKeys
  return { counts, keys: listing.keys, mayLackKeys, isSame }
}

function sourceOf(cluster: Cluster, side: string | DiffSide, options: DiffOptions): StateSource {
  if (typeof side !== 'string') checkOptions('a side of diff()', side, SIDE_RULES)
  const { topic, asOf, on }: DiffSide = typeof side === 'string' ? { topic: side } : side
  checkTopicName(topic)
  const asOfMs = asOf === undefined ? Number.POSITIVE_INFINITY : timeOf('asOf', asOf, cluster.clock.now())
  return { cluster: on?.cluster ?? cluster, topic, asOfMs, key: keyCodecOf(topic, options) }
}

/** The usual case, decided without an object: each has a value of the key, in one place. */
function comparePlain(a: KeyIndex, b: KeyIndex): 'same' | 'changed' | undefined {
  if (a.flags !== 0 || !b.findSame(a) || b.flags !== 0) return undefined
  const isSame = a.valueLength === b.valueLength && sameBytes(a.view, a.valueStart, b.view, b.valueStart, a.valueLength)
  return isSame ? 'same' : 'changed'
}

function changeOf(before?: StoredValue, after?: StoredValue): KeyDifference['change'] | 'same' | undefined {
  if (before && after) return before.value.equals(after.value) ? 'same' : 'changed'
  return before ? 'removed' : after && 'added'
}
