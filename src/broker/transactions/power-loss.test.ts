import { expect, test } from 'vitest'
import { batchOf, openTestStore, readCommitted, seededRandom, testLog } from '../../../test/support/log.js'
import { silentLogger } from '../../base/logger.js'
import { Attribute } from '../../protocol/batch.js'
import { Code } from '../../protocol/codes.js'
import { openCoordinators } from '../coordinators.js'
import { NO_PRODUCER } from './transaction.js'

const OUTSIDER = { groupId: 'g', generationId: -1, memberId: '', groupInstanceId: null }
const COMMITS = [true, false, true]

test('power loss at each file operation leaves a transaction whole or absent, and repeats no producer id', async () => {
  const random = seededRandom(1)
  const t = await testLog({ 'cleanup.policy': 'compact' })
  await t.store.addPartitions('t', 2)
  const open = (logs) => openCoordinators({ logs, clock: t.clock, logger: silentLogger, initialRebalanceDelayMs: 0 })
  const { transactions, close } = await open(t.store)
  // `asked` runs ahead of `acknowledged` while a commit is under way.
  const known = { asked: [], acknowledged: [], producerId: -1 }
  const crashes = []
  const crash = () => crashes.push({ ...known, disk: t.disk.afterPowerLoss(random) })
  t.disk.before = crash

  const { producerId, producerEpoch } = await transactions.initialize('tx', NO_PRODUCER, 60_000)
  const request = { transactionalId: 'tx', producerId, producerEpoch }
  known.producerId = producerId
  for (const [number, commit] of COMMITS.entries()) {
    await transactions.addPartitions(request, [{ name: 't', partitions: [0, 1] }])
    const header = { producerId, producerEpoch, baseSequence: number, attributes: Attribute.transactional }
    for (const log of t.log.topic.partitions) await log.append(batchOf([`${number}=v`], header))
    const partitions = [{ index: 0, offset: number, leaderEpoch: -1, metadata: '' }]
    await transactions.commitOffsets({ ...request, ...OUTSIDER, topics: [{ name: 't', partitions }] })
    if (commit) known.asked = [...known.asked, number]
    expect(await transactions.end(request, commit)).toBe(Code.None)
    known.acknowledged = known.asked
    for (const log of t.store.topics().flatMap((topic) => topic.partitions)) await log.compact()
  }
  await close()

  expect(crashes.length).toBeGreaterThan(100)
  for (const { disk, asked, acknowledged, producerId } of crashes) {
    const logs = await openTestStore({ fileSystem: disk, clock: t.clock })
    const after = await open(logs)
    await after.transactions.initialize('tx', NO_PRODUCER, 60_000)
    const { partitions } = logs.topic('t')
    const numbersIn = async (log) => (await readCommitted(log)).map(({ text }) => Number.parseInt(text, 10))
    const [first, second] = await Promise.all(partitions.map(numbersIn))
    expect([acknowledged, asked]).toContainEqual(first)
    expect(second).toEqual(first)
    expect(partitions.flatMap((log) => log.openTransactions())).toEqual([])
    const [fetched] = await after.groups.fetch('g', [{ name: 't', partitions: [0] }], true)
    expect([fetched.partitions[0].errorCode, fetched.partitions[0].offset]).toEqual([undefined, first.at(-1)])
    expect((await after.transactions.newProducer()).producerId).toBeGreaterThan(producerId)
    await after.close()
  }
})
