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

export function valueUnknown(column: string, why: string, otherRemedy = ''): KeyfoldError {
  return new KeyfoldError('VALUE_UNKNOWN', {
    message: `The value of the column "${column}" is unknown: ${why}.`,
    remedy: `Set REPLICA IDENTITY FULL on the table, take a new snapshot and use --rebuild; or leave the column out with --columns.${otherRemedy}`,
    details: { column },
  })
}

export function nullInDoubt(column: string, why: string): KeyfoldError {
  return valueUnknown(
    column,
    `for some types Debezium writes null both for NULL and for a large value that has not changed, and ${why}`,
    ` If the table has REPLICA IDENTITY FULL, or the column is text, bytea, or an array of text, varchar, json, bytea, integer, bigint, date or uuid, say --type "${column}=nullable". The connector's column.propagate.source.type says that of arrays by itself.`,
  )
}

export function decimalInDoubt(column: string): KeyfoldError {
  return settingNeeded(
    `The column "${column}" may hold a decimal in base64, and without a schema neither that nor its scale can be told.`,
    `Set schemas.enable=true on the converters; or say what it is, with --type "${column}=decimal(2)" or --type "${column}=plain". If the connector has decimal.handling.mode=string, say --type "*=plain". After naming a decimal in a projection that has written rows, use --rebuild.`,
    { column },
  )
}

export function rowsLeftOut(count: string, example: Buffer): KeyfoldError {
  return new KeyfoldError('RESNAPSHOT_UNANSWERED', {
    message: `A finished snapshot leaves out ${count} that the destination holds, such as ${JSON.stringify(example.toString())}. The events can't tell whether they were deleted or filtered out.`,
    remedy: 'Answer with --resnapshot sweep to delete them, or --resnapshot keep to leave them.',
  })
}
