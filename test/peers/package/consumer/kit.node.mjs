import assert from 'node:assert/strict'
import { test } from 'node:test'
import { startTestBroker } from 'keyfold/testing'

test('a lost acknowledgement writes nothing twice', async (context) => {
  const broker = await startTestBroker()
  context.after(() => broker.close())
  const table = await (await broker.connect()).table('users', { create: true })
  broker.faults.loseNextAck()
  await table.set('ada', 1)
  assert.equal(broker.faults.pending, 0)
  assert.equal((await table.set('ada', 2)).offset, 1)
})
