import { setImmediate as nextTurn } from 'node:timers/promises'
import { sleep } from '../base/async.js'
import { listOffsets } from '../client/offsets.js'
import { topicRecreated } from '../client/read/history.js'
import { sourceOffsets } from './checkpoint.js'
import { type Job, partitionsOf } from './job.js'
import { Joiner } from './joiner.js'
import { FOLLOW_PAUSE_MS } from './limits.js'
import { Merge, type RecordTaker } from './merge.js'
import type { Placer } from './placement.js'
import type { RepartitionResult } from './types.js'
import type { CopyWriter } from './writer.js'

export type CopyCounts = Pick<RepartitionResult, 'copied' | 'rewritten' | 'skippedUnkeyed'>

interface CopyOptions {
  /** Where the source's producers put a key. */
  home: Placer
  isResumed: boolean
  followUntil: AbortSignal | undefined
}

/** Copies from the writer's checkpoint to the source's end, as it is at the start or at the cut-over. */
export async function copy(job: Job, writer: CopyWriter, options: CopyOptions): Promise<CopyCounts> {
  const { cluster, source, signal } = job
  const counts: CopyCounts = { copied: 0, rewritten: 0, skippedUnkeyed: 0 }
  // Without compaction records are events, and writing one again would make it happen twice.
  const joiner = job.config.compact ? new Joiner(job, options.home) : undefined
  const merge = new Merge(job, writer.checkpoint.positions)
  let isFollowing = options.followUntil?.aborted === false
  let hasCaughtUp = false

  const take: RecordTaker = (group, index, partition) => {
    if (joiner && group.keyLength[index] < 0) {
      counts.skippedUnkeyed++
      return true
    }
    if (joiner && !joiner.admit(group, index, partition)) return false
    writer.copy(group, index, partition)
    counts.copied++
    return true
  }

  async function currentSource(): Promise<number[]> {
    const topic = await cluster.topic(source.name, signal)
    if (topic.id !== source.id) throw topicRecreated(source.name)
    return partitionsOf(topic)
  }

  async function aim(): Promise<void> {
    merge.aimAt(await listOffsets(cluster, source.name, await currentSource(), 'stable', signal), isFollowing)
  }

  async function commit(): Promise<void> {
    joiner?.takeWinners((group, index) => {
      writer.copy(group, index, 0)
      counts.rewritten++
    })
    const { positions } = merge
    const hasGrown = (await currentSource()).length > positions.length
    await writer.commit(positions)
    if (hasGrown) await aim()
  }

  try {
    if (options.isResumed) await joiner?.survey(sourceOffsets(writer.checkpoint))
    await aim()
    while (true) {
      if (isFollowing && options.followUntil?.aborted) {
        isFollowing = false
        await aim()
      }
      const outcome = merge.step(take)
      const isPausing = outcome === 'drained' && writer.pending > 0
      const isEnding = outcome === 'drained' && !isFollowing
      if (outcome === 'stopped' || isPausing || isEnding || writer.isCommitDue) await commit()
      hasCaughtUp ||= isFollowing && outcome === 'drained'
      job.report({ phase: hasCaughtUp ? 'following' : 'copying', ...merge.progress })
      if (isEnding) return counts
      await writer.drain()
      signal.throwIfAborted()
      if (isPausing) await sleep(FOLLOW_PAUSE_MS, signal)
      if (outcome === 'stopped') await joiner?.survey(sourceOffsets(writer.checkpoint))
      else if (outcome === 'more') await nextTurn().then(() => merge.topUp(signal))
      else await merge.fetch(signal)
    }
  } finally {
    merge.close()
  }
}
