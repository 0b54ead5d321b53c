import { abortable, deferred } from '../base/async.js'
import { KeyfoldError } from '../base/errors.js'
import type { MetricsRegistry } from '../base/metrics.js'
import { atLeast, checkOptions, invalidOption, ofKind, type Rules, rule, withMethods } from '../base/options.js'
import type { Cluster } from '../client/cluster.js'
import { checkTopicName } from '../client/faults.js'
import { codecsOf } from '../client/topic-codecs.js'
import { type CreateTopicOptions, Topics } from '../client/topics.js'
import type { Codec } from '../codecs/codec.js'
import { type Partitioner, type PartitionerName, resolvePartitioner } from '../keys/partitioners.js'
import type { Compression } from '../protocol/compression.js'
import { Decoder } from './decoder.js'
import type { Codecs } from './intake/intake.js'
import { tableMetrics } from './metrics.js'
import { checkStoreForQueries, QUERY_RULES, type QueryOptions } from './query/options.js'
import { ReadonlyTable } from './readonly-table.js'
import type { GroupOptions } from './replica/shard.js'
import { Supervisor } from './replica/supervisor.js'
import type { StartFrom } from './snapshots/start-from.js'
import type { TableStatus } from './status.js'
import type { OpenedStore, StoreOption } from './store.js'
import { memory } from './stores/memory.js'
import { Table } from './table.js'

export interface TableOptions<
  K = string,
  V = unknown,
  Sync extends boolean = true,
  Input = never,
  I extends string = string,
> extends QueryOptions<K, V, I> {
  /** Defaults to `string()`. */
  key?: Codec<K>
  /** Defaults to `json()`. */
  value?: Codec<V, Input>
  /** Defaults to `memory()`. */
  store?: StoreOption<Sync>
  /** A folder or `s3://bucket/prefix` with published snapshots. The table loads the newest in place of the history. */
  startFrom?: string
  /** Creates the topic, compacted, if it is missing. */
  create?: boolean | Omit<CreateTopicOptions, 'ifMissing'>
  readOnly?: boolean
  /** False returns the table while it is still restoring. Watch `status`, or await `ready`. */
  wait?: boolean
  /** Shares the partitions with the other instances of this group. */
  group?: string | GroupOptions
  /** Defaults to Java's, and writes are refused if the topic's keys don't fit that. */
  partitioner?: PartitionerName | Partitioner
  compression?: Compression
  /** Allows writes to a topic that is not compacted, and whose retention will delete them. */
  allowExpiry?: boolean
  /**
   * For a store that is the only full copy: keys that retention removes stay, and a needed rebuild is an error. Such a
   * store then opens only with this option. `false` gives its expired keys up.
   */
  keepExpired?: boolean
  /** Keeps the expired keys where the table would stop with `DELETES_MISSED`. Some of them may have been deleted. */
  allowMissedDeletes?: boolean
  /** How long a write waits for a table that is held up, and then to become visible. Default 30,000. */
  visibleWithinMs?: number
  /** A prom-client registry, which has the table's metrics until it is closed. */
  metrics?: MetricsRegistry
  /** Whether a large restore from a cluster into memory may use a worker thread, for about 30 MB while it lasts. Default true. */
  secondThread?: boolean
  /** Cancels the opening. */
  signal?: AbortSignal
  /** Called as the restore advances, and during any later repair or rebuild. */
  onProgress?: (status: TableStatus) => void
  /** @internal */
  fetchBytes?: number
  /** @internal */
  stopOnFailure?: boolean
}

const GROUP_RULES: Rules<GroupOptions> = {
  id: rule.text,
  instanceName: rule.text,
  instanceId: rule.text,
  sessionTimeoutMs: rule.any,
}

const RULES: Rules<TableOptions> = {
  key: rule.codec,
  value: rule.codec,
  store: withMethods('a store, such as memory() or lmdb({ dir })', 'open'),
  ...QUERY_RULES,
  startFrom: rule.any,
  create: ofKind('a boolean', 'an object'),
  readOnly: rule.flag,
  wait: rule.flag,
  group(name, group) {
    ofKind('a string', 'an object')(name, group)
    if (typeof group === 'object') checkOptions(name, group, GROUP_RULES)
  },
  partitioner: rule.any,
  compression: rule.any,
  allowExpiry: rule.flag,
  keepExpired: rule.flag,
  allowMissedDeletes: rule.flag,
  visibleWithinMs: atLeast(0),
  metrics: rule.any,
  secondThread: rule.flag,
  signal: rule.signal,
  onProgress: rule.callback,
  fetchBytes: rule.internal,
  stopOnFailure: rule.internal,
}

/** The table is in `open` as soon as it exists, so that it can be closed while it restores. */
export async function openTable<K, V, Sync extends boolean>(
  cluster: Cluster,
  name: string,
  options: TableOptions<K, V, Sync>,
  open: Set<Pick<ReadonlyTable, 'close'>> = new Set(),
): Promise<ReadonlyTable<K, V, Sync>> {
  checkTopicName(name)
  checkOptions('table()', options, RULES)
  const { signal, readOnly, create, group } = options
  signal?.throwIfAborted()
  if (group !== undefined && options.keepExpired && options.startFrom === undefined) {
    throw invalidOption(
      'With group and keepExpired, a partition that moves to another instance would lose its expired keys.',
      'Leave out group. Or publish snapshots from a table that has keepExpired and no group, and give startFrom.',
    )
  }
  if (options.store) checkStoreForQueries(options, options.store)
  const { key, value } = codecsOf(name, options)
  const partitioner = resolvePartitioner(options.partitioner)
  const startFrom = await startFromOf(options.startFrom, options.store?.isSync === false)
  if (create)
    await abortable(new Topics(cluster).create(name, { ...compactedByDefault(create), ifMissing: true }), signal)
  const topic = await cluster.topic(name, signal)
  await abortable(Promise.all([key.prepareEncode?.(), readOnly || value.prepareEncode?.()]), signal)
  const Shard = group === undefined ? undefined : (await import('./replica/shard.js')).Shard

  const storeOption: StoreOption = options.store ?? memory()
  const { store, ...opened } = await openStore(storeOption, cluster, name, signal)
  if (opened.checkpoint?.keepsExpired && options.keepExpired === undefined) {
    await store.close()
    throw new KeyfoldError('KEYS_WOULD_BE_LOST', {
      message: `The store of "${name}" keeps expired keys, and may be their only copy. Opening it like this would drop them.`,
      remedy: 'Give keepExpired: true or --keep-expired. To drop them, give keepExpired: false, or use an empty store.',
    })
  }
  const codecs = { key, value } as Codecs
  const { keepExpired = false, allowMissedDeletes, secondThread, fetchBytes } = options
  const following = { cluster, codecs, keepExpired, allowMissedDeletes, secondThread, fetchBytes, startFrom }
  const supervisor = new Supervisor({ ...following, shardBy: Shard && partitioner }, name, store)
  supervisor.start(topic, opened)
  const closed = deferred()
  let table: ReadonlyTable<K, V, Sync> | undefined
  try {
    const { compression, stopOnFailure, visibleWithinMs, allowExpiry = keepExpired } = options
    const parts = {
      supervisor,
      shard: Shard && new Shard(supervisor, partitioner, typeof group === 'object' ? group : { id: group as string }),
      decoder: new Decoder(name, key, value),
      isSync: storeOption.isSync,
      queries: options,
      visibleWithinMs,
      onClose: closed.resolve,
    }
    const isPartitionerNamed = options.partitioner !== undefined
    const writing = { partitioner, isPartitionerNamed, allowExpiry, compression, stopOnFailure }
    const made: ReadonlyTable<K, V, Sync> = readOnly ? new ReadonlyTable(parts) : new Table(parts, topic, writing)
    table = made
    open.add(made)
    void closed.promise.then(() => open.delete(made))
    // A table that has failed stays in the registry, as not ready, until it is closed.
    if (options.metrics)
      void closed.promise.then(await tableMetrics.add(options.metrics, { topic: name }, () => made.status))
    if (options.onProgress) void reportProgress(table, options.onProgress)
    if (options.wait !== false) await supervisor.until(() => supervisor.isReady, signal)
    return table
  } catch (error) {
    await (table ?? supervisor).close()
    throw error
  }
}

export async function startFromOf(location: string | undefined, isStoreShared = false): Promise<StartFrom | undefined> {
  return location === undefined
    ? undefined
    : new (await import('./snapshots/start-from.js')).StartFrom(location, isStoreShared)
}

function compactedByDefault(create: true | CreateTopicOptions): CreateTopicOptions {
  const options = create === true ? {} : create
  return options.config?.['cleanup.policy'] === undefined
    ? { ...options, policy: options.policy ?? 'compact' }
    : options
}

async function openStore(
  option: StoreOption,
  cluster: Cluster,
  topic: string,
  signal = cluster.closed,
): Promise<OpenedStore> {
  const opened = await option.open({ topic, logger: cluster.logger, signal })
  const savedTopic = opened.checkpoint?.topic ?? topic
  if (savedTopic === topic) return opened
  await opened.store.close()
  throw new KeyfoldError('STORE_OF_OTHER_TOPIC', {
    message: `The store holds the topic "${savedTopic}", not "${topic}".`,
    remedy: 'Give each table a folder, file or prefix of its own.',
  })
}

async function reportProgress<K, V, Sync extends boolean>(
  table: ReadonlyTable<K, V, Sync>,
  report: (status: TableStatus) => void,
): Promise<void> {
  const { supervisor } = table
  for (let wasReady = false; !supervisor.stopped.aborted; await supervisor.changed.wait()) {
    try {
      if (!wasReady || !supervisor.isReady) report(table.status)
    } catch (error) {
      await supervisor.close(error)
    }
    wasReady = supervisor.isReady
  }
}
