import { Code } from '../../protocol/codes.js'
import { hasKafkaCode } from '../faults.js'
import type { GroupMember } from '../groups/member.js'
import type { GroupOffset } from '../groups/offsets.js'
import type { PartitionWork } from './partition-work.js'
import { toCommit } from './progress.js'

/** Makes one commit after another, so that an older offset never lands on a newer one. */
export class OffsetCommitter {
  readonly #member: Pick<GroupMember, 'commit'>
  readonly #works: ReadonlyMap<number, PartitionWork>
  readonly #committed = new WeakMap<PartitionWork, GroupOffset>()
  #last: Promise<unknown> = Promise.resolve()
  #takesMetadata = true

  /** `works` is read when a commit's turn comes, and must by then have lost the partitions that are gone. */
  constructor(member: Pick<GroupMember, 'commit'>, works: ReadonlyMap<number, PartitionWork>) {
    this.#member = member
    this.#works = works
  }

  commit(): Promise<void> {
    const commit = this.#last.then(() => this.#send())
    this.#last = commit.catch(() => {})
    return commit
  }

  async #send(): Promise<void> {
    const changes = [...this.#works.values()].flatMap((work) => {
      const { offset, metadata } = toCommit(work.progress, work.read)
      const next = { offset, metadata: this.#takesMetadata ? metadata : undefined }
      const known = this.#committed.get(work)
      return known?.offset === next.offset && known.metadata === next.metadata ? [] : [{ work, next }]
    })
    if (changes.length === 0) return
    try {
      await this.#member.commit(new Map(changes.map(({ work, next }) => [work.partition, next])))
    } catch (error) {
      if (!this.#takesMetadata || !hasKafkaCode(error, Code.OffsetMetadataTooLarge)) throw error
      // The brokers' limit is below the default. Offsets alone lose nothing; a hand-over then repeats some records.
      this.#takesMetadata = false
      return this.#send()
    }
    for (const { work, next } of changes) this.#committed.set(work, next)
  }
}
