import { KeyfoldError } from '../../base/errors.js'

/** The events don't carry enough to be right. The remedy names the setting that makes them. */
export function settingNeeded(message: string, remedy: string, details?: Record<string, unknown>): KeyfoldError {
  return new KeyfoldError('CONNECTOR_SETTING_NEEDED', { message, remedy, details })
}

export function invalidEvent(message: string): KeyfoldError {
  return new KeyfoldError('INVALID_EVENT', {
    message,
    remedy: "Project the topic of one table's change events, or name a dead-letter topic to set such records aside.",
  })
}

export function valueUnknown(column: string, why: string): KeyfoldError {
  return new KeyfoldError('VALUE_UNKNOWN', {
    message: `The value of the column "${column}" is unknown: ${why}.`,
    remedy:
      'Set REPLICA IDENTITY FULL on the table, take a new snapshot and use --rebuild; or leave the column out with --columns.',
    details: { column },
  })
}

export function rowsLeftOut(count: string, example: Buffer): KeyfoldError {
  return new KeyfoldError('RESNAPSHOT_UNANSWERED', {
    message: `A finished snapshot leaves out ${count} that the destination holds, such as ${JSON.stringify(example.toString())}. The events can't tell whether they were deleted or filtered out.`,
    remedy: 'Answer with --resnapshot sweep to delete them, or --resnapshot keep to leave them.',
  })
}
