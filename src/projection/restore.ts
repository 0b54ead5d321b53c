import type { Cluster, TopicMetadata } from '../client/cluster.js'
import type { Codec } from '../codecs/codec.js'
import { bytes } from '../codecs/primitives.js'
import type { KeyIndex } from '../keys/key-index.js'
import { resolvePartitioner } from '../keys/partitioners.js'
import { Follower } from '../table/follower.js'
import { MemoryStore } from '../table/stores/memory-store.js'

/** A table's store that a projection can take over. */
export class Restored extends MemoryStore {
  /** The live keys with their values and nothing else, as `State` takes them. The store is spent afterwards. */
  intoIndex(): KeyIndex {
    const { index } = this
    index.forEach(() => {
      if (index.flags === 0) return
      const value = this.get(Buffer.from(index.key()))?.value
      if (!value) {
        index.remove()
        return
      }
      const kept = Buffer.from(value)
      index.resizeValue(kept.length)
      kept.copy(index.buffer, index.valueStart)
      index.flags = 0
    })
    return index
  }
}

export interface RestoreOptions {
  /** Default: all. */
  partitions?: readonly number[]
  /** Has the schemas of the values loaded. */
  value?: Codec<unknown>
  signal: AbortSignal
}

/** The topic's committed state, read as a table reads it. */
export async function restore(cluster: Cluster, topic: TopicMetadata, options: RestoreOptions): Promise<Restored> {
  const { partitions, value = bytes(), signal } = options
  const store = new Restored()
  const shardBy = partitions && resolvePartitioner()
  const codecs = { key: bytes(), value }
  const follower = new Follower(
    { cluster, codecs, shardBy, keepExpired: false, fetchBytes: undefined },
    topic.name,
    store,
  )
  if (partitions) follower.setShare(partitions)
  follower.start(topic, { checkpoint: undefined })
  try {
    await follower.detach(signal)
    return store
  } finally {
    await follower.close()
  }
}
