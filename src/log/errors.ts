import { type ErrorDetails, KeyfoldError, problemOf } from '../base/errors.js'
import { Code, codeName } from '../protocol/codes.js'

/** One refused record of a batch, as a Produce response lists it. */
export interface RecordError {
  batchIndex: number
  message: string
}

/** An error with Kafka's name for `kafkaCode` as its code. */
export function refusal(kafkaCode: number, { details, ...rest }: ErrorDetails): KeyfoldError {
  return new KeyfoldError(codeName(kafkaCode), { ...rest, details: { ...details, kafkaCode } })
}

/** The code to answer a client with. Anything unforeseen is `UnknownServerError`. */
export function kafkaCodeOf(error: unknown): number {
  const code = error instanceof KeyfoldError ? error.details.kafkaCode : undefined
  return typeof code === 'number' ? code : Code.UnknownServerError
}

/** The records to blame for a refused append, if any. */
export function recordErrorsOf(error: unknown): RecordError[] {
  return error instanceof KeyfoldError ? ((error.details.recordErrors as RecordError[] | undefined) ?? []) : []
}

/** `action` follows "Could not". */
export function storageError(action: string, cause: unknown): KeyfoldError {
  return refusal(Code.KafkaStorageError, {
    message: `Could not ${action}: ${problemOf(cause)}.`,
    remedy: 'Check the disk and its free space, then try again.',
    cause,
  })
}

export function damagedFile(file: string, problem: string, cause?: unknown): KeyfoldError {
  return new KeyfoldError('DATA_DAMAGED', {
    message: `The file ${file} is damaged: ${problem}.`,
    remedy: 'Restore the data folder from a backup, and check the disk.',
    cause,
    details: { file, kafkaCode: Code.KafkaStorageError },
  })
}

export function unknownTopic(topic: string): KeyfoldError {
  return refusal(Code.UnknownTopicOrPartition, {
    message: `The topic ${topic} does not exist.`,
    remedy: 'Check the name, or create the topic.',
    details: { topic },
  })
}
