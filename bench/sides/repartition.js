import { connect } from 'keyfold'
import { input, measure, report } from './probe.js'

const { address, source, destination, partitions } = input()

const { result, values } = await measure(async () => {
  const start = performance.now()
  let copiedAt
  const onProgress = ({ phase }) => {
    if (phase === 'copying') copiedAt = performance.now()
  }
  await (await connect({ brokers: [address] })).repartition(source, destination, { partitions, onProgress })
  return copiedAt - start
})
// The scenario reads the destination's state itself.
report({ ...values, copyMs: result }, '')
