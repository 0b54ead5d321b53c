// Compares what the two topics restore to, as of a checkpoint.
import { KeyfoldError } from '../../base/errors.js'
import { listOffsets } from '../../client/offsets.js'
import { checkSameTopic } from '../../client/read/history.js'
import type { Progress } from '../../client/read/read-topic.js'
import { checkPositions } from '../../client/read/scan.js'
import { HEADER_BYTES } from '../../codecs/registry/frame.js'
import { sameBytes } from '../../keys/bytes.js'
import type { CopyJob } from '../job.js'
import { MAX_EXAMPLES } from '../limits.js'
import { type CopyCheckpoint, sourceOffsets } from '../progress/checkpoint.js'
import type { CopyWriter } from '../transfer/writer.js'
import type { RepartitionResult } from '../types.js'
import { Mender } from './mend.js'
import { Spellings } from './spellings.js'
import { type ComparedTopic, type FingerprintedState, newStates, restoreInShares } from './states.js'

/** What the destination has wrong. */
type Difference = 'extra' | 'missing' | 'different' | 'misplaced' | 'outvoted'

export interface Verification extends Pick<RepartitionResult, 'verifiedKeys' | 'splitKeys' | 'keysPastRetention'> {
  differences: Record<Difference, number>
  examples: { key: string; difference: Difference }[]
  /** Known where neither compaction nor retention has been at work. */
  hasOtherRecords: boolean
}

const WORDS: Record<Difference, string> = {
  extra: 'live only in the destination',
  missing: 'with a value that only the source has',
  different: 'with another last record',
  misplaced: 'in the wrong partition',
  outvoted: 'in which another spelling or partition wins',
}

/** Judges one key at a time: the one that both states point at, if they hold it. */
class Judge {
  readonly verdict: Verification = {
    verifiedKeys: 0,
    splitKeys: 0,
    keysPastRetention: 0,
    differences: { extra: 0, missing: 0, different: 0, misplaced: 0, outvoted: 0 },
    examples: [],
    hasOtherRecords: false,
  }
  readonly spellings = new Spellings()
  lacksTombstone = false
  /** Once all keys have passed: how the whole topics are compared again. */
  recheck: 'bytes' | 'family' | undefined
  readonly #job: CopyJob
  readonly #mender: Mender | undefined
  #isSourceTrimmed = false
  #isDestinationTrimmed = false
  #expiredBeforeMs = Number.NEGATIVE_INFINITY

  constructor(job: CopyJob, mender: Mender | undefined) {
    this.#job = job
    this.#mender = mender
  }

  async compare(source: FingerprintedState, copy: FingerprintedState, sides: ComparedTopic[]): Promise<void> {
    await this.#lookAtRetention(sides)
    if (!this.#job.config.compact && !this.#isSourceTrimmed && !this.#isDestinationTrimmed) {
      this.verdict.hasOtherRecords ||= source.recordCount !== copy.recordCount || source.recordSum !== copy.recordSum
    }
    let shared = 0
    await source.forEach(() => {
      const isShared = copy.index.findSame(source.index)
      if (isShared) shared++
      this.#judge(source, isShared ? copy : undefined)
    })
    if (shared === copy.index.size) return
    await copy.forEach(() => {
      if (!source.index.findSame(copy.index)) this.#judge(undefined, copy)
    })
  }

  /** After the reading, so that what expired during it is allowed for. */
  async #lookAtRetention(sides: ComparedTopic[]): Promise<void> {
    const { from, config, signal } = this.#job
    if (!config.delete) return
    ;[this.#isSourceTrimmed, this.#isDestinationTrimmed] = await Promise.all(
      sides.map(async ({ cluster, topic, partitions = [] }) => {
        const starts = await listOffsets(cluster, topic, partitions, 'start', signal)
        return [...starts.values()].some((start) => start > 0)
      }),
    )
    if (config.retentionMs >= 0) this.#expiredBeforeMs = from.clock.now() - config.retentionMs
  }

  #judge(source: FingerprintedState | undefined, copy: FingerprintedState | undefined): void {
    const { config, place } = this.#job
    const { index } = (source ?? copy) as FingerprintedState
    if (config.compact && (place || this.recheck)) this.spellings.see(index.key())
    // Written again since the checkpoint, so the cleaner may have taken the record that is to be compared.
    if (source?.isMarked || copy?.isMarked) return
    const { verdict } = this
    const found = this.#differenceOf(source, copy)
    if (found === 'expired') return
    if (found) {
      const difference = this.recheck ? 'outvoted' : found
      const key = index.key()
      verdict.differences[difference]++
      if (verdict.examples.length < MAX_EXAMPLES) verdict.examples.push({ key: key.toString(), difference })
      if (difference === 'misplaced') return
      const { partition, offset, timestamp } = index
      // A family gets an empty frame, or its own start might be taken for one.
      const frame = Buffer.alloc(this.recheck === 'family' ? HEADER_BYTES : 0)
      const list = this.recheck ? 'outvoted' : source ? 'missing' : 'ghosts'
      this.#mender?.[list].push({ key: Buffer.concat([frame, key]), partition, offset, timestamp })
    } else if (!copy) this.lacksTombstone = true
    else if (source?.isLive && !this.recheck) {
      verdict.verifiedKeys++
      if (source.isSplit) verdict.splitKeys++
      if (source.index.timestamp < this.#expiredBeforeMs && !this.#job.keepsHistory) verdict.keysPastRetention++
    }
  }

  #differenceOf(
    source: FingerprintedState | undefined,
    copy: FingerprintedState | undefined,
  ): Difference | 'expired' | undefined {
    const { config, place } = this.#job
    if (!copy) {
      if (!source?.isLive) return undefined
      const mayHaveExpired = config.retentionBytes >= 0 || source.index.timestamp < this.#expiredBeforeMs
      return this.#isDestinationTrimmed && mayHaveExpired ? 'expired' : 'missing'
    }
    const { index } = copy
    const home = place?.(index.buffer, index.keyStart, index.keyLength) ?? index.partition
    if (!this.recheck && (copy.isSplit || home !== index.partition)) return 'misplaced'
    if (!source?.isLive && !copy.isLive) return undefined
    const mayHaveExpired = this.#isSourceTrimmed && (!config.compact || index.timestamp < this.#expiredBeforeMs)
    if (!source) return mayHaveExpired ? 'expired' : 'extra'
    if (sameBytes(source.index.view, source.index.valueStart, index.view, index.valueStart, copy.payloadLength)) {
      return undefined
    }
    // Events are merged and never written again, so any partition's last may end last.
    if (!config.compact && source.copies().some(({ key: payload }) => payload.equals(index.value()))) return undefined
    // Retention can take a split key's winner from the source, and leave an older record in another partition.
    if (mayHaveExpired && index.timestamp > source.index.timestamp) return 'expired'
    return !source.isLive ? 'extra' : copy.isLive ? 'different' : 'missing'
  }
}

/** A commit is answered before its markers are written, and only they let a reader see the records. */
function untilReadable({ to, destination, signal }: CopyJob, { ends }: CopyCheckpoint): Promise<void> {
  return to.retry(async () => {
    const stable = await listOffsets(to, destination.name, [...ends.keys()], 'stable', signal)
    if (ends.every((end, partition) => end <= (stable.get(partition) ?? 0))) return
    throw new KeyfoldError('DESTINATION_NOT_READABLE', {
      message: `An open transaction hides copied records in "${destination.name}".`,
      remedy: 'Check that nothing else writes to it, and run again.',
      details: { retriable: true },
    })
  }, signal)
}

/** The topics were read by name. A source that was recreated or cut short would make every key look deleted. */
async function checkHistory({ from, source, signal }: CopyJob, { positions }: CopyCheckpoint): Promise<void> {
  const topic = await from.topic(source.name, signal)
  checkSameTopic(source, topic)
  await checkPositions(from, topic, new Map(positions.entries()), signal)
}

/** What must restore to the same: the two topics, or, where records keep their partitions, each of those. */
function pairsOf(
  { from, to, source, destination, place, asOfMs }: CopyJob,
  checkpoint: CopyCheckpoint,
  recheck: Judge['recheck'],
): ComparedTopic[][] {
  const { positions, ends } = checkpoint
  const original = { cluster: from, topic: source.name, boundary: sourceOffsets(checkpoint), asOfMs }
  const copy = { cluster: to, topic: destination.name, boundary: new Map(ends.entries()) }
  const pair = (read: number[], written: number[]): ComparedTopic[] => [
    { ...original, partitions: read, byFamily: recheck === 'family' },
    { ...copy, partitions: written, byFamily: recheck === 'family' },
  ]
  if (place || recheck) return [pair([...positions.keys()], [...ends.keys()])]
  return positions.flatMap(({ offset }, partition) => (offset > 0 ? [pair([partition], [partition])] : []))
}

/** With a `mender`, each difference is put right. */
export async function verify(job: CopyJob, checkpoint: CopyCheckpoint, mender?: Mender): Promise<Verification> {
  const judge = new Judge(job, mender)
  const settle = async (): Promise<void> => {
    if (differenceCount(judge.verdict) > 0 || judge.verdict.hasOtherRecords) await checkHistory(job, checkpoint)
    await mender?.write()
  }
  await untilReadable(job, checkpoint)
  const states = newStates(2)
  const total = checkpoint.positions.reduce((sum, { offset }) => sum + offset, 0)
  const compare = async (recheck?: Judge['recheck']): Promise<void> => {
    if (differenceCount(judge.verdict) > 0) return
    judge.recheck = recheck
    const pairs = pairsOf(job, checkpoint, recheck)
    for (const [at, sides] of pairs.entries()) {
      const onProgress = (pair: Progress): void => {
        const passed = (at + (pair.done / pair.total || 0)) / pairs.length
        job.report({ phase: 'verifying', done: Math.round(passed * total), total })
      }
      const options = { signal: job.signal, onProgress, stateBytes: job.options.stateBytes }
      for await (const [original, copy] of restoreInShares(sides, options, states)) {
        await judge.compare(original, copy, sides)
        if (mender?.isFull) await settle()
      }
    }
  }
  await compare()
  // A tombstone that was erased from a backup may have hidden a value in another partition.
  if (judge.lacksTombstone && job.keepsHistory && job.config.compact) await compare('bytes')
  // Each spelling can be right, and a reader that takes them for one key still see another value.
  if (judge.spellings.mayBeSeveral) await compare('family')
  await settle()
  return judge.verdict
}

/** Puts each difference right. Gives a verdict only if there was none. */
export async function mend(job: CopyJob, writer: CopyWriter): Promise<Verification | undefined> {
  const verdict = await verify(job, writer.checkpoint, new Mender(job, writer))
  job.tally.mended += differenceCount(verdict)
  return differenceCount(verdict) === 0 ? verdict : undefined
}

function differenceCount({ differences }: Verification): number {
  return Object.values(differences).reduce((sum, count) => sum + count)
}

/** Throws if the verdict is against the copy. */
export function checkVerdict({ source, destination, config, startOver }: CopyJob, verdict: Verification): void {
  const { differences, examples } = verdict
  if (differenceCount(verdict) === 0 && !verdict.hasOtherRecords) return
  const kinds = (Object.keys(WORDS) as Difference[]).filter((kind) => differences[kind] > 0)
  const counts = kinds.map((kind) => `${differences[kind]} ${WORDS[kind]}`).join(', ')
  const keys = examples.map(({ key }) => JSON.stringify(key.slice(0, 100))).join(', ')
  const finding = kinds.length > 0 ? `Keys that differ: ${counts}; such as ${keys}` : 'Their records differ'
  const cure =
    differences.outvoted > 0
      ? 'Set or delete these keys once more in the source, through a table with their key format, and run again. "keyfold diff" with --key-format lists them all.'
      : 'Run again with --mend, or { mend: true }, to give these keys the state that they have in the source.'
  throw new KeyfoldError('VERIFICATION_FAILED', {
    message: `"${destination.name}" does not restore to the same state as "${source.name}". ${finding}.`,
    remedy:
      config.compact && differences.misplaced === 0
        ? `Do not rely on it yet. ${cure}`
        : `Do not rely on it. ${startOver}`,
    details: { differences, examples },
  })
}
