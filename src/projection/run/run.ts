// The work on some source partitions, from the restore of their state to the first fault or change of owner. Changes
// gather in the state, and a transaction is open only while they are sent; the next ones gather meanwhile.
import type { Cluster } from '../../client/cluster.js'
import type { Merge } from '../../client/follow/merge.js'
import { Relay, type RelayWork } from '../../client/follow/relay.js'
import type { Offsets } from '../../client/offsets.js'
import type { Fetched } from '../../client/read/fetched.js'
import type { Position } from '../../client/read/position.js'
import { eventsCompacted, startsLate } from '../errors.js'
import { checkCompacted, openLedger, type ProjectionJob } from '../job.js'
import {
  CATCH_UP_COMMIT_MS,
  COMMIT_BYTES,
  FOLLOW_COMMIT_MS,
  FORGET_EVERY_MS,
  TRANSACTION_TIMEOUT_MS,
} from '../limits.js'
import type { Repairable, Stores } from '../logic/logic.js'
import { SourceKeys } from '../repair/survivors.js'
import { isShareable, offsetsOf, readBookmarks } from '../resume/bookmark.js'
import { wasLostBeforeCopy } from '../resume/lost-history.js'
import { restore } from '../resume/restore.js'
import { type Resumption, resume } from '../resume/resume.js'
import { Turns, wasAppliedOutOfTurn } from './out-of-turn.js'
import { Output, type OwnedPartitions } from './output.js'
import { Processor, Uncommitted } from './processor.js'
import { openSource, scanSource } from './source.js'
import { State } from './state.js'

export interface Committed {
  records: number
  writes: number
  deadLetters: number
  /** Undefined if it held no record. */
  delayMs: number | undefined
}

/** What others may see of a run. */
export interface Run {
  source: Merge
  state: State
  /** By partition. */
  committed: ReadonlyMap<number, Position>
}

interface RunPlan extends OwnedPartitions {
  isShared: boolean
  /** Without `follow`: the offsets to reach. */
  targets: Offsets | undefined
  onStart(run: Run): void
  onCommit(committed: Committed): void
}

/** `relayout`: the partitions can't be shared out any more. `out-of-turn`: only a replay can go on. */
type RunEnd = 'finished' | 'interrupted' | 'relayout' | 'out-of-turn'

const PACE = { nearEndMs: FOLLOW_COMMIT_MS, catchingUpMs: CATCH_UP_COMMIT_MS }

/** When `signal` aborts, or a record fails, it commits what it has done, unless that still awaits a look back. */
export async function runPartitions(
  cluster: Cluster,
  job: ProjectionJob,
  plan: RunPlan,
  signal: AbortSignal,
): Promise<RunEnd> {
  const { topology, partitions, isShared } = plan
  const { source, target } = topology
  const maxBytes = await checkCompacted(cluster, target.name, signal)
  // In this order: once the former owners are fenced and the offsets stable, the destination can't change.
  const output = await Output.open(cluster, job, plan, TRANSACTION_TIMEOUT_MS, signal)
  try {
    const committed = () => readBookmarks(cluster, job, topology, { partitions, requireStable: true, signal })
    const bookmarks = await committed()
    if (isShared && !isShareable(job, topology, bookmarks)) return 'relayout'
    const share = partitions.length < source.partitions.length ? partitions : undefined
    const reading = { partitions: share, value: job.logic.stateCodec, startFrom: job.startFrom, signal }
    const state = new State(maxBytes, (await restore(cluster, target, reading)).intoIndex())
    // A sole owner may have taken over during the restore, and written keys that these bookmarks don't account for.
    if (share && !isShareable(job, topology, await committed())) return 'relayout'
    const ledgerTopic = await openLedger(cluster, job, { target, isShared }, maxBytes)
    const ledger = new State(maxBytes, ledgerTopic && (await restore(cluster, ledgerTopic, { signal })).intoIndex())
    const ledgerId = ledgerTopic?.id
    const resumption = await resume(
      cluster,
      job,
      { topology, partitions, bookmarks, keys: state.size, ledgerId },
      signal,
    )
    const wasShared = [...bookmarks.values()].some(({ layout = 'single' }) => layout !== 'single')
    if (wasShared && !isShared && !resumption.isFresh && !job.logic.stateKeyOf) {
      if (await wasAppliedOutOfTurn(cluster, job, topology, offsetsOf(bookmarks), signal)) return 'out-of-turn'
    }
    // While partitions were shared out nothing wrote the ledger, so what it holds is from an earlier destination.
    if (resumption.isFresh || wasShared) await ledger.scan((key) => ledger.set(key, null))
    const stores = { state, ledger, isShared, targetPartitions: target.partitions.length }
    return await relayRecords(cluster, job, plan, { ...resumption, output, stores, ledgerId }, signal)
  } finally {
    await output.close()
  }
}

async function relayRecords(
  cluster: Cluster,
  job: ProjectionJob,
  plan: RunPlan,
  restored: Resumption & { output: Output; stores: Stores; ledgerId: string | undefined },
  interrupt: AbortSignal,
): Promise<RunEnd> {
  const { logic, follow, partialHistory } = job
  const { partitions, isShared } = plan
  const { output, stores, ledgerId, since, isMoved, positions: saved } = restored
  const { state, ledger } = stores
  const readApplied: Stores['readApplied'] = (visit) =>
    scanSource(cluster, job, { to: applied(), signal: interrupt }, visit)
  const applier = logic.open([...saved.values()].some(({ offset }) => offset > 0) ? { ...stores, readApplied } : stores)
  const processor = new Processor(job, applier)
  const { repairable } = applier
  let repair: SourceKeys | undefined
  await applier.start?.(isMoved)

  /** A fold can't be repaired. */
  function onGap({ topic, partition, from }: Fetched): void {
    if (logic.kind !== 'fold') return
    const place = { topic, partition, offset: from }
    if (from >= (since.get(partition) ?? 0)) throw eventsCompacted(place)
    if (!partialHistory) throw startsLate(place, 'Compaction has removed events after')
  }
  function startRepair(of: Repairable): SourceKeys {
    repair = new SourceKeys(cluster, job, of)
    return repair
  }
  const repairing = { onGap, beginRepair: repairable && (() => startRepair(repairable)), repairsAll: true }
  // The other kinds put a late record right, by a repair or by its log position.
  const awaitsTransactions = !isShared && !logic.stateKeyOf && logic.kind !== 'debezium'
  const reading = { partitions, saved, isOrdered: !isShared, awaitsTransactions, follow, prepare: logic.prepare }
  const source = await openSource(cluster, plan.topology.source, { ...reading, ...repairing })
  const run: Run = { source, state, committed: saved }

  /** By partition: nothing is held of the records below. */
  let forgotten = new Map([...source.logStarts].filter(([partition]) => !saved.has(partition)))
  let forgetAt = 0
  async function forgetExpired(): Promise<void> {
    const starts = source.logStarts
    // Records that were fetched before they expired are still to be applied.
    for (const { partition, position } of source.lanes)
      starts.set(partition, Math.min(starts.get(partition) ?? 0, position))
    if ([...starts].every(([partition, start]) => start <= (forgotten.get(partition) ?? 0))) return
    forgotten = starts
    forgetAt = performance.now() + FORGET_EVERY_MS
    if (!job.keepExpired) await applier.forgetBelow?.(starts)
    // A key that a `map` keeps has no offset, so only a read of the source shows whether it is still there.
    if (job.followsState) source.suspectAll()
  }

  const applied = (): Offsets => new Map(source.lanes.map(({ partition, position }) => [partition, position]))
  // A repair can put a split key right where only its last record counts. Shared partitions have no split key.
  const turns =
    logic.stateKeyOf && !isShared && partitions.length > 1 ? new Turns(cluster, job, applied, ledger) : undefined
  /** Before each commit, so that the doubt is saved with the record that raised it. */
  async function checkTurns(): Promise<void> {
    if (await turns?.lookBack(interrupt)) source.suspectAll()
    turns?.trim()
  }

  const work: RelayWork = {
    visit(cursor) {
      repair?.seeNew(cursor)
      const outcome = processor.visit(cursor)
      if (turns?.note(cursor)) source.suspectAll()
      return outcome
    },
    async afterStep() {
      await checkTurns()
      if (repair?.isFinished) repair = undefined
      await applier.settle?.(source.hasPassed)
      state.tidy()
      if (performance.now() >= forgetAt) await forgetExpired()
    },
    get hasChanges() {
      return state.hasChanges || ledger.hasChanges
    },
    get isFull() {
      return state.changedBytes + ledger.changedBytes + processor.tally.deadLetterBytes >= COMMIT_BYTES
    },
    async stage(positions) {
      const { records, oldestMs, deadLetters } = processor.tally
      const now = cluster.clock.now()
      let writes = 0
      plan.lost.throwIfAborted()
      processor.tally = new Uncommitted()
      await state.drain((key, value) => {
        writes++
        return output.writeState(key, value, now)
      })
      await ledger.drain((key, value) => output.writeLedger(key, value, now))
      await output.writeDeadLetters(deadLetters, now)
      const committed = output
        .commit(positions, { layout: isShared ? 'shared' : 'single', ledgerId, since, isOwing: applier.isOwing })
        .then(() => {
          const delayMs = records > 0 ? Math.max(0, cluster.clock.now() - oldestMs) : undefined
          run.committed = positions
          plan.onCommit({ records, writes, deadLetters: deadLetters.length, delayMs })
        })
      return { committed }
    },
  }

  const relay = new Relay(source, work, PACE)
  try {
    for (const { partition, position } of source.lanes) {
      if (position === 0 || saved.has(partition)) continue
      const place = { topic: job.from, partition, offset: position }
      if (logic.kind === 'fold' && !partialHistory) throw startsLate(place, 'Events have expired before')
      cluster.logger.warn(place, 'starting after records that have expired')
    }
    const isNewFold = logic.kind === 'fold' && !partialHistory && saved.size === 0
    if (isNewFold && (await wasLostBeforeCopy(cluster, job, plan.topology.source, interrupt))) {
      throw startsLate(
        { topic: job.from, partition: partitions[0], offset: 0 },
        'The topic that was copied had lost events before they reached',
      )
    }
    await forgetExpired()
    // The copy lacks what had expired, and its partitions may put the claims on a key in another order.
    if (isMoved && job.followsState) source.suspectAll()
    if (plan.targets) source.aimAt(plan.targets)
    run.committed = source.positions
    // The saved offsets may be at the end already, so only the doubt makes any instance's `caughtUp` wait for the repair.
    if ([...run.committed.values()].some(({ doubt }) => doubt)) await relay.commit()
    plan.onStart(run)
    let end: 'finished' | 'stopped' | 'interrupted'
    do {
      end = await relay.run(interrupt).catch((error) => {
        if (error === processor.failure || error === interrupt.reason) return 'interrupted' as const
        throw error
      })
      await checkTurns()
    } while (end === 'finished' && !source.isFinished)
    if (end === 'stopped') {
      // Tells the others that one instance must own everything. What is uncommitted may be out of turn, and is dropped.
      await relay.close()
      await output.commit(run.committed, { layout: 'leaving', ledgerId, since })
      return 'relayout'
    }
    await applier.settle?.(end === 'finished' ? () => true : source.hasPassed)
    await relay.commit()
    if (processor.failure) throw processor.failure
    return end
  } finally {
    await relay.close()
  }
}
