// Preloaded into each process of the soak. It prints what the process holds, at the interval in its URL's query.
import { readdirSync } from 'node:fs'
import { isMainThread } from 'node:worker_threads'

const MiB = 1024 * 1024

function printSample() {
  globalThis.gc()
  const { rss, heapUsed, external } = process.memoryUsage()
  const sample = {
    'resident MiB': rss / MiB,
    'heap MiB': heapUsed / MiB,
    'buffers MiB': external / MiB,
    'open files': readdirSync('/dev/fd').length,
  }
  console.log(`sample ${JSON.stringify(sample)}`)
}

if (isMainThread) setInterval(printSample, Number(new URL(import.meta.url).search.slice(1))).unref()
