// Opens the console's port, by itself or beside a broker. Its routes and its work are loaded only when asked for.
import { join } from 'node:path'
import type { SecureContextOptions } from 'node:tls'
import { Pacer, sleep } from '../../base/async.js'
import { lazy } from '../../base/lazy.js'
import type { Logger } from '../../base/logger.js'
import type { Broker, ListenOptions } from '../../broker/index.js'
import type { BrokerMetrics } from '../../broker/metrics.js'
import { parseAddress } from '../../client/net/address.js'
import type { ClusterConnectOptions } from '../../connect.js'
import { ChildApi } from '../../console/child-api.js'
import { listen } from '../../console/http/listen.js'
import { isLoopbackName } from '../../console/http/loopback.js'
import type { Api, ConsoleParts, Site } from '../../console/http/site.js'
import { TREND_INTERVAL_MS, TREND_TOPICS } from '../../console/limits.js'
import { Trends } from '../../console/trends.js'
import type { Cli } from '../cli.js'
import { DEFAULT_CONSOLE_PORT } from '../options/http-options.js'
import type { GlobalOptions } from '../program.js'
import { keptToken } from './access.js'
import { newRegistry } from './monitor.js'

export interface WorkerSetup {
  globals: GlobalOptions
  broker: ClusterConnectOptions
  where: string
}

export interface ConsoleOptions {
  consoleHost: string
  consolePort?: number
  tokenFile?: string
}

/** The port closes when the command ends. */
export async function serveConsole(
  cli: Cli,
  { consoleHost: host, consolePort, tls }: ConsoleOptions & { tls?: SecureContextOptions },
  { api, trends, ...site }: Site & Omit<ConsoleParts, 'pageDir'>,
): Promise<void> {
  const options = { host, port: consolePort ?? DEFAULT_CONSOLE_PORT, orAnyPort: consolePort === undefined, tls }
  const pageDir = new URL('console/', import.meta.url)
  const { url, close } = await listen(options, { ...site, console: { api, trends, pageDir } })
  cli.onClose(close)
  await cli.print({ console: url }, () => `console at ${url}`)
}

interface Served {
  broker: Broker
  listen: ListenOptions
  metrics: BrokerMetrics
  logger: Logger
  token: string | undefined
}

export async function serveBeside(cli: Cli, options: ConsoleOptions, served: Served): Promise<void> {
  const { broker, listen, logger } = served
  const isLocal = isLoopbackName(options.consoleHost)
  let { token } = served
  if (!token && (listen.users || !isLocal)) {
    const file = join(broker.logs.dir, 'token')
    token = await keptToken(file)
    logger.info({ file }, 'The console and /metrics need the token in this file')
  }
  const metrics = lazy(async () => {
    const registry = await newRegistry()
    await served.metrics.addTo(registry, broker)
    return registry
  })
  const api = childApi(cli, served)
  const trends = new Trends()
  const notReady = (): string | undefined => (cli.signal.aborted ? 'stopping' : undefined)
  // A broker on a free port is one of several, so its console leaves the usual port alone too.
  const consolePort = options.consolePort ?? (listen.port === 0 ? 0 : undefined)
  const tls = isLocal ? undefined : listen.tls
  await serveConsole(cli, { ...options, consolePort, tls }, { token, logger, notReady, metrics, api, trends })
  cli.onClose(() => api.close())
  sampleTrends(broker, trends, cli.signal).catch(
    (err) => cli.signal.aborted || logger.error({ err }, 'Sampling failed'),
  )
}

function childApi(cli: Cli, { broker, listen }: Served): Api {
  const address = broker.localAddress as string
  const [[username, password] = []] = Object.entries(listen.users ?? {})
  const setup: WorkerSetup = {
    globals: { ...cli.options, data: broker.logs.dir },
    where: `at ${broker.address}`,
    broker: {
      brokers: address,
      via: parseAddress(address),
      // The only peer is this process's own port, whose certificate is made out to some other name.
      tls: listen.tls && { rejectUnauthorized: false },
      sasl: username && password ? { mechanism: 'PLAIN', username, password } : undefined,
    },
  }
  return new ChildApi({ script: process.argv[1], args: ['console-worker'], setup })
}

async function sampleTrends({ logs }: Broker, trends: Trends, signal: AbortSignal): Promise<never> {
  for (;;) {
    const pacer = new Pacer()
    for (const topic of logs.topics().slice(0, TREND_TOPICS)) {
      if (pacer.due) await pacer.rest()
      const samples = topic.partitions.map((log) => ({
        sizeBytes: log.sizeBytes,
        dirtyRatio: log.describe().dirtyRatio,
      }))
      trends.record(topic, Date.now(), samples)
    }
    await sleep(TREND_INTERVAL_MS, signal)
  }
}
