import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { connect, type Keyfold } from '../../../src/index.js'
import { scanTopic } from '../../../src/inspect/scan.js'
import { keyfold } from '../../support/cli.js'
import {
  alarming,
  expectFault,
  expectNearMiss,
  FAULTY,
  HEALTHY,
  makeTopic,
  NEAR_MISSES,
  times,
} from '../../support/inspect.js'
import { javaProgram } from '../../support/java.js'
import { uniqueName } from '../../support/names.js'
import { sharedDataDir, tempDir } from '../../support/paths.js'
import { sharedKafka } from '../../support/shared-kafka.js'
import { waitFor } from '../../support/wait.js'

let kf: Keyfold
beforeAll(async () => {
  kf = await connect({ brokers: sharedKafka() })
})
afterAll(() => kf.close())

test.concurrent.each(FAULTY)('on Apache Kafka, $id is found: $title', (spec) => expectFault(kf, spec))
test.concurrent.each(NEAR_MISSES)('on Apache Kafka, $id is not found: $title', (spec) => expectNearMiss(kf, spec))
test.concurrent.each(HEALTHY)('on Apache Kafka, no warning: $title', (spec) => expectNearMiss(kf, spec))

test.each(['keyfold', 'Apache Kafka'])(
  'a real change history is healthy on %s, and matches its tree',
  async (broker) => {
    using dir = tempDir('inspect')
    const where = broker === 'keyfold' ? ['--data', dir.path] : ['--brokers', sharedKafka()]
    const [history, tree] = ['kafka-history.jsonl.gz', 'kafka-tree.jsonl.gz'].map((name) => join(sharedDataDir, name))
    async function expectHealthy(topic: string, records: number) {
      const report = JSON.parse((await keyfold([...where, 'doctor', topic, '--compare', tree, '--json'])).stdout)
      expect(alarming(report.findings)).toEqual([])
      expect(report).toMatchObject({ stats: { records, liveKeys: 6519 }, comparison: { matching: 6519 } })
    }
    const [changes, files] = [uniqueName('history'), uniqueName('tree')]
    await keyfold([...where, 'load', changes, history, '--partitions', '6'])
    await keyfold([...where, 'load', files, tree])
    await expectHealthy(changes, 98_257)
    await expectHealthy(files, 6519)
    if (broker !== 'keyfold') return
    await keyfold([...where, 'compact', changes])
    await expectHealthy(changes, 10_061)
  },
)

test("a Kafka Streams application's changelog and repartition topic raise no warning", async () => {
  const config = { 'cleanup.policy': 'delete' }
  const input = await makeTopic(kf, { partitions: 2, config, rows: times(3000, (i) => [`${i}`, `word-${i % 150}`]) })
  const output = await makeTopic(kf, { partitions: 2, config, rows: [] })
  const id = uniqueName('counting')
  using state = tempDir('streams')
  await using app = (await javaProgram('CountingApp.java')).launch([sharedKafka(), id, input, output, state.path])
  await waitFor(async () => (await scanTopic(kf.cluster, output)).records === 3000, {
    what: () => app.stderr,
    intervalMs: 500,
  })
  await waitFor(async () => (await scanTopic(kf.cluster, `${id}-counts-changelog`)).records === 3000)

  const changelog = await kf.doctor(`${id}-counts-changelog`)
  expect(alarming(changelog.findings)).toEqual([])
  expect(changelog).toMatchObject({
    stats: { liveKeys: 150, replaced: 2850 },
    notes: [expect.stringContaining('not JSON')],
  })
  expect(alarming((await kf.doctor(`${id}-counts-changelog`, { valueFormat: 'int64' })).findings)).toEqual([])
  expect(alarming((await kf.doctor(`${id}-counts-repartition`)).findings)).toEqual([])
  expect((await kf.keys(`${id}-counts-changelog`)).placement.partitioner).toBe('java')
})
