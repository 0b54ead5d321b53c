import { launchKeyfold, serveKeyfold } from '../../support/cli.js'
import { tempDir } from '../../support/paths.js'
import type { Child, LaunchOptions } from '../../support/process.js'
import { sharedKafka } from '../../support/shared-kafka.js'

export interface Served extends AsyncDisposable {
  /** The broker's. */
  address: string
  url: string
  child: Child
}

export async function consoleUrl(child: Child): Promise<string> {
  return (await child.waitForOutput(/^console at (\S+)\n/m))[1]
}

/** `keyfold serve` on a new folder. */
export async function serveWithConsole(
  args: string[] = [],
  options?: LaunchOptions,
): Promise<Served & { dir: string }> {
  const dir = tempDir('console')
  const child = await serveKeyfold(dir.path, args, options)
  const stop = () => child.stop().then(dir.remove)
  return { address: child.address, url: await consoleUrl(child), child, dir: dir.path, [Symbol.asyncDispose]: stop }
}

/** `keyfold console`, by default on the shared Apache Kafka. */
export async function consoleOn(args: string[], address = sharedKafka(), options?: LaunchOptions): Promise<Served> {
  const child = await launchKeyfold(['console', '--brokers', address, '--port', '0', ...args], options)
  return { address, url: await consoleUrl(child), child, [Symbol.asyncDispose]: () => child[Symbol.asyncDispose]() }
}
