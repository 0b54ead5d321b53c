// What a measured Node process uses to time itself and report to the harness.
import { readFileSync } from 'node:fs'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'

/** The input that the scenario gave to `nodeSide` or `peerSide`. */
export const input = () => JSON.parse(process.argv.at(-1))

/** Peak resident memory in MB. `getrusage` would also count the parent's memory at the time of the fork. */
export function peakMb(pid = 'self') {
  return (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024) / 1e6
}

/** Times `work`, and notes the longest event-loop stall during it and the process's peak memory at its end. */
export async function measure(work) {
  const delays = monitorEventLoopDelay({ resolution: 1 })
  delays.enable()
  // The monitor sees a stall only between two of its ticks.
  await sleep(5)
  const start = performance.now()
  const result = await work()
  const ms = performance.now() - start
  await sleep(5)
  delays.disable()
  return { result, values: { ms, stallMs: delays.max / 1e6, peakMb: peakMb() } }
}

/** Sums a hash of each `[key, value]`, so order doesn't matter. A value that is no string counts as its JSON. */
export function digest(entries) {
  let count = 0
  let sum = 0
  for (const [key, value] of entries) {
    const text = `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`
    let hash = 0x811c9dc5
    for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193)
    sum = (sum + hash) >>> 0
    count++
  }
  return `${count} keys, digest ${sum.toString(16)}`
}

/** Hands the sample to the harness and ends the process, whatever a client has left open. */
export function report(values, state) {
  process.stdout.write(`\n${JSON.stringify({ values, state })}\n`, () => process.exit(0))
}
