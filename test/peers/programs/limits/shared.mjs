// The built library, a connection to an embedded broker in the working folder, and ways to fill its topics.
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

const dist = process.argv[2]
export const { bytes, connect, json, redis, string } = await import(join(dist, 'index.js'))
export const command = join(dist, 'keyfold.cjs')
export const kf = await connect({ dir: 'data' })

export const times = (length, make) => Array.from({ length }, (_, i) => make(i))

export const open = (topic, options) => kf.table(topic, { create: { partitions: 1 }, ...options })

export const fill = (table, keys, value) => Promise.all(times(keys, (i) => table.set(`k${i}`, value)))

export const recordsIn = async (topic) => (await kf.keys(topic)).records

export async function until(condition) {
  while (!(await condition())) await sleep(10)
}

/** Runs `work` on a test broker, whose clock stands still until it is moved. */
export async function onTestBroker(work) {
  const { startTestBroker } = await import(join(dist, 'testing.js'))
  const broker = await startTestBroker({ dir: 'test-broker' })
  try {
    return await work(await broker.connect(), broker)
  } finally {
    await broker.close()
  }
}

/** Half a megabyte for each record. */
export async function sendLarge(topic, count, recordOf, compression, partitions) {
  await kf.topics.create(topic, { policy: 'compact', partitions })
  const producer = kf.producer({ key: string(), value: string(), compression })
  const large = (i) => String(i).padEnd(500_000)
  for (let i = 0; i < count; i += 10) {
    await Promise.all(times(10, (j) => producer.send({ topic, ...recordOf(i + j, large) })))
  }
}

export const largeKey = (i, large) => ({ key: large(i), value: '1' })

export const largeValue = (i, large) => ({ key: `k${i}`, value: large(i) })

export async function sendMany(keys, record) {
  const producer = kf.producer()
  for (let i = 0; i < keys; i += 10_000) {
    await Promise.all(times(Math.min(10_000, keys - i), (j) => producer.send({ key: `k${i + j}`, ...record })))
  }
}
