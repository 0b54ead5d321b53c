// set, get and delete.
import { describePlace, isKeyfoldError, KeyfoldError, problemOf } from '../../base/errors.js'
import { invalidOption } from '../../base/options.js'
import type { Format } from '../../files/formats/format.js'
import { rawCodecs } from '../../files/formats/raw-codecs.js'
import type { Conditions } from '../../table/conditional/conditions.js'
import { identityOf } from '../../table/key-rules.js'
import type { Entry } from '../../table/readonly-table.js'
import { keysOnly, oneKey } from '../../table/stores/partial.js'
import type { Cli } from '../cli.js'
import { checkKeyFormat, encodeArgument } from '../options/key-argument.js'
import { readTable, tableProgress } from '../output/table-progress.js'
import { withoutControls } from '../output/text.js'

interface WriteFlags extends Conditions {
  allowExpiry?: boolean
}

export async function get(cli: Cli, topic: string, keyText: string, { asOf }: { asOf?: string }): Promise<void> {
  const { keyFormat, valueFormat } = await cli.formats(topic)
  await cli.connect()
  const key = await encodeArgument(keyFormat, 'key', keyText)
  const entry =
    asOf === undefined
      ? await currentEntry(cli, topic, keyFormat, key)
      : await (await import('../as-of.js')).valueAsOf(cli, topic, keyFormat, asOf, key)
  if (!entry) {
    await checkKeyFormat(cli, topic, keyFormat, key)
    cli.say(
      `The key ${JSON.stringify(keyText)} ${asOf === undefined ? `is not in "${topic}"` : `was not in "${topic}" at that time`}.`,
    )
    return cli.markFailed()
  }
  const { value, partition, offset, timestamp } = entry
  await valueFormat.codec.prepareDecode?.(value, 0, value.length)
  if (cli.options.json) {
    const lines = (await import('../output/lines.js')).lineWriterFor(cli, { keyFormat, valueFormat })
    lines.add(key, value, `,"partition":${partition},"offset":${offset},"timestamp":${timestamp}`)
    return cli.write(lines.take())
  }
  const text = decode(valueFormat, topic, entry)
  await cli.write(`${process.stdout.isTTY ? withoutControls(text) : text}\n`)
}

async function currentEntry(
  cli: Cli,
  topic: string,
  keyFormat: Format,
  key: Buffer,
): Promise<Entry<Buffer, Buffer> | undefined> {
  const store = oneKey(identityOf(keyFormat.codec, key))
  const table = await readTable(cli, topic, { ...rawCodecs(keyFormat), store })
  return table.entry(key)
}

export async function set(cli: Cli, topic: string, key: string, value: string, flags: WriteFlags): Promise<void> {
  if (cli.options.valueFormat === 'json' && value.trim() === 'null') {
    throw invalidOption('The value is null.', 'Use "keyfold delete" to remove a key.')
  }
  await write(cli, topic, key, value, flags)
}

export function remove(cli: Cli, topic: string, key: string, flags: WriteFlags): Promise<void> {
  return write(cli, topic, key, null, flags)
}

async function write(
  cli: Cli,
  topic: string,
  keyText: string,
  valueText: string | null,
  flags: WriteFlags,
): Promise<void> {
  const { signal } = cli
  const { keyFormat, valueFormat } = await cli.formats(topic)
  // First, so that a mistyped name registers no schema.
  const kf = await cli.connect({ topic })
  const key = await encodeArgument(keyFormat, 'key', keyText)
  const table = await kf.table(topic, {
    ...rawCodecs(keyFormat),
    store: keysOnly(identityOf(keyFormat.codec, key)),
    partitioner: cli.options.partitioner,
    allowExpiry: flags.allowExpiry,
    // Durable is enough, since this table is about to close.
    visibleWithinMs: 0,
    signal,
    onProgress: tableProgress(cli, topic),
  })
  const value = valueText === null ? null : await encodeArgument(valueFormat, 'value', valueText)
  const { ifAbsent, ifOffset } = flags
  const { partition, offset } = await table.writeDurably(key, value, { ifAbsent, ifOffset, signal })
  cli.say(`Wrote ${value ? 'a value' : 'a tombstone'} to "${topic}" ${cli.where}.`)
  await cli.print({ topic, partition, offset }, () => `partition ${partition}, offset ${offset}`)
}

function decode(format: Format, topic: string, { value, partition, offset }: Entry<Buffer, Buffer>): string {
  try {
    return format.toText(value)
  } catch (cause) {
    const place = { topic, partition, offset }
    const isSchemaAtFault = isKeyfoldError(cause, 'SCHEMA_NOT_FOUND', 'INVALID_SCHEMA')
    throw new KeyfoldError('DECODE_FAILED', {
      message: `The value at ${describePlace(place)} ${isSchemaAtFault ? 'has no usable schema' : `is not in the ${format.name} format`}. ${problemOf(cause)}`,
      remedy: isSchemaAtFault ? cause.remedy : 'Name its format with --value-format; base64 fits any.',
      details: place,
    })
  }
}
