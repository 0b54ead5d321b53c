// Writes the keys round after round. With `variesSizes`, a key's value has another length each time.
import { connect, string } from 'keyfold'
import { digest, input, report } from './probe.js'
import { keyOf, rowOf } from './rows.js'

const { brokers, topic, records, keys, variesSizes } = input()
const IN_FLIGHT = 20_000
const rowAt = (rev) => [
  keyOf(rev % keys),
  rowOf(rev, variesSizes ? 40 + ((Math.imul(rev, 0x9e3779b1) >>> 20) % 200) : undefined),
]

const producer = (await connect({ brokers })).producer({ value: string() })
for (let first = 0; first < records; first += IN_FLIGHT) {
  const rows = Array.from({ length: Math.min(IN_FLIGHT, records - first) }, (_, i) => rowAt(first + i))
  await Promise.all(rows.map(([key, value]) => producer.send({ topic, key, value })))
}

function* lastRows() {
  for (let rev = records - keys; rev < records; rev++) yield rowAt(rev)
}
report({}, digest(lastRows()))
