import { describePlace, isKeyfoldError, KeyfoldError, problemOf, type RecordPlace } from '../base/errors.js'

/** Keeps the code and remedy of keyfold's own errors. Anything else came from the user's function. */
export function recordFailed(place: RecordPlace, cause: unknown): KeyfoldError {
  const isOwn = isKeyfoldError(cause)
  return new KeyfoldError(isOwn ? cause.code : 'RECORD_FAILED', {
    message: `The record at ${describePlace(place)} can't be projected: ${problemOf(cause).replace(/\.$/, '')}.`,
    remedy: isOwn ? cause.remedy : 'Correct the logic, or name a dead-letter topic to set such records aside.',
    cause,
    details: { ...(isOwn && cause.details), ...place, retriable: false, kafkaCode: undefined },
  })
}

export const REBUILD_REMEDY =
  'Rebuild the destination (--rebuild) from a source that holds its whole history or a complete snapshot, or project into a new topic.'

export function historyIncomplete(message: string, canSnapshot: boolean): KeyfoldError {
  return new KeyfoldError('HISTORY_INCOMPLETE', {
    message: `${message} A replay would not give the true state.`,
    remedy: canSnapshot
      ? 'Have the connector take a blocking or initial snapshot, and try again when it has finished.'
      : 'Keep such a source whole, with cleanup.policy=delete and retention.ms=-1.',
  })
}
