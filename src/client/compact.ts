import { abortable } from '../base/async.js'
import { isKeyfoldError, KeyfoldError } from '../base/errors.js'
import { type CleanerWait, CompactTopic } from '../protocol/messages/keyfold.js'
import type { Cluster } from './cluster.js'
import { check } from './faults.js'
import { COMPACT_TIMEOUT_MS } from './limits.js'

interface Removed {
  bytesBefore: number
  bytesAfter: number
  recordsRemoved: number
  /** Among `recordsRemoved`. */
  tombstonesRemoved: number
}

export interface PartitionCompaction extends Removed {
  partition: number
  /** Why the cleaner has no more to do here for now. */
  waitingFor: CleanerWait | undefined
  /** When that wait ends by itself, if it does. */
  waitingUntilMs: number | undefined
}

/** What a clean did, summed over the topic's partitions. */
export interface Compaction extends Removed {
  /** As the broker measured it. */
  durationMs: number
  partitions: PartitionCompaction[]
}

/** @internal */
export async function compactTopic(cluster: Cluster, name: string, signal?: AbortSignal): Promise<Compaction> {
  await cluster.topic(name, signal)
  // The broker holds the request, and stops cleaning when its connection closes.
  const channel = cluster.openChannel()
  const asked = channel.request(cluster.brokers[0], CompactTopic, { name }, { timeoutMs: COMPACT_TIMEOUT_MS })
  const response = await abortable(asked, signal)
    .catch((error) => Promise.reject(isKeyfoldError(error, 'UNSUPPORTED_BROKER') ? notOnDemand(name) : error))
    .finally(() => channel.close())
  const partitions = check(response, `compact "${name}"`).partitions.map((answer): PartitionCompaction => {
    const { index, errorCode, errorMessage, waitingFor, waitingUntilMs, ...removed } = answer
    check({ errorCode, errorMessage }, `compact partition ${index} of "${name}"`)
    return {
      partition: index,
      ...removed,
      waitingFor: (waitingFor ?? undefined) as CleanerWait | undefined,
      waitingUntilMs: waitingUntilMs < 0 ? undefined : waitingUntilMs,
    }
  })
  if (partitions.some(({ waitingFor }) => waitingFor === 'not-compacted')) {
    throw new KeyfoldError('NOT_COMPACTED', {
      message: `The cleanup.policy of "${name}" does not include compact.`,
      remedy: 'Change the policy first, if only the latest value of each key is to be kept.',
    })
  }
  const sum = (field: keyof Removed): number => partitions.reduce((total, each) => total + each[field], 0)
  return {
    durationMs: response.durationMs,
    bytesBefore: sum('bytesBefore'),
    bytesAfter: sum('bytesAfter'),
    recordsRemoved: sum('recordsRemoved'),
    tombstonesRemoved: sum('tombstonesRemoved'),
    partitions,
  }
}

function notOnDemand(topic: string): KeyfoldError {
  return new KeyfoldError('COMPACT_UNSUPPORTED', {
    message: `Only a keyfold broker can clean "${topic}" on demand.`,
    remedy: `"keyfold compact ${topic}" says what this cluster's cleaner is waiting for.`,
  })
}
