// The client against a cluster under ZooKeeper that was upgraded without raising its inter-broker protocol.
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { connect } from '../../../src/index.js'
import { NO_UUID } from '../../../src/protocol/schema.js'
import { javaClass, kafkaDependencies, log4jFlag, propertiesText, QUICK_JVM } from '../../support/java.js'
import { tempDir } from '../../support/paths.js'
import { freePorts } from '../../support/ports.js'
import { waitFor } from '../../support/wait.js'

const dependencies = kafkaDependencies('3.9.1')

async function start(dir, mainClass, properties, readyLine) {
  const file = join(dir, `${mainClass}.properties`)
  await writeFile(file, propertiesText(properties))
  const jvmArgs = [...QUICK_JVM, await log4jFlag(dir, 'INFO')]
  const child = (await javaClass(mainClass, { dependencies, jvmArgs })).launch([file])
  try {
    await child.waitForOutput(readyLine, 120_000)
    return child
  } catch (error) {
    await child.stop('SIGKILL')
    throw error
  }
}

test('a table works where the broker offers fetches by topic id, but its topics have none', async () => {
  using dir = tempDir('zookeeper')
  const [keeperPort, port] = await freePorts(2)
  await using _keeper = await start(
    dir.path,
    'org.apache.zookeeper.server.ZooKeeperServerMain',
    {
      dataDir: join(dir.path, 'keeper'),
      clientPortAddress: '127.0.0.1',
      clientPort: keeperPort,
      'admin.enableServer': false,
    },
    /binding to port/,
  )
  await using _broker = await start(
    dir.path,
    'kafka.Kafka',
    {
      'zookeeper.connect': `127.0.0.1:${keeperPort}`,
      'inter.broker.protocol.version': '2.7',
      listeners: `PLAINTEXT://127.0.0.1:${port}`,
      'log.dirs': join(dir.path, 'data'),
      'controlled.shutdown.enable': false,
    },
    /KafkaServer id=\d+\] started/,
  )
  await using kf = await connect({ brokers: `127.0.0.1:${port}`, retryForMs: 20_000 })
  await waitFor(async () => (await kf.cluster.metadata([])).brokers.length > 0)
  const table = await kf.table('t', { create: { partitions: 2 } })
  expect((await kf.topics.describe('t')).id).toBe(NO_UUID)
  await Promise.all([table.set('fig', 1), table.set('yam', 2), table.delete('yam')])
  expect(Object.fromEntries(await kf.table('t'))).toEqual({ fig: 1 })
}, 300_000)
