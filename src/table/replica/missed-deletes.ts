// A repair finds a missed delete by the value that has gone with it. An expired key's value is gone either way, so for
// that key only time can tell: a tombstone stays for `delete.retention.ms` after it was written, or longer.
import { KeyfoldError } from '../../base/errors.js'
import { visibleConfigs } from '../../client/configs.js'
import type { Stretch } from '../../client/follow/repair.js'
import { parseDescribedConfig } from '../../protocol/topic-config.js'
import type { PartitionCheckpoint } from './checkpoint.js'
import type { ReplicaContext } from './context.js'

/** Throws if the store has an expired key whose tombstone can have come and gone. The maps are by partition. */
export async function checkNoDeleteMissed(
  { cluster, store, patience, stopped, keepExpired, allowMissedDeletes }: ReplicaContext,
  topic: string,
  stretches: ReadonlyMap<number, Stretch>,
  held: ReadonlyMap<number, Pick<PartitionCheckpoint, 'awayMs'>>,
): Promise<void> {
  const wasAway = (forMs: number) =>
    [...stretches].filter(([partition, { start }]) => start > 0 && (held.get(partition)?.awayMs ?? -1) >= forMs)
  if (!keepExpired || allowMissedDeletes || wasAway(0).length === 0) return
  const config = parseDescribedConfig(await patience.persist(() => visibleConfigs(cluster, topic, stopped)))
  const tooLong = new Map(wasAway(config.deleteRetentionMs))
  if (tooLong.size === 0) return
  const partition = await patience.persist(async () => {
    for await (const chunk of store.scan()) {
      const expired = chunk.find(({ partition, offset }) => offset < (tooLong.get(partition)?.start ?? 0))
      if (expired) return expired.partition
    }
    return undefined
  })
  if (partition === undefined) return
  const cause = config.unknown.includes('delete.retention.ms')
    ? 'it may not read delete.retention.ms, which needs DescribeConfigs on the topic'
    : `it was not caught up within delete.retention.ms (${config.deleteRetentionMs})`
  throw new KeyfoldError('DELETES_MISSED', {
    message: `The table of "${topic}" holds expired keys that may have been deleted. The cleaner has removed records of partition ${partition} that the table had not read, and ${cause}.`,
    remedy:
      'Start from a newer snapshot, on an empty store. Or open it once with allowMissedDeletes: true or --allow-missed-deletes to keep all expired keys, or with keepExpired: false to drop them.',
    details: { topic, partition },
  })
}
