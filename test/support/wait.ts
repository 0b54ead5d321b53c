import { setTimeout as sleep } from 'node:timers/promises'

export interface WaitOptions {
  /** Names the condition in the error. A function is called at the deadline, so it can describe the last state. */
  what?: string | (() => string)
  timeoutMs?: number
  intervalMs?: number
}

type Falsy = false | 0 | '' | null | undefined

/** Polls until `condition` gives something truthy, and returns that. An exception ends the wait. */
export async function waitFor<T>(
  condition: () => T | Falsy | Promise<T | Falsy>,
  { what = String(condition), timeoutMs = 120_000, intervalMs = 50 }: WaitOptions = {},
): Promise<T> {
  const deadline = performance.now() + timeoutMs
  for (;;) {
    const result = await condition()
    if (result) return result
    if (performance.now() > deadline) {
      throw new Error(`Waited ${timeoutMs} ms for ${typeof what === 'string' ? what : what()}`)
    }
    await sleep(intervalMs)
  }
}
