/**
 * The time that the log's rules go by: record timestamps, compaction lags, tombstone retention. Tests move it.
 * Network deadlines and heartbeats use real time, so that a jump of two days disconnects nobody.
 */
export interface Clock {
  /** Milliseconds since the Unix epoch. */
  now(): number
}

export const systemClock: Clock = { now: () => Date.now() }
