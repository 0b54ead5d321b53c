// Restores a topic with keys of one format into one kind of store.
import * as keyfold from 'keyfold'
import { codecsOf, nameOf } from './key-codecs.js'
import { digest, input, measure, report } from './probe.js'

const { place, topic, format, registryUrl, kind, dir, url } = input()
const store = {
  memory: keyfold.memory,
  LMDB: () => keyfold.lmdb({ dir }),
  Redis: () => keyfold.redis({ url, prefix: 'bench:' }),
}[kind]()
const options = { ...codecsOf(keyfold, format, registryUrl), store, readOnly: true }

const { result, values } = await measure(async () => {
  const kf = await keyfold.connect(place)
  return { kf, table: await kf.table(topic, options) }
})
const entries = []
for await (const [key, value] of result.table) entries.push([nameOf(key), value])
await result.kf.close()
report(values, digest(entries))
