// Dead letters, split keys and Debezium.
import { json, kf, largeValue, recordsIn, sendLarge, sendMany, string, times } from './shared.mjs'

/** A projection in which every record fails. */
async function failingProjection(topic, megabytes) {
  await sendLarge(topic, 2 * megabytes, largeValue, 'lz4')
  await kf.topics.create(`${topic}-dead`, { policy: 'delete' })
  const map = () => JSON.parse('')
  return { from: topic, to: `${topic}-state`, value: string(), map, deadLetter: `${topic}-dead`, compression: 'lz4' }
}

/** The state that Debezium's events for these rows leave. */
async function projectRows(topic, rows) {
  await kf.topics.create(topic, { policy: 'delete' })
  const producer = kf.producer({ key: json() })
  const send = ({ table, ...after }) =>
    producer.send({ topic, key: { id: after.id }, value: { op: 'c', before: null, after, source: { table } } })
  await Promise.all(rows.map(send))
  await (await kf.project({ from: topic, to: `${topic}-state`, debezium: {}, follow: false })).done
  return kf.table(`${topic}-state`, { key: json() })
}

async function projectedColumns(topic, names) {
  const state = await projectRows(topic, [{ id: 1, ...Object.fromEntries(names.map((name) => [name, 'some text'])) }])
  const [row] = state.values()
  return names.filter((name) => row[name] === 'some text').length
}

export default {
  async deadLetterMegabytes(topic, megabytes) {
    const options = await failingProjection(topic, megabytes)
    await (await kf.project({ ...options, follow: false })).done
    return recordsIn(options.deadLetter)
  },

  async rebuiltDeadLetterMegabytes(topic, megabytes) {
    const options = await failingProjection(topic, megabytes)
    await kf.rebuildProjection(options)
    return recordsIn(options.deadLetter)
  },

  routedTables: async (topic, tables) =>
    (
      await projectRows(
        topic,
        times(tables, (id) => ({ id, table: `t${id}` })),
      )
    ).size,

  columns: (topic, columns) =>
    projectedColumns(
      topic,
      times(columns, (i) => `c${i}`),
    ),

  columnNameLength: (topic, length) => projectedColumns(topic, ['c'.repeat(length)]),

  /** How many keys are counted. One was deleted before the others came, and then gets an older value in another partition. */
  async recentKeys(topic, keys) {
    await kf.topics.create(topic, { policy: 'compact', partitions: 2 })
    const counting = { groupBy: () => 'all', add: (count = 0) => count + 1, subtract: (count) => count - 1 }
    const projection = await kf.project({ from: topic, to: `${topic}-count`, ...counting })
    const timestamp = Date.now()
    await kf.producer().send({ topic, key: 'split', value: null, partition: 0, timestamp })
    await sendMany(keys, { topic, value: 1, partition: 0 })
    await projection.caughtUp()
    await kf.producer().send({ topic, key: 'split', value: 1, partition: 1, timestamp: timestamp - 1 })
    await projection.caughtUp()
    await projection.close()
    return (await kf.table(`${topic}-count`)).get('all')
  },
}
