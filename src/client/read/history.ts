// Noticing that a reader's position belongs to a history that the topic no longer has.
import { describePlace, type ErrorCode, isKeyfoldError, KeyfoldError, type RecordPlace } from '../../base/errors.js'
import type { TopicMetadata } from '../cluster.js'

function positionLost(code: ErrorCode, message: string, details: object): KeyfoldError {
  return new KeyfoldError(code, { message, remedy: 'Read the topic again from its start.', details: { ...details } })
}

export function topicRecreated(topic: string): KeyfoldError {
  return positionLost('TOPIC_RECREATED', `The topic "${topic}" was deleted and created again.`, { topic })
}

export function outOfRange(place: RecordPlace): KeyfoldError {
  return positionLost('OFFSET_OUT_OF_RANGE', `The log no longer reaches ${describePlace(place)}.`, place)
}

export function logTruncated(place: RecordPlace): KeyfoldError {
  const message = `Records that were read before ${describePlace(place)} are no longer in the log.`
  return positionLost('LOG_TRUNCATED', message, place)
}

export function positionUnverified(place: RecordPlace): KeyfoldError {
  const message = `The record before ${describePlace(place)} is not the one that was read there, and this cluster has no topic ids or leader epochs to show that the log is the same.`
  return positionLost('POSITION_UNVERIFIED', message, place)
}

/** Whether a reader has ended because its position no longer means anything. */
export function isPositionLost(error: unknown): error is KeyfoldError {
  return isKeyfoldError(error, 'TOPIC_RECREATED', 'LOG_TRUNCATED', 'OFFSET_OUT_OF_RANGE', 'POSITION_UNVERIFIED')
}

export function checkSameTopic(known: TopicMetadata, found: TopicMetadata): void {
  const hasShrunk = found.askedAt >= known.askedAt && found.partitions.length < known.partitions.length
  if (found.id !== known.id || hasShrunk) throw topicRecreated(known.name)
}
