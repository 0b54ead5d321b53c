// Run in a process with few file descriptors: writes, cleans, reopens and reads 1,000 partitions, and prints the counts.
import { Fetch, Produce } from '../../src/protocol/messages/index.js'
import { startTestBroker } from '../../src/testing/index.js'
import { batchOf, linesOf, rawClient } from './raw-client.js'

const indexes = Array.from({ length: 1000 }, (_, index) => index)
const broker = await startTestBroker()
const clients = await Promise.all(Array.from({ length: 200 }, () => rawClient(broker.address)))
await clients[0].createTopic('wide', { 'cleanup.policy': 'compact' }, indexes.length)

let written = 0
for (const value of ['old', 'new']) {
  const partitions = indexes.map((index) => ({ index, records: batchOf([[`k${index}`, value]]) }))
  const { topics } = await clients[0].request(Produce, { acks: -1, topics: [{ name: 'wide', partitions }] })
  written += topics[0].partitions.filter(({ errorCode }) => errorCode === 0).length
}
const removed = (await broker.compact('wide')).reduce((sum, { recordsRemoved }) => sum + recordsRemoved, 0)
await broker.restart()

const partitions = indexes.map((index) => ({ index, maxBytes: 1024 }))
const reader = await rawClient(broker.address)
const { topics } = await reader.request(Fetch, { maxBytes: 1 << 24, topics: [{ name: 'wide', partitions }] }, 12)
const read = topics[0].partitions.filter(({ index, records }) => linesOf(records).join() === `1 k${index}=new`).length
// A long poll is under way, so the process ends by itself only if closing leaves nothing behind.
reader.fetch('wide', 2, { maxWaitMs: 600_000 }).catch(() => {})
await (await rawClient(broker.address)).fetch('wide')
await broker.close()
console.log(JSON.stringify({ written, removed, read }))
