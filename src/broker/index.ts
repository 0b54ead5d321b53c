// A single-node broker that speaks Kafka's protocol, on a socket or inside the process.
import type { Duplex } from 'node:stream'
import { formatAddress } from '../base/address.js'
import { systemClock } from '../base/clock.js'
import { KeyfoldError } from '../base/errors.js'
import { lazy } from '../base/lazy.js'
import { silentLogger } from '../base/logger.js'
import { type LogStore, openLogStore } from '../log/index.js'
import { openCoordinators } from './coordinators.js'
import * as allHandlers from './handlers/index.js'
import { type BrokerStats, Connections } from './net/connections.js'
import { type Listener, prepareListener } from './net/listener.js'
import { createPipe } from './net/pipe.js'
import { Router } from './net/router.js'
import { type BrokerOptions, limitsOf, policyOf } from './options.js'
import { announceServing, withdrawServing } from './serving-file.js'

export type { BrokerLimits } from './limits.js'
export type { BrokerStats } from './net/connections.js'
export type { BrokerOptions, ListenOptions } from './options.js'

export interface Broker extends AsyncDisposable {
  /** The `host:port` that it listens on, if it does. */
  readonly address: string | undefined
  /** The same, as a program on this machine reaches it. */
  readonly localAddress: string | undefined
  /** Topics and partitions, with their counters and the cleaner's state. */
  readonly logs: LogStore
  /**
   * A connection inside this process. It runs the same code as a socket, and needs no listener and no login.
   * A chunk's memory is reused after its `data` event: copy what you keep.
   */
  connect(): Duplex
  stats(): BrokerStats
  /** Applies what is due by the clock now (time-outs, retention, cleaning), and waits for it. */
  runMaintenance(): Promise<void>
  /** Closes every connection. Clients may connect again. */
  dropConnections(): void
  /** Closes every connection, finishes the writes under way and frees the folder. May be called twice. */
  close(): Promise<void>
}

/** What an in-process client is told when there is no listener. It has no use for an address. */
const NOWHERE = { host: 'embedded', port: 0 }

/** Runs every step, last first, even if one fails. */
async function unwind(steps: (() => unknown)[]): Promise<void> {
  const step = steps.pop()
  if (!step) return
  try {
    await step()
  } finally {
    await unwind(steps)
  }
}

/** Opens the data folder and, given `listen`, a port. Resolves once requests are answered. */
export async function startBroker(options: BrokerOptions): Promise<Broker> {
  const { dir, clock = systemClock, logger = silentLogger, initialRebalanceDelayMs = 3000 } = options
  const { cleaner, minSegmentBytes, onFsync, fileSystem } = options
  const limits = limitsOf(options)
  const policy = policyOf(options)
  const listen = options.listen && (await prepareListener(options.listen, limits, logger))
  const cleanUps: (() => unknown)[] = []
  try {
    const logs = await openLogStore({ dir, clock, logger, cleaner, minSegmentBytes, onFsync, fileSystem })
    cleanUps.push(() => logs.close())
    // The folder is ours now, so a note in it was left by a process that died.
    await withdrawServing(logs.dir)
    const coordinators = await openCoordinators({ logs, clock, logger, initialRebalanceDelayMs })
    cleanUps.push(() => coordinators.close())
    const router = new Router(Object.values(allHandlers), options)
    const connections = new Connections({ logs, clock, logger, coordinators, policy }, router, limits)
    cleanUps.push(() => connections.close())

    const listener: Listener | undefined = await listen?.((peer) => connections.accept(peer))
    if (listener) {
      cleanUps.push(listener.close, () => withdrawServing(logs.dir))
      // A broker on a full disk must still start, so that its topics can be read and deleted.
      await announceServing(logs.dir, {
        address: formatAddress(listener.local),
        clusterId: logs.clusterId,
        pid: process.pid,
        tls: Boolean(options.listen?.tls),
        sasl: Boolean(options.listen?.users),
      }).catch((err) => logger.warn({ err }, 'Commands will need --brokers, since serving.json could not be written'))
    }

    let isClosed = false
    const close = lazy(() => {
      isClosed = true
      return unwind(cleanUps)
    })
    return {
      address: listener && formatAddress(listener.endpoint),
      localAddress: listener && formatAddress(listener.local),
      logs,
      connect() {
        if (isClosed) {
          throw new KeyfoldError('BROKER_CLOSED', {
            message: `The broker on ${logs.dir} is closed.`,
            remedy: 'Start it again.',
          })
        }
        const [near, stream] = createPipe()
        const advertised = listener?.local ?? NOWHERE
        connections.accept({ stream, clientHost: '127.0.0.1', advertised, isInProcess: true })
        return near
      },
      stats: () => connections.stats(),
      async runMaintenance() {
        // Time-outs first: a transaction that they abort no longer holds the cleaner back.
        await coordinators.tick()
        await logs.runMaintenance()
      },
      dropConnections: () => connections.dropAll(),
      close,
      [Symbol.asyncDispose]: close,
    }
  } catch (error) {
    await unwind(cleanUps)
    throw error
  }
}
