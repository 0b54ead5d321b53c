import type { Clock } from './base/clock.js'
import { KeyfoldError } from './base/errors.js'
import type { Logger } from './base/logger.js'
import { Cluster } from './client/cluster.js'
import { parseAddress } from './client/net/address.js'
import type { Address, SecurityOptions } from './client/net/options.js'
import { Keyfold } from './keyfold.js'

interface CommonOptions {
  clientId?: string
  /** The time for record timestamps and the ghost guard. Tests share the test kit's. */
  clock?: Clock
  /** A pino logger, or one like it. Without one keyfold is silent. */
  logger?: Logger
  /** How long an operation retries faults that may pass. Default 60,000. */
  retryForMs?: number
  /** Cancels the connecting. */
  signal?: AbortSignal
}

export interface ClusterConnectOptions extends CommonOptions, SecurityOptions {
  /** `host:port` of one or more brokers, as a list or separated by commas. */
  brokers: readonly string[] | string
  dir?: undefined
  /** @internal */
  via?: Address
  /** @internal */
  fetchBytes?: number
}

export interface EmbeddedConnectOptions extends CommonOptions {
  /** The data folder of a broker that runs in this process. It is created if missing. */
  dir: string
  /** Also listen on loopback, for other tools. `true` picks a free port: see `address`. */
  listen?: boolean | { port: number }
  brokers?: undefined
}

export type ConnectOptions = ClusterConnectOptions | EmbeddedConnectOptions

/** Connects to a Kafka cluster, given `brokers`, or starts a broker in this process, given `dir`. */
export async function connect(options: ConnectOptions): Promise<Keyfold> {
  const { brokers, dir } = options ?? {}
  if (!brokers?.length === !dir) {
    throw new KeyfoldError('INVALID_OPTION', {
      message: `connect() needs either brokers or dir, and was given ${dir ? 'both' : 'neither'}.`,
      remedy: "Pass { brokers: ['host:9092'] } for a cluster, or { dir: './data' } for an embedded broker.",
    })
  }
  if (options.dir) return embed(options as EmbeddedConnectOptions)
  const seeds = [brokers ?? []]
    .flat()
    .flatMap((list) => list.split(','))
    .map(parseAddress)
  return new Keyfold(await Cluster.connect({ ...options, seeds }, options.signal))
}

async function embed({ dir, listen, signal, ...options }: EmbeddedConnectOptions): Promise<Keyfold> {
  const { startBroker } = await import('./broker/index.js')
  const broker = await startBroker({
    dir,
    clock: options.clock,
    logger: options.logger,
    listen: listen ? { port: listen === true ? 0 : listen.port } : undefined,
    // The members of a group are all in this process, and there is no fleet to wait for.
    initialRebalanceDelayMs: 0,
  })
  try {
    const seeds = [{ host: 'embedded', port: 0 }]
    return new Keyfold(await Cluster.connect({ ...options, seeds, dial: () => broker.connect() }, signal), broker)
  } catch (error) {
    await broker.close()
    throw error
  }
}
