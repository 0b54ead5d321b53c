import { createClient } from '@redis/client'
import { input, measure, report } from '../sides/probe.js'
import { readToEnds } from './kafkajs-read.js'

const { url, prefix, usesMset, ...source } = input()
const FETCH_BYTES = 128 * 1024

const { values } = await measure(async () => {
  const redis = await createClient({ url }).connect()
  function store(messages) {
    // The workload has no tombstones. Strings are much cheaper than buffers for this Redis client.
    const pairs = messages.map(({ key, value }) => [prefix + key.toString(), value.toString()])
    const pipeline = redis.multi()
    if (usesMset) pipeline.mSet(pairs)
    else for (const [key, value] of pairs) pipeline.set(key, value)
    return pipeline.execAsPipeline()
  }
  const options = { partitionsConsumedConcurrently: source.ends.length }
  await readToEnds({ ...source, fetchBytes: FETCH_BYTES }, store, options)
})
report(values)
