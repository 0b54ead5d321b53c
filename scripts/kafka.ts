import { once } from 'node:events'
import { Command, Option } from 'commander'
import { KAFKA_VERSION } from '../test/support/java.js'
import { startKafka } from '../test/support/kafka.js'

const options = new Command('npm run kafka --')
  .description('Resolves Apache Kafka through Maven and runs it on loopback until interrupted. Its data is temporary.')
  .option('--port <port>', "the first broker's port", '9092')
  .addOption(new Option('--brokers <count>', 'size of the cluster').choices(['1', '3']).default('1'))
  .option('--kafka-version <version>', 'the release to run', KAFKA_VERSION)
  .option('--no-quick', "keep Kafka's default cleaner pauses, rebalance delay and JVM flags")
  .parse()
  .opts()

console.error(`Starting Apache Kafka ${options.kafkaVersion}; the first start downloads it.`)
await using kafka = await startKafka({
  version: options.kafkaVersion,
  brokers: options.brokers === '3' ? 3 : 1,
  port: Number(options.port),
  quick: options.quick,
})
console.log(`listening on ${kafka.bootstrap}`)

const crashes = kafka.nodes.map(({ id }) => kafka.child(id).exited.then(() => kafka.child(id).describe()))
const interrupts = ['SIGINT', 'SIGTERM'].map((signal) => once(process, signal).then(() => undefined))
const crash = await Promise.race([...crashes, ...interrupts])
if (crash) {
  console.error(`A broker ended: ${crash}`)
  process.exitCode = 1
}
