// Produces, rolls and cleans until it is killed. The journal gets each append before it is sent, and its
// acknowledgement after.
import { openSync, writeSync } from 'node:fs'
import { openTestStore, seededRandom } from '../../support/log.js'
import { abortSteps, type Step, send, Workload } from '../../support/log-model.js'

const [dir, journalPath, seed] = process.argv.slice(2)
const journal = openSync(journalPath, 'w')
const note = (entry: object) => writeSync(journal, `${JSON.stringify(entry)}\n`)

console.log('opening')
const store = await openTestStore({ dir, cleaner: { intervalMs: 3, memoryBytes: Number(seed) % 2 ? undefined : 2300 } })

async function produce(topic: string, workload: Workload): Promise<never> {
  const log = store.partition(topic, 0)
  if (!log) throw new Error(`${topic} is gone`)
  const append = async (step: Step) => {
    note({ topic, step })
    await send(log, step)
    note({ topic, isAcknowledged: true })
  }
  await Promise.all(abortSteps(log, Date.now()).map(append))
  for (;;) await Promise.all(Array.from({ length: 1 + workload.below(6) }, () => append(workload.next(Date.now()))))
}

const random = seededRandom(Number(seed))
await Promise.all(store.topics().map(({ name }) => produce(name, new Workload(random, 10 * Number(seed)))))
