// Drives the logic without a broker, so that thousands of orders of arrival can be tried.
import { expect, it } from 'vitest'
import { changeLog, envelope, keyOf, PLACEHOLDER } from '../../../test/support/change-log.js'
import { type RawRecord, seeded } from '../../../test/support/projection.js'
import { BatchBuilder } from '../../protocol/batch-builder.js'
import { RecordCursor, RecordGroup } from '../../protocol/records.js'
import { viewOf } from '../../protocol/wire.js'
import { DELETED_ROW_MEMORY_MS } from '../limits.js'
import { State } from '../state.js'
import { debeziumLogic } from './logic.js'

const group = new RecordGroup()

function projection() {
  const stores = { state: new State(2 ** 20), ledger: new State(2 ** 20), isShared: false, targetPartitions: 1 }
  const logic = debeziumLogic('events', { resnapshot: 'sweep' })
  let applier = logic.open(stores)
  let offset = 0
  return {
    stores,
    apply({ key, value, timestamp = 0, headers = {}, partition = 0 }: RawRecord) {
      const [keyBytes, valueBytes] = [key, value].map((part) => (part === null ? null : Buffer.from(part)))
      const fields = Object.keys(headers).map((name) => ({ name, value: null }))
      const batch = new BatchBuilder().append(keyBytes, valueBytes, timestamp, fields).finish({ baseOffset: offset++ })
      const cursor = new RecordCursor()
      cursor.open(batch, viewOf(batch), 0)
      cursor.next(group)
      return applier.apply({ group, index: 0, partition, mayWait: true })
    },
    /** As after a commit: only the stores are left. */
    async restart() {
      await applier.settle?.(() => true)
      for (const store of [stores.state, stores.ledger]) await store.drain(() => undefined)
      applier = logic.open(stores)
      const rows: Record<string, unknown> = {}
      await stores.state.scan((key, value) => Object.assign(rows, { [String(key)]: JSON.parse(String(value)) }))
      return rows
    },
  }
}

it('equals the table, whatever the order of partitions, repeats and restarts', async () => {
  for (let seed = 0; seed < 150; seed++) {
    const random = seeded(seed)
    const { lanes, rows } = changeLog(random, 3)
    const { apply, restart } = projection()
    for (let turns = 0; lanes.some((lane) => lane.length > 0); turns++) {
      expect(turns, `seed ${seed} waits for ever`).toBeLessThan(5000)
      const lane = lanes[random(3)]
      for (let left = random(60); left > 0 && lane.length > 0 && apply(lane[0]) === 'done'; left--) lane.shift()
      if (random(3) === 0) await restart()
    }
    expect(await restart(), `seed ${seed}`).toEqual(rows)
  }
})

it('takes the log that a connector resends after a new snapshot', async () => {
  const { apply, restart } = projection()
  const send = (op: string, id: number, memo: string, source: object, headers = {}) =>
    apply({ key: keyOf(id), value: envelope(op, { id, memo }, source), headers })
  send('c', 1, 'doomed', { lsn: 1 })
  send('c', 2, 'moved', { lsn: 2 })
  send('r', 2, 'newcomer', { lsn: 9, snapshot: 'first' })
  send('r', 3, 'moved', { lsn: 9, snapshot: 'last' })
  await restart()
  send('u', 1, PLACEHOLDER, { lsn: 3 })
  send('d', 1, '', { lsn: 4 })
  send('d', 2, '', { lsn: 5 }, { '__debezium.newkey': '' })
  send('c', 3, PLACEHOLDER, { lsn: 5 }, { '__debezium.oldkey': '' })
  send('c', 2, 'newcomer', { lsn: 6 })
  expect(await restart()).toEqual({ 2: { id: 2, memo: 'newcomer' }, 3: { id: 3, memo: 'moved' } })
})

it('forgets deleted rows in time, and only those', async () => {
  const { apply, restart, stores } = projection()
  for (const [op, id] of [
    ['c', 1],
    ['c', 2],
    ['d', 2],
  ] as const)
    apply({ key: keyOf(id), value: envelope(op, { id }) })
  apply({ key: keyOf(3), value: envelope('d', null), timestamp: DELETED_ROW_MEMORY_MS + 1 })
  await restart()
  expect([1, 2, 3].map((id) => stores.ledger.seek(Buffer.from(`r${id}`)))).toEqual([true, false, true])
})
