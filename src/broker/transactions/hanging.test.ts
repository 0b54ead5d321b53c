// No fault may leave a partition with a transaction that nobody will end: it would hold readers back for ever.
import { expect, test } from 'vitest'
import { batchOf, testLog } from '../../../test/support/log.js'
import { diskError } from '../../../test/support/simulated-disk.js'
import { silentLogger } from '../../base/logger.js'
import { Attribute } from '../../protocol/batch.js'
import { Code } from '../../protocol/codes.js'
import { openCoordinators } from '../coordinators.js'
import { NO_PRODUCER } from './transaction.js'

async function setUp() {
  const t = await testLog()
  const open = () =>
    openCoordinators({ logs: t.store, clock: t.clock, logger: silentLogger, initialRebalanceDelayMs: 0 })
  let coordinators = await open()
  const { producerId, producerEpoch } = await coordinators.transactions.initialize('tx', NO_PRODUCER, 60_000)
  const request = { transactionalId: 'tx', producerId, producerEpoch }
  const topics = [{ name: 't', partitions: [{ index: 0, offset: 42, leaderEpoch: -1, metadata: '' }] }]
  const offsets = { groupId: 'g', generationId: -1, memberId: '', groupInstanceId: null, topics }
  // Both logs have their files before anything fails.
  await t.write(['before=1'])
  await coordinators.groups.commit({ ...offsets, groupId: 'other' })
  const header = { producerId, producerEpoch, baseSequence: 0, attributes: Attribute.transactional }
  return {
    t,
    begin: () => coordinators.transactions.addPartitions(request, [{ name: 't', partitions: [0] }]),
    write: () =>
      Promise.allSettled([
        t.log.append(batchOf(['aborted=1'], header)),
        coordinators.transactions.commitOffsets({ ...request, ...offsets }),
      ]),
    end: (commit) => coordinators.transactions.end(request, commit),
    tick: () => coordinators.tick(),
    async restart(whileDown = () => {}) {
      await coordinators.close()
      await t.store.close()
      await whileDown()
      await t.reopen()
      t.log = t.store.partition('t', 0)
      coordinators = await open()
    },
    async outcome() {
      await t.write(['after=1'])
      const [{ partitions }] = await coordinators.groups.fetch('g', [{ name: 't', partitions: [0] }], true)
      await coordinators.close()
      return { records: (await t.contents()).map((line) => line.split(' ')[1]), offset: partitions[0] }
    },
  }
}

const UNTOUCHED = { records: ['before=1', 'after=1'], offset: { index: 0 } }

test('a refused write that could not be cut off again is not committed by the next transaction', async () => {
  const { t, begin, write, end, tick, restart, outcome } = await setUp()
  await begin()
  t.disk.before = (operation, path) => {
    if (/sync|truncate/.test(operation) && /(t|offsets)-0.\d+\.log$/.test(path)) throw diskError('EIO')
  }
  await write()
  expect(await end(false)).toBe(Code.None)
  await tick()
  await begin()
  await restart(() => {
    t.disk.before = () => {}
  })
  await begin()
  expect(await end(true)).toBe(Code.None)
  expect(await outcome()).toEqual(UNTOUCHED)
})

test('a transaction that its coordinator has no record of is aborted at the start', async () => {
  const { t, begin, write, restart, outcome } = await setUp()
  await begin()
  await write()
  await t.store.deleteTopic('__transaction_state')
  await restart()
  expect(await outcome()).toEqual(UNTOUCHED)
})
