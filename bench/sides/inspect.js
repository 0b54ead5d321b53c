import { connect } from 'keyfold'
import { input, measure, report } from './probe.js'

const { brokers, topic, call } = input()

const CALLS = {
  restore: async (kf) => `${(await kf.table(topic, { readOnly: true })).size} keys`,
  keys: async (kf) => stateOf(await kf.keys(topic)),
  doctor: async (kf) => stateOf((await kf.doctor(topic)).stats),
}

/** Only the records are exact when there are too many keys to hold. */
function stateOf({ isEstimate, records, keys, liveKeys }) {
  return isEstimate ? `${records} records` : `${keys ?? liveKeys} keys`
}

const { result, values } = await measure(async () => CALLS[call](await connect({ brokers })))
report(values, result)
