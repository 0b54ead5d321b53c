import { serveKeyfold } from '../../support/cli.js'
import { tempDir } from '../../support/paths.js'
import { sharedKafka } from '../../support/shared-kafka.js'

export const BROKERS = ['Apache Kafka', 'keyfold serve'] as const

export async function openBroker(name: (typeof BROKERS)[number]): Promise<AsyncDisposable & { address: string }> {
  if (name === 'Apache Kafka') return { address: sharedKafka(), [Symbol.asyncDispose]: async () => {} }
  const dir = tempDir('serve')
  const server = await serveKeyfold(dir.path, ['--console-port', '0'])
  return { address: server.address, [Symbol.asyncDispose]: () => server.stop().then(dir.remove) }
}
