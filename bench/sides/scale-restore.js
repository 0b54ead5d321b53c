// Restores into the memory store under Node's default heap, and watches the process's resident memory.
import { connect, string } from 'keyfold'
import { digest, input, measure, report } from './probe.js'
import { keyOf, rowOf } from './rows.js'

const { brokers, topic, records, keys } = input()
const rssAtStart = process.memoryUsage.rss()
/** The most memory seen in each quarter of the restore. */
const quarters = [0, 0, 0, 0]

function onProgress({ progress: { done, total } }) {
  const quarter = Math.min(3, Math.floor((4 * done) / Math.max(total, 1)))
  for (let i = quarter; i < 4; i++) quarters[i] = Math.max(quarters[i], process.memoryUsage.rss())
}

const { result: table, values } = await measure(async () =>
  (await connect({ brokers })).table(topic, { value: string(), readOnly: true, onProgress }),
)
const extraBytes = (process.memoryUsage.rss() - rssAtStart) / keys - keyOf(0).length - rowOf(0).length
const growth = 100 * (quarters[3] / quarters[1] - 1)
report({ ...values, ns: (values.ms * 1e6) / records, extraBytes, growth }, digest(table))
