// A table in a process of its own, to be killed. Each line of input gets its state as one line of JSON.
import { createInterface } from 'node:readline'
import { pathToFileURL } from 'node:url'

const { library, brokers, topic, store, group } = JSON.parse(process.argv[2])
const keyfold = await import(pathToFileURL(library))
const kf = await keyfold.connect({ brokers })
const table = await kf.table(topic, {
  value: keyfold.string(),
  readOnly: true,
  wait: false,
  group,
  store: store && keyfold[store.kind](store.options),
})
console.log('opened')
for await (const _ of createInterface({ input: process.stdin })) {
  const { state, partitions, lag } = table.status
  const entries = state === 'ready' ? await collect().catch(() => undefined) : undefined
  console.log(JSON.stringify({ state, lag, partitions: partitions.length, entries }))
}
await kf.close()

async function collect() {
  const entries = []
  for await (const entry of table) entries.push(entry)
  return entries
}
