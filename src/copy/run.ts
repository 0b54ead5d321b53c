// The steps that every copy takes: claim the destination, transfer the records, and verify.

import { type ErrorCode, isKeyfoldError, KeyfoldError } from '../base/errors.js'
import { hasKafkaCode } from '../client/faults.js'
import { checkSameTopic } from '../client/read/history.js'
import { bareOffset } from '../client/read/position.js'
import { TransactionalWriter } from '../client/write/transactions.js'
import { Code } from '../protocol/codes.js'
import type { CopyJob } from './job.js'
import { TRANSACTION_TIMEOUT_MS } from './limits.js'
import { applySettings, overridesOf } from './prepare/destination.js'
import { type CheckpointStore, type CopyCheckpoint, sourceOffsets } from './progress/checkpoint.js'
import type { Coverage } from './progress/coverage.js'
import { findNote, HIDDEN, hasLostNote, mayBeCopy, noteTopicOf } from './progress/note.js'
import { hasRecords, hasUnread, notBefore, offsetsOf } from './scan.js'
import { placerOf, sampleHabits } from './transfer/placement.js'
import { Transfer } from './transfer/transfer.js'
import { CopyWriter } from './transfer/writer.js'
import { checkVerdict, mend, type Verification, verify } from './verify/verify.js'

/** What the destination holds once earlier runs can no longer write to it. */
export interface Claim {
  /** What they committed. */
  saved: CopyCheckpoint | undefined
  hasOtherData: boolean
}

/** `onClaim` throws if the destination won't do. A destination with other data that it lets pass is only verified. */
export async function runCopy(
  job: CopyJob,
  ledger: CheckpointStore,
  onClaim: (claim: Claim) => Promise<void>,
): Promise<{ checkpoint: CopyCheckpoint; verdict: Verification }> {
  const { from, to, source, destination, options, signal } = job
  // A run with the wrong arguments must fail before it fences the right one.
  await ledger.read({ isFenced: false })
  const habits = await sampleHabits(from, source, signal)
  const { transactionalId } = ledger
  const compression = options.compression ?? habits.compression
  const timeoutMs = TRANSACTION_TIMEOUT_MS
  const transactions = await TransactionalWriter.open(to, { transactionalId, timeoutMs, compression }, signal)
  try {
    const saved = await ledger.read({ isFenced: true })
    const logEnds = await offsetsOf(to, destination.name, 'end', signal)
    const unwritten = notBefore(await offsetsOf(to, destination.name, 'start', signal), new Map(saved?.ends.entries()))
    const hasOtherData = await hasRecords(to, destination.name, { from: unwritten, signal })
    await onClaim({ saved, hasOtherData })
    if (saved && hasOtherData) return { checkpoint: saved, verdict: await verifyAfterCutOver(job, saved) }
    const start = await startingPoint(job, ledger.coverage, saved)
    await holdSettings(job, saved)
    const writer = new CopyWriter(job, ledger, transactions, start, logEnds)
    for (const [partition, { offset }] of start.positions.entries()) {
      writer.counts.expiredOffsets += offset - (saved?.positions[partition]?.offset ?? offset)
    }
    const home = placerOf(habits.partitioner ?? 'java', source.partitions.length)
    await new Transfer(job, writer, home, saved?.positions.length ?? 0).run()
    return { verdict: await finish(job, writer), checkpoint: writer.checkpoint }
  } catch (error) {
    // A topic that was made anew has no memory of the producer, and may refuse its batch before any check sees why.
    if (hasForgottenWriter(error)) checkSameTopic(destination, await to.topic(destination.name, signal))
    throw error
  } finally {
    await transactions.close()
  }
}

export async function isCaughtUp({ from, source, signal }: CopyJob, checkpoint: CopyCheckpoint): Promise<boolean> {
  const next = notBefore(await offsetsOf(from, source.name, 'start', signal), sourceOffsets(checkpoint))
  return !(await hasUnread(from, source.name, next, signal))
}

async function startingPoint(job: CopyJob, coverage: Coverage, saved?: CopyCheckpoint): Promise<CopyCheckpoint> {
  const { from, source, destination, signal } = job
  // If the source is a copy, only its note shows what is missing from its past.
  const isHidden = !saved && (await findNote(from, source, signal)) === HIDDEN
  if (!saved && (await (isHidden ? mayBeCopy : hasLostNote)(from, source.name, signal))) {
    const lack = isHidden ? 'the right to read this' : 'this topic'
    from.logger.warn({ topic: noteTopicOf(source.name) }, `without ${lack}, the copy's past begins now`)
    coverage.seeSkip()
    coverage.seeLoss()
  }
  const starts = await offsetsOf(from, source.name, 'start', signal)
  const ends = await offsetsOf(from, source.name, 'end', signal)
  checkSameTopic(source, await from.topic(source.name, signal))
  const positions = [...starts].map(([partition, logStart]) => {
    const position = saved?.positions[partition]
    if (position && position.offset > (ends.get(partition) ?? 0)) throw sourceTruncated(job)
    if (position && position.offset >= logStart) return position
    if (position) coverage.seeSkip()
    if (logStart > 0) coverage.seeLoss()
    return { ...bareOffset(source.id, logStart), doubt: position?.doubt }
  })
  return { positions, ends: destination.partitions.map(({ index }) => saved?.ends[index] ?? 0) }
}

async function holdSettings(job: CopyJob, saved?: CopyCheckpoint): Promise<void> {
  const { starting, held } = job.settings
  // A resumed copy keeps what its user has changed since, such as a higher max.message.bytes.
  if (saved) return applySettings(job, held)
  const unset = Object.fromEntries(Object.keys(await overridesOf(job)).map((setting) => [setting, null]))
  await applySettings(job, { ...unset, ...starting })
}

async function finish(job: CopyJob, writer: CopyWriter): Promise<Verification> {
  const unmended = job.options.mend && job.config.compact ? await mend(job, writer) : undefined
  let verdict = unmended ?? (await verify(job, writer.checkpoint))
  // The copy's own writes can cause this, so it is mended unasked.
  if (verdict.differences.outvoted > 0) verdict = (await mend(job, writer)) ?? (await verify(job, writer.checkpoint))
  // A run that has been fenced must leave the verdict, the settings and the groups to its successor.
  await writer.commit()
  checkVerdict(job, verdict)
  await applySettings(job, job.settings.released)
  return verdict
}

async function verifyAfterCutOver(job: CopyJob, saved: CopyCheckpoint): Promise<Verification> {
  const { held, released } = job.settings
  const verdict = await verify(job, saved)
  checkVerdict(job, verdict)
  // The releases that a run which was killed before its end still owes.
  const overrides = await overridesOf(job)
  const owed = Object.entries(released).filter(([setting]) => overrides[setting] === held[setting])
  await applySettings(job, Object.fromEntries(owed))
  return verdict
}

function sourceTruncated({ destination, startOver }: CopyJob, cause?: unknown): KeyfoldError {
  const message = `The source has lost records that were already copied to "${destination.name}".`
  return new KeyfoldError('LOG_TRUNCATED', { message, remedy: startOver, cause })
}

function hasForgottenWriter(error: unknown): boolean {
  return hasKafkaCode(error, Code.OutOfOrderSequenceNumber, Code.UnknownProducerId)
}

const FENCED = [Code.ProducerFenced, Code.InvalidProducerEpoch, Code.InvalidProducerIdMapping, Code.InvalidTxnState]
const RUN_AGAIN = 'Run again: it goes on if it can, and says what to do if not.'

/** The client's remedies speak to a plain reader or writer. */
export function explained(error: unknown, job: CopyJob, fenced: ErrorCode): unknown {
  if (hasKafkaCode(error, ...FENCED)) {
    return new KeyfoldError(fenced, {
      message: `Another run has taken over the copy to "${job.destination.name}", or this one stalled past its transaction's time-out.`,
      remedy: 'Let the other run finish. If there is none, run again: it resumes.',
      cause: error,
    })
  }
  if (hasForgottenWriter(error)) {
    const message = `The cluster of "${job.destination.name}" has lost writes that it had acknowledged.`
    return new KeyfoldError('LOG_TRUNCATED', { message, remedy: RUN_AGAIN, cause: error })
  }
  if (isKeyfoldError(error, 'LOG_TRUNCATED')) return sourceTruncated(job, error)
  if (isKeyfoldError(error, 'POSITION_UNVERIFIED')) {
    return new KeyfoldError(error.code, { message: error.problem, remedy: job.startOver, details: error.details })
  }
  if (!isKeyfoldError(error, 'OFFSET_OUT_OF_RANGE', 'TOPIC_RECREATED') || error.remedy === job.startOver) return error
  const { code, problem, details } = error
  return new KeyfoldError(code, { message: problem, remedy: RUN_AGAIN, details, cause: error })
}
