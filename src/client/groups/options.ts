import { invalidOption, wholeNumber } from '../../base/options.js'
import { HEARTBEAT_INTERVAL_MS, MAX_INSTANCE_NAME_LENGTH, SESSION_TIMEOUT_MS } from './limits.js'
import type { PartitionCallbacks } from './ownership.js'

export interface GroupMemberOptions extends PartitionCallbacks {
  groupId: string
  topic: string
  /** How the others name this one as a partition's owner. Defaults to `groupInstanceId`, or else `host:pid`. */
  instanceName?: string
  /** Makes it a static member: if it restarts within its session, it has its partitions back with no rebalance. */
  groupInstanceId?: string
  /** Default 30,000. Brokers take 6,000 to 1,800,000 by default. */
  sessionTimeoutMs?: number
  /** Default 1,000. */
  heartbeatIntervalMs?: number
}

/** Twice this must still fit a timer, and the protocol's int32. */
const MAX_SESSION_TIMEOUT_MS = 2 ** 29

export function checkMemberOptions(options: GroupMemberOptions): void {
  const { groupId, groupInstanceId, instanceName } = options
  const { sessionTimeoutMs = SESSION_TIMEOUT_MS, heartbeatIntervalMs = HEARTBEAT_INTERVAL_MS } = options
  if (typeof groupId !== 'string' || groupId === '') {
    throw invalidOption('The group has no name.', 'Give every instance of this application the same group name.')
  }
  if (groupInstanceId !== undefined && !/^[\w.-]{1,249}$/.test(groupInstanceId)) {
    const remedy = 'Use up to 249 letters, digits, dots, underscores and hyphens.'
    throw invalidOption(`The instance id "${groupInstanceId}" is not one that Kafka takes.`, remedy)
  }
  if (instanceName !== undefined && !(instanceName.length > 0 && instanceName.length <= MAX_INSTANCE_NAME_LENGTH)) {
    throw invalidOption('The instance name is empty or too long.', `Use 1 to ${MAX_INSTANCE_NAME_LENGTH} characters.`)
  }
  wholeNumber('sessionTimeoutMs', sessionTimeoutMs, 3 * HEARTBEAT_INTERVAL_MS, MAX_SESSION_TIMEOUT_MS)
  wholeNumber('heartbeatIntervalMs', heartbeatIntervalMs, 1, Math.floor(sessionTimeoutMs / 3))
}
