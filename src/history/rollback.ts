import { isKeyfoldError } from '../base/errors.js'
import { checkOptions, invalidOption, type Rules, rule } from '../base/options.js'
import type { Cluster } from '../client/cluster.js'
import { checkTopicName } from '../client/faults.js'
import { firstKeys } from '../client/read/first-keys.js'
import { rawCodecs } from '../files/formats/raw-codecs.js'
import { KeyIndex } from '../keys/key-index.js'
import { resolvePartitioner } from '../keys/partitioners.js'
import type { RecordGroup } from '../protocol/records.js'
import type { TableOptions } from '../table/open.js'
import { sieved, valuesOnlyOf } from '../table/stores/partial.js'
import type { Table } from '../table/table.js'
import { ROLLBACK_WRITE_BYTES, ROLLBACK_WRITES } from './limits.js'
import { checkSharesPast } from './lineage.js'
import { connectionRule, identityCodecOf, READ_RULES } from './options.js'
import { noteTouched, planRollback, type Span } from './rollback-plan.js'
import { judgeUnion, KeyCollector, LISTING_RULES, type StateSource, statesInShares } from './shares.js'
import { isoTime, timeOf, timeRule } from './time.js'
import type { RollbackOptions, RollbackReport, RollbackStep } from './types.js'

interface TableOpener {
  cluster: Cluster
  table(
    topic: string,
    options: TableOptions<Buffer, Buffer, true> & { readOnly?: false },
  ): Promise<Table<Buffer, Buffer>>
}

const RULES: Rules<RollbackOptions> = {
  since: timeRule,
  until: timeRule,
  history: connectionRule,
  apply: rule.flag,
  partitioner: (_name, partitioner) => void resolvePartitioner(partitioner as RollbackOptions['partitioner']),
  allowExpiry: rule.flag,
  ...READ_RULES,
  ...LISTING_RULES,
}

export async function rollback(kf: TableOpener, topic: string, options: RollbackOptions): Promise<RollbackReport> {
  const { cluster } = kf
  checkTopicName(topic)
  checkOptions('rollback()', options, RULES)
  const { apply = false, history, partitioner, allowExpiry, signal } = options
  const nowMs = cluster.clock.now()
  const span = spanOf(nowMs, options)
  const key = identityCodecOf(topic, options, options.key ? [] : await firstKeys(cluster, topic, signal))
  let touched = new KeyIndex()
  const visitor = (isBackup: boolean) => (group: RecordGroup) => noteTouched(touched, span, key, group, isBackup)
  const before = { topic, key, asOfMs: span.sinceMs - 1, keepsHeaders: true }
  const sources: StateSource[] = [
    { cluster, topic, key, asOfMs: Number.POSITIVE_INFINITY, visit: visitor(false) },
    { cluster, ...before },
  ]
  if (history) {
    await checkSharesPast(topic, { cluster, history: history.cluster, asOfMs: before.asOfMs }, signal)
    sources.push({ cluster: history.cluster, ...before, mayEndEarlier: true, visit: visitor(true) })
  }
  const listing = new KeyCollector(options)
  const counts = { restore: 0, delete: 0, unknown: 0, leave: 0, same: 0 }
  let mayLackKeys = false
  let irreversible = 0
  let firstWriteMs: number | undefined
  for await (const { states, share } of statesInShares(sources, options)) {
    const plan = planRollback(states, touched, span, nowMs)
    const judge = (index: KeyIndex): RollbackStep | undefined => {
      const step = share.covers(index.view, index.keyStart, index.keyLength) ? plan.stepFor(index.key()) : undefined
      return step === 'same' ? void counts.same++ : step
    }
    const store = sieved(valuesOnlyOf((view, start, length) => touched.find(view, start, length)))
    let table: Table<Buffer, Buffer> | undefined
    try {
      const judged = judgeUnion(plan.candidates, judge)
      for await (const steps of apply ? inBatches(judged) : judged) {
        const writes = steps.filter(({ action }) => action === 'restore' || action === 'delete')
        if (apply && writes.length > 0) {
          table ??= await kf.table(topic, { ...rawCodecs({ codec: key }), store, partitioner, allowExpiry, signal })
          firstWriteMs ??= cluster.clock.now()
          await writeAll(table, writes, signal)
        }
        for (const { action } of steps) counts[action]++
        await listing.add(steps)
      }
    } finally {
      await table?.close()
    }
    mayLackKeys ||= plan.mayLackKeys
    irreversible += plan.irreversible
    touched = new KeyIndex()
  }
  // A write is stamped after the key's last record, which may be of the same millisecond.
  const undo = firstWriteMs === undefined ? undefined : { since: firstWriteMs, until: cluster.clock.now() + 1 }
  const isComplete = counts.unknown === 0 && !mayLackKeys
  return { topic, applied: apply, counts, keys: listing.keys, mayLackKeys, isComplete, undo, irreversible }
}

function spanOf(nowMs: number, { since, until }: RollbackOptions): Span {
  const sinceMs = timeOf('since', since, nowMs)
  const untilMs = until === undefined ? Number.POSITIVE_INFINITY : timeOf('until', until, nowMs)
  if (sinceMs <= untilMs) return { sinceMs, untilMs }
  throw invalidOption(
    `The span ends at ${isoTime(untilMs)}, before its start at ${isoTime(sinceMs)}.`,
    'Swap the two times.',
  )
}

/** As many steps as may be in flight together. */
async function* inBatches(judged: AsyncIterable<RollbackStep[]>): AsyncGenerator<RollbackStep[]> {
  const batch: RollbackStep[] = []
  let bytes = 0
  for await (const steps of judged) {
    for (const step of steps) {
      bytes += step.key.length + (step.old?.value.length ?? 0) + (step.current?.value.length ?? 0)
      if (batch.push(step) < ROLLBACK_WRITES && bytes < ROLLBACK_WRITE_BYTES) continue
      bytes = 0
      yield batch.splice(0)
    }
  }
  yield batch
}

/** Carries out steps, each only if its key is still as the plan saw it. */
async function writeAll(table: Table<Buffer, Buffer>, steps: RollbackStep[], signal?: AbortSignal): Promise<void> {
  const write = async (step: RollbackStep): Promise<void> => {
    const { key, current, old } = step
    const condition = current ? { ifEntry: current } : { ifAbsent: true }
    try {
      await table.writeDurably(key, old?.value ?? null, { ...condition, signal }, old?.headers)
    } catch (error) {
      // Without `exists`, the key is as it was, and other writers only kept the transaction from its turn.
      if (isKeyfoldError(error, 'CONFLICT') && error.details?.exists !== undefined) step.action = 'leave'
      else throw error
    }
  }
  for (const outcome of await Promise.allSettled(steps.map(write)))
    if (outcome.status === 'rejected') throw outcome.reason
}
