import { connect, string } from 'keyfold'
import { digest, input, measure, report } from './probe.js'

const { brokers, topic, warmUps = 0 } = input()
const restore = async () => (await connect({ brokers })).table(topic, { value: string(), readOnly: true })

for (let i = 0; i < warmUps; i++) await (await restore()).close()
const { result, values } = await measure(restore)
report(values, digest(result))
