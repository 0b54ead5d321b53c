/** How long a dead member keeps its partitions. It outlasts the move of the coordinator after a broker's death. */
export const SESSION_TIMEOUT_MS = 30_000

/** Members hear of a rebalance from a heartbeat, and a hand-over takes two rebalances. */
export const HEARTBEAT_INTERVAL_MS = 1_000

/** A member looks at the topic's partition count once in this many heartbeats. */
export const HEARTBEATS_PER_LOOK = 5

/** Members join again at once, whatever their callbacks are doing, so only a stalled process needs this long. */
export const MIN_REBALANCE_TIMEOUT_MS = 60_000

/** Leaving only spares the others the wait for the session to end, so closing doesn't wait long for it. */
export const LEAVE_TIMEOUT_MS = 5_000

/** Every member is sent every name. A URL or a pod's name fits. */
export const MAX_INSTANCE_NAME_LENGTH = 256

/** Groups whose offsets are asked for at once. */
export const GROUP_LOOKUPS_IN_FLIGHT = 32
