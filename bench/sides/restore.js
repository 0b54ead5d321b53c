import { connect } from 'keyfold'
import { input } from './probe.js'
import { reportRestore } from './restore-probe.js'

const { brokers, topic } = input()

await reportRestore(
  async () => (await connect({ brokers })).table(topic, { readOnly: true }),
  (table) => {
    for (const [key, value] of table) if (!(value.rev >= 0)) throw new Error(`${key} has a wrong value`)
  },
)
