import { KeyfoldError } from '../../base/errors.js'
import { GroupMember } from '../../client/groups/member.js'
import type { Partitioner } from '../../keys/partitioners.js'
import type { Supervisor } from './supervisor.js'

export interface GroupOptions {
  /** Instances with the same id share the topic's partitions. */
  id: string
  /** How the others name this one as a key's owner, such as its URL. Defaults to `host:pid`. */
  instanceName?: string
  /** Makes it a static member: back within its session, it has its partitions again with no rebalance. */
  instanceId?: string
  /** How long a dead instance keeps its partitions. Default 30,000. */
  sessionTimeoutMs?: number
}

/** A table's part in a consumer group. */
export class Shard {
  readonly #supervisor: Supervisor
  readonly #partitioner: Partitioner
  readonly #member: GroupMember
  readonly #held = new Set<number>()
  #isSettled = false
  #isClosing = false

  constructor(supervisor: Supervisor, partitioner: Partitioner, group: GroupOptions) {
    this.#supervisor = supervisor
    this.#partitioner = partitioner
    this.#member = new GroupMember(supervisor.cluster, {
      groupId: group.id,
      topic: supervisor.topicName,
      instanceName: group.instanceName,
      groupInstanceId: group.instanceId,
      sessionTimeoutMs: group.sessionTimeoutMs,
      onAssigned: (partitions) => this.#change(partitions, 'add'),
      onRevoked: (partitions) => this.#change(partitions, 'delete'),
      onLost: () => this.#awaitShare(),
    })
    this.#member.done.catch((error) => supervisor.close(error))
    supervisor.stopped.addEventListener('abort', () => void this.close())
    this.#awaitShare()
  }

  partitionOf(key: Buffer): number {
    return this.#partitioner(key, this.#supervisor.replica?.topic.partitions.length ?? 1)
  }

  ownerOf(partition: number): string | undefined {
    return this.#member.ownerOf(partition)
  }

  owns(partition: number): boolean {
    return this.#member.owns(partition)
  }

  isRestored(partition: number): boolean {
    return this.#supervisor.replica?.partitions.get(partition)?.isRestored === true
  }

  /** Whether the store holds this instance's share, whole and nothing else. */
  get isWhole(): boolean {
    return (
      this.#supervisor.replica?.hasShare === true && [...this.#held].every((partition) => this.isRestored(partition))
    )
  }

  /** The key's partition. Throws unless it is this instance's. */
  ownPartitionOf(key: Buffer): number {
    const partition = this.partitionOf(key)
    if (this.owns(partition)) return partition
    const owner = this.ownerOf(partition)
    const topic = this.#supervisor.topicName
    throw new KeyfoldError('NOT_OWNER', {
      message: `That key is in partition ${partition} of "${topic}", which ${owner === undefined ? 'is changing hands' : `the instance "${owner}" holds`}.`,
      remedy: owner === undefined ? 'Try again in a moment.' : 'Ask that instance.',
      details: { topic, partition, owner },
    })
  }

  /** Leaves the group. The store keeps its partitions, for a restart. */
  close(): Promise<void> {
    this.#isClosing = true
    return this.#member.close()
  }

  #change(partitions: number[], change: 'add' | 'delete'): void {
    if (this.#isClosing) return
    for (const partition of partitions) this.#held[change](partition)
    if (this.#isSettled) this.#supervisor.setShare([...this.#held])
  }

  /** The store stays as it is until the group has settled, since the same partitions often come back. */
  #awaitShare(): void {
    this.#held.clear()
    this.#isSettled = false
    this.#supervisor.setShare(undefined)
    const settle = (): void => {
      this.#isSettled = true
      this.#change([], 'add')
    }
    // It rejects only when the member stops, which `done` reports.
    this.#member.settled().then(settle, () => {})
  }
}
