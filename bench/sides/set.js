import { connect, string } from 'keyfold'
import { input, report } from './probe.js'
import { measureWrites } from './rows.js'

const { brokers, topic, ...load } = input()
const table = await (await connect({ brokers })).table(topic, { value: string() })
report(await measureWrites(load, (key, value) => table.set(key, value)))
