// The records that a log still has of some keys.

import type { Cluster } from '../client/cluster.js'
import type { Fetched } from '../client/read/fetched.js'
import { type ReadTopicOptions, readTopic } from '../client/read/read-topic.js'
import { copyHeaders, prepareGroup } from '../client/read/record-schemas.js'
import type { Codec } from '../codecs/codec.js'
import { KeyIndex } from '../keys/key-index.js'
import * as batch from '../protocol/batch.js'
import type { RecordGroup, RecordHeader } from '../protocol/records.js'
import { type Copy, copyAt, detach } from '../table/copies.js'
import { identityOf } from '../table/key-rules.js'

/** One record of a key, as the bytes that the log has. A null value is a tombstone. */
export interface Version extends Copy {
  headers: RecordHeader[]
}

export interface FoundVersion extends Version {
  bytes: number
  /** For a tombstone that the cleaner has passed: from when it may go. */
  horizonMs: number | undefined
  /** For a tombstone: whether a transaction wrote it. */
  isTransactional: boolean
}

export interface VersionsOptions extends ReadTopicOptions {
  /** With a codec whose keys have several spellings, all of them are found. */
  keyCodec?: Codec<unknown>
  /** Is told of each fetch, before its versions come. */
  onFetched?: (fetched: Fetched) => void
}

/** In the order of offsets within each partition. It reads all partitions, since a key may be in any. */
export async function* versionsOf(
  cluster: Cluster,
  topic: string,
  keys: readonly Buffer[],
  { keyCodec, onFetched, ...options }: VersionsOptions = {},
): AsyncGenerator<FoundVersion> {
  const wanted = new KeyIndex()
  for (const key of keys) {
    await keyCodec?.prepareDecode?.(key, 0, key.length)
    wanted.add(keyCodec ? identityOf(keyCodec, key) : key)
  }
  const isWanted = (group: RecordGroup, i: number): boolean => {
    const identity = keyCodec?.canonical?.(group.key(i) as Buffer)
    return identity ? wanted.findKey(identity) : wanted.find(group.view, group.keyStart[i], group.keyLength[i])
  }
  for await (const fetched of readTopic(cluster, topic, options)) {
    const found: FoundVersion[] = []
    const collect = (group: RecordGroup): void => {
      for (let i = 0; i < group.count; i++) {
        if (group.keyLength[i] >= 0 && isWanted(group, i)) found.push(foundAt(group, i, fetched.partition))
      }
    }
    // A key's canonical spelling can depend on its schema.
    await fetched.forEachGroup((group) => {
      const loading = keyCodec && prepareGroup(group, keyCodec, {}, 'keyed')
      return loading ? loading.then(() => collect(group)) : collect(group)
    })
    describeTombstones(fetched, found)
    onFetched?.(fetched)
    yield* found
  }
}

function foundAt(group: RecordGroup, i: number, partition: number): FoundVersion {
  return {
    ...detach(copyAt(group, i, partition)),
    headers: copyHeaders(group, i),
    bytes: group.recordEnd[i] - group.recordStart[i],
    horizonMs: undefined,
    isTransactional: false,
  }
}

/** Adds what only their batches' headers tell. */
function describeTombstones(fetched: Fetched, found: FoundVersion[]): void {
  const tombstones = found.filter(({ value }) => !value)
  if (tombstones.length === 0) return
  let next = 0
  fetched.forEachBatch((view, at) => {
    const attributes = batch.attributes(view, at)
    for (; next < tombstones.length && tombstones[next].offset < batch.nextOffset(view, at); next++) {
      tombstones[next].isTransactional = (attributes & batch.Attribute.transactional) !== 0
      if (attributes & batch.Attribute.deleteHorizon) tombstones[next].horizonMs = batch.baseTimestamp(view, at)
    }
  })
}
