import { sleep } from '../../base/async.js'
import { isKeyfoldError, problemOf } from '../../base/errors.js'
import { invalidOption } from '../../base/options.js'
import { rawCodecs } from '../../files/formats/raw-codecs.js'
import { counted } from '../../inspect/words.js'
import { isFull } from '../../table/snapshots/names.js'
import { listSnapshots } from '../../table/snapshots/publish.js'
import type { Cli } from '../cli.js'
import { type MonitorOptions, monitor } from '../http/monitor.js'
import { parseDuration } from '../options/duration.js'
import { storeOf } from '../options/store-option.js'
import { readTable } from '../output/table-progress.js'

interface Options extends MonitorOptions {
  every?: string
  keep?: number
  keepExpired?: boolean
  allowMissedDeletes?: boolean
  store?: string
}

/** A timer takes no more. */
const MAX_EVERY_MS = 24 * 86_400_000

export async function snapshot(cli: Cli, topic: string, location: string, options: Options): Promise<void> {
  const { keep, keepExpired, allowMissedDeletes } = options
  const { signal } = cli
  const everyMs = options.every === undefined ? undefined : parseDuration('--every', options.every)
  if (everyMs !== undefined && (everyMs === 0 || everyMs > MAX_EVERY_MS))
    throw invalidOption(`--every is "${options.every}".`, 'Give a time from 1ms to 24d.')
  const { keyFormat, valueFormat } = await cli.formats(topic)
  const store = await storeOf(topic, options)
  const probes = await monitor(cli, options)
  // This also finds a location that is out of reach before the topic is read, rather than after.
  const earlier = await listSnapshots(topic, location, signal)
  const isFirst = !earlier.some(({ series }) => !keepExpired || isFull(series))
  if (isFirst && keepExpired && !store)
    cli.say(`${location} has no expired keys of "${topic}" yet. Starting from the log.`)
  const table = await readTable<boolean>(cli, topic, {
    ...rawCodecs(keyFormat, valueFormat),
    store: store?.option,
    startFrom: isFirst ? undefined : location,
    keepExpired,
    allowMissedDeletes,
    metrics: probes.metrics,
  })
  const publish = async (): Promise<void> => {
    const saved = await table.saveSnapshot(location, { keep, signal })
    probes.notReady = () => (table.status.state === 'ready' ? undefined : table.status.state)
    await cli.print({ topic, ...saved }, () => `Published ${counted(saved.keys, 'key')} as ${saved.snapshot}`)
  }
  let startedAt = performance.now()
  await publish()
  while (everyMs !== undefined) {
    const stopped = AbortSignal.any([signal, table.supervisor.stopped])
    await sleep(Math.max(0, startedAt + everyMs - performance.now()), stopped)
    startedAt = performance.now()
    // What has worked once may well work again, and the table is worth keeping until then.
    await publish().catch((error) => {
      if (stopped.aborted || isKeyfoldError(error, 'SNAPSHOT_CONFLICT', 'OUTPUT_FAILED')) throw error
      probes.notReady = () => 'the last snapshot failed'
      if (cli.logger) cli.logger.error({ topic, problem: problemOf(error) }, 'could not publish a snapshot')
      else cli.say(`${problemOf(error)} Trying again in ${options.every}.`)
    })
  }
}
