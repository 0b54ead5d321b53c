import { startKafka } from './kafka.js'

/** Vitest's global set-up for the peer tests: one Apache Kafka for all, unless KEYFOLD_TEST_KAFKA names one. */
export default async function setup(): Promise<(() => Promise<void>) | undefined> {
  if (process.env.KEYFOLD_TEST_KAFKA) return undefined
  const kafka = await startKafka()
  process.env.KEYFOLD_TEST_KAFKA = kafka.bootstrap
  return kafka.stop
}
