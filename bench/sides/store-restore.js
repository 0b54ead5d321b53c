// Opens a table on one kind of store, which may be empty or hold an earlier run's state.
import { connect, lmdb, memory, redis, string } from 'keyfold'
import { digest, input, measure, report } from './probe.js'

const { brokers, topic, kind, dir, url, prefix } = input()
const store = {
  memory: () => memory(),
  snapshot: () => memory({ snapshot: `${dir}/snapshot` }),
  lmdb: () => lmdb({ dir }),
  redis: () => redis({ url, prefix }),
}[kind]()

const { result: table, values } = await measure(async () =>
  (await connect({ brokers })).table(topic, { value: string(), store, readOnly: true }),
)
const { records } = table.status
const entries = []
for await (const entry of table) entries.push(entry)
await table.close()
report({ ...values, records }, digest(entries))
