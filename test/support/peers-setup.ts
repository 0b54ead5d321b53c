import { fetchCommitted } from '../../src/client/groups/offsets.js'
import { TransactionalWriter } from '../../src/client/write/transactions.js'
import { connect } from '../../src/index.js'
import { startKafka } from './kafka.js'

/** Kafka makes its coordinators' topics on first use, which some clients don't wait out. No test should be the first. */
async function startCoordinators(brokers: string[]): Promise<void> {
  await using kf = await connect({ brokers })
  await kf.topics.create('warm-up', { policy: 'delete' })
  await fetchCommitted(kf.cluster, 'warm-up', 'warm-up')
  await (await TransactionalWriter.open(kf.cluster, { transactionalId: 'warm-up' })).close()
}

/** Vitest's global set-up for the peer tests: one Apache Kafka for all, unless KEYFOLD_TEST_KAFKA names one. */
export default async function setup(): Promise<(() => Promise<void>) | undefined> {
  if (process.env.KEYFOLD_TEST_KAFKA) return undefined
  const kafka = await startKafka()
  await startCoordinators(kafka.brokers)
  process.env.KEYFOLD_TEST_KAFKA = kafka.bootstrap
  return kafka.stop
}
