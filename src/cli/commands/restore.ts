import { KeyfoldError } from '../../base/errors.js'
import type { Formats } from '../../files/formats/format.js'
import { rawCodecs } from '../../files/formats/raw-codecs.js'
import type { LineWriter } from '../../files/write/line-writer.js'
import { counted } from '../../inspect/words.js'
import type { Copy } from '../../table/copies.js'
import type { ReadonlyTable } from '../../table/readonly-table.js'
import type { MemoryStore } from '../../table/stores/memory-store.js'
import { keysOnly, valuesOnlyOf } from '../../table/stores/partial.js'
import type { Cli } from '../cli.js'
import { type MonitorOptions, monitor } from '../http/monitor.js'
import { storeOf } from '../options/store-option.js'
import { lineWriterFor } from '../output/lines.js'
import { readTable } from '../output/table-progress.js'

interface Options extends MonitorOptions {
  store?: string
  prefix?: string
  follow?: boolean
  count?: boolean
  asOf?: string
  startFrom?: string
  keepExpired?: boolean
  allowMissedDeletes?: boolean
}

export async function restore(cli: Cli, topic: string, options: Options): Promise<void> {
  const { keyFormat, valueFormat } = await cli.formats(topic)
  if (options.asOf !== undefined) return restoreAsOf(cli, topic, { keyFormat, valueFormat }, options.asOf, options)
  const { startFrom, keepExpired, allowMissedDeletes } = options
  const store = await storeOf(topic, options)
  const probes = await monitor(cli, options)
  const table = await readTable<boolean>(cli, topic, {
    ...rawCodecs(keyFormat, startFrom === undefined ? undefined : valueFormat),
    startFrom,
    keepExpired,
    allowMissedDeletes,
    store: store?.option ?? (options.count ? keysOnly() : undefined),
    metrics: probes.metrics,
  })
  probes.notReady = () => {
    const { state, staleMs } = table.status
    return state !== 'ready' ? state : staleMs > 0 ? 'stale' : undefined
  }
  if (store) cli.say(`The store ${store.name} has the ${counted(table.size, 'key')} of "${topic}" ${cli.where}.`)
  if (options.count) return cli.print({ topic, count: table.size }, () => String(table.size))
  const lines = lineWriterFor(cli, { keyFormat, valueFormat })
  if (store) return options.follow ? table.supervisor.until(() => false, cli.signal) : print(cli, lines, table.copies())
  if (options.follow) return printChanges(cli, lines, table)
  await printState(cli, lines, (await table.supervisor.detach(cli.signal)) as MemoryStore)
}

/** Prints the keys that are known, and then fails if any are not. */
async function restoreAsOf(cli: Cli, topic: string, formats: Formats, time: string, { count }: Options): Promise<void> {
  const { stateAsOf, checkExact } = await import('../as-of.js')
  const state = await stateAsOf(cli, topic, formats.keyFormat, time, count ? { sieve: valuesOnlyOf(() => false) } : {})
  if (!count) await printState(cli, lineWriterFor(cli, formats), state.store)
  checkExact(state)
  if (count) await cli.print({ topic, count: state.store.size }, () => String(state.store.size))
}

async function printState(cli: Cli, lines: LineWriter, state: MemoryStore): Promise<void> {
  // The connection closes first, so that a `load` at the other end of a pipe can have the data folder.
  await (await cli.connect()).close()
  await (lines.needsSchemas ? print(cli, lines, state.scan()) : printInPlace(cli, lines, state))
}

async function printInPlace(cli: Cli, lines: LineWriter, state: MemoryStore): Promise<void> {
  for (const _ of state.visitLive(lines.addAt.bind(lines))) {
    if (!lines.isFull) continue
    await cli.write(lines.take())
    cli.signal.throwIfAborted()
  }
  await cli.write(lines.take())
}

async function print(cli: Cli, lines: LineWriter, chunks: Iterable<Copy[]> | AsyncIterable<Copy[]>): Promise<void> {
  for await (const chunk of chunks) {
    for (const { key, value } of chunk) {
      const loading = lines.prepare(key, value)
      if (loading) await loading
      lines.add(key, value)
      if (lines.isFull) await cli.write(lines.take())
    }
    cli.signal.throwIfAborted()
  }
  await cli.write(lines.take())
}

async function printChanges(cli: Cli, lines: LineWriter, table: ReadonlyTable<Buffer, Buffer, boolean>): Promise<void> {
  const failure = new AbortController()
  const signal = AbortSignal.any([cli.signal, failure.signal])
  let idle: NodeJS.Immediate | undefined
  let writing: Promise<void> | undefined
  /** Changes come in bursts within one turn of the event loop, and each burst is one write. */
  const flush = (): void => {
    clearImmediate(idle)
    idle = undefined
    // A copy, since more lines may come before it is written.
    writing = cli.write(Buffer.from(lines.take())).catch((error) => failure.abort(error))
  }
  try {
    for await (const change of table.watch({ initial: true, signal })) {
      if (change.type === 'reset') throw historyEnded(table.topic, change.reason)
      const value = change.type === 'set' ? change.value : null
      const loading = lines.prepare(change.key, value)
      if (loading) await loading
      lines.add(change.key, value)
      if (lines.isFull) flush()
      if (writing) await writing
      writing = undefined
      idle ??= setImmediate(flush)
    }
  } finally {
    flush()
    await writing
  }
  signal.throwIfAborted()
}

function historyEnded(topic: string, reason: string): KeyfoldError {
  return new KeyfoldError('HISTORY_ENDED', {
    message: `The lines printed so far no longer describe "${topic}" (${reason}).`,
    remedy: 'Discard them, and run it again.',
    details: { topic, reason },
  })
}
