// Verifying and rebuilding: both compare the destination with a replay of the source.
import { paced } from '../../base/async.js'
import { KeyfoldError } from '../../base/errors.js'
import { type Cluster, partitionsOf } from '../../client/cluster.js'
import { jobSignal } from '../../client/job-signal.js'
import { listOffsets, type Offsets } from '../../client/offsets.js'
import { PARTITION_HASHES } from '../../keys/partitioners.js'
import type { MemoryStore } from '../../table/stores/memory-store.js'
import {
  type AnyOptions,
  checkCompacted,
  createJob,
  createTopics,
  lookUp,
  openLedger,
  type ProjectionJob,
} from '../job.js'
import { MAX_DIFFERENCES, REBUILD_TIMEOUT_MS } from '../limits.js'
import { type Bookmark, isShareable, offsetsOf, readBookmarks } from '../resume/bookmark.js'
import { restore } from '../resume/restore.js'
import { joinGroup, Output, type OwnedPartitions } from '../run/output.js'
import { State } from '../run/state.js'
import type { Difference, ReplayReport } from '../types.js'
import { findOvertaken } from './overtaken.js'
import { type Replay, replayUpTo } from './replay.js'

/** The bytes last for the call. */
type DifferenceVisitor = (difference: Difference) => Promise<void> | undefined

async function compare(
  expected: State,
  actual: MemoryStore,
  partitions: number,
  visit: DifferenceVisitor,
): Promise<void> {
  const isPlaced = (key: Buffer): boolean =>
    actual
      .copiesOf(key)
      .every(({ partition, value }) => !value || partition === PARTITION_HASHES.java(key) % partitions)
  await paced(actual.scan(), async (chunk) => {
    for (const { key, value } of chunk) {
      const wanted = expected.get(key) ?? null
      const kind = !wanted ? 'extra' : !value?.equals(wanted) ? 'different' : isPlaced(key) ? undefined : 'misplaced'
      if (kind) await visit({ kind, key, expected: wanted, actual: value })
    }
  })
  await expected.scan((key, value) =>
    actual.get(key) ? undefined : visit({ kind: 'missing', key, expected: value, actual: null }),
  )
}

/** Reports each difference that `visit` is given. Keys for which `isLeftOut` holds are passed over. */
async function reportOn(
  replay: Replay,
  actual: MemoryStore,
  { isRebuild, isLeftOut, visit }: { isRebuild: boolean; isLeftOut?(key: Buffer): boolean; visit?: DifferenceVisitor },
): Promise<ReplayReport> {
  const { stores, tally, snapshot } = replay
  const { records, deadLetters } = tally
  const totals = { records, deadLetters: deadLetters.length, keys: stores.state.size, unsettled: 0, lag: 0 }
  const report: ReplayReport = { ...totals, differing: 0, differences: [] }
  await compare(stores.state, actual, stores.targetPartitions, (difference) => {
    const { kind, key, expected } = difference
    if (isLeftOut?.(key) || (kind === 'extra' && snapshot?.shouldKeep(key, isRebuild))) return undefined
    if (++report.differing <= MAX_DIFFERENCES) {
      report.differences.push({ ...difference, key: Buffer.from(key), expected: expected && Buffer.from(expected) })
    }
    return visit?.(difference)
  })
  return report
}

/** Writes nothing, and may run beside the projection: it replays as far as that has committed. */
export async function verifyProjection(cluster: Cluster, options: AnyOptions): Promise<ReplayReport> {
  const job = await createJob(cluster, options, true)
  const signal = jobSignal(cluster, job.signal)
  const topology = await lookUp(cluster, job, signal)
  const maxBytes = await checkCompacted(cluster, job.to, signal)
  const logEnds = await listOffsets(cluster, job.from, partitionsOf(topology.source), 'stable', signal)
  const lagOf = (offsets: Offsets): number =>
    [...logEnds].reduce((sum, [partition, end]) => sum + Math.max(0, end - (offsets.get(partition) ?? 0)), 0)
  const committed = () => readBookmarks(cluster, job, topology, { requireStable: true, signal })
  const reachOf = (marks: Map<number, Bookmark>): Offsets => (marks.size === 0 ? logEnds : offsetsOf(marks))
  const bookmarks = await committed()
  const hasLedger = [...bookmarks.values()].some(({ ledgerId }) => ledgerId !== undefined)
  const before = reachOf(bookmarks)
  const mayBeOvertaken = job.followsState && lagOf(before) > 0
  // Before the destination, while it still has the shares that a running projection is about to move.
  const saved =
    mayBeOvertaken && hasLedger
      ? await restore(cluster, await cluster.topic(job.ledger, signal), { signal })
      : undefined
  const actual = await restore(cluster, topology.target, { signal })
  const after = reachOf(await committed())
  const replay = await replayUpTo(cluster, job, topology, before, maxBytes, signal)
  try {
    // The destination was read at some time between the two, so what changed between them can't be judged.
    const unsettled = new Set<string>()
    const leaveOut = (key: Buffer): void => void unsettled.add(key.toString('latin1'))
    if (mayBeOvertaken) {
      const stores = { ledger: new State(maxBytes, saved?.intoIndex()), replayed: replay.stores }
      await findOvertaken(cluster, job, stores, { from: before, to: logEnds, signal }, (key) => {
        if (actual.get(key) || replay.stores.state.get(key)) leaveOut(key)
      })
    }
    await replay.advance(after, leaveOut)
    const isLeftOut = (key: Buffer): boolean => unsettled.has(key.toString('latin1'))
    const lag = lagOf(after)
    return { ...(await reportOn(replay, actual, { isRebuild: false, isLeftOut })), unsettled: unsettled.size, lag }
  } finally {
    replay.source.close()
  }
}

/** Makes the destination equal a replay, in one transaction that writes only the keys that differ. */
export async function rebuildProjection(cluster: Cluster, options: AnyOptions): Promise<ReplayReport> {
  const job = await createJob(cluster, options, true)
  const signal = jobSignal(cluster, job.signal)
  await createTopics(cluster, job)
  const ignore = (): void => {}
  const displaced = new AbortController()
  const onRevoked = (): void => displaced.abort(projectionRunning(job))
  const member = joinGroup(
    cluster,
    { ...job, instanceId: undefined },
    { onAssigned: ignore, onRevoked, onLost: ignore },
  )
  try {
    await Promise.race([member.settled(signal), member.done])
    const topology = await lookUp(cluster, job, signal)
    const { partitions, lost } = member
    if (partitions.length < topology.source.partitions.length) throw projectionRunning(job)
    const owned = { member, lost, topology, partitions }
    return await rewrite(cluster, job, owned, AbortSignal.any([signal, lost, displaced.signal]))
  } finally {
    await member.close()
  }
}

export async function rewrite(
  cluster: Cluster,
  job: ProjectionJob,
  owned: OwnedPartitions,
  signal: AbortSignal,
): Promise<ReplayReport> {
  const { topology, partitions } = owned
  const maxBytes = await checkCompacted(cluster, job.to, signal)
  const output = await Output.open(cluster, job, owned, REBUILD_TIMEOUT_MS, signal)
  let replay: Replay | undefined
  try {
    const bookmarks = await readBookmarks(cluster, job, topology, { requireStable: true, signal })
    const ends = await listOffsets(cluster, job.from, partitions, 'end', signal)
    replay = await replayUpTo(cluster, job, topology, ends, maxBytes, signal)
    const { ledger } = replay.stores
    const actual = await restore(cluster, topology.target, { signal })
    // A misplaced key leaves a tombstone in a partition that is not its own, which a part of the topic can't be read with.
    let isShared = isShareable(job, topology, bookmarks) && ledger.size === 0
    const timestamp = cluster.clock.now()
    const report = await reportOn(replay, actual, {
      isRebuild: true,
      visit({ key, expected }) {
        signal.throwIfAborted()
        for (const { partition, value, timestamp: stamped } of actual.copiesOf(key)) {
          if ((!value && stamped <= timestamp) || partition === output.partitionOf(key)) continue
          isShared = false
          // At the same timestamp a value beats a tombstone.
          void output.writeState(key, null, timestamp, partition)?.catch(() => {})
        }
        return output.writeState(key, expected, timestamp)
      },
    })
    const ledgerTopic = await openLedger(cluster, job, { target: topology.target, isShared }, maxBytes)
    if (ledgerTopic) {
      const saved = await restore(cluster, ledgerTopic, { signal })
      await compare(ledger, saved, 1, ({ key, expected }) => output.writeLedger(key, expected, timestamp))
    }
    await output.writeDeadLetters(replay.tally.deadLetters, timestamp)
    const layout = isShared ? 'shared' : 'single'
    signal.throwIfAborted()
    await output.commit(replay.source.positions, { layout, ledgerId: ledgerTopic?.id, since: ends })
    return report
  } finally {
    replay?.source.close()
    await output.close()
  }
}

function projectionRunning({ to, group }: ProjectionJob): KeyfoldError {
  return new KeyfoldError('PROJECTION_RUNNING', {
    message: `"${to}" can't be rebuilt while another instance is in the group "${group}".`,
    remedy: 'Stop every instance, rebuild, and start them with the corrected logic.',
  })
}
