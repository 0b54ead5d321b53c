import { connect, string } from 'keyfold'
import { digest, input, measure, report } from './probe.js'

const { brokers, topic } = input()
const { result, values } = await measure(async () =>
  (await connect({ brokers })).table(topic, { value: string(), readOnly: true }),
)
report(values, digest(result))
