import { readTopic } from '../../client/read/read-topic.js'
import { OffsetSet } from '../../keys/offset-set.js'
import { type Copy, liveWinnerOf, winnerOf } from '../../table/copies.js'
import type { CopyJob } from '../job.js'
import { DELIVERY_MS, MAX_HELD_KEYS } from '../limits.js'
import { sourceOffsets } from '../progress/checkpoint.js'
import type { CopyWriter } from '../transfer/writer.js'
import { findRelatives } from './relatives.js'

/** Where a key's last record is. */
type Place = Pick<Copy, 'key' | 'partition' | 'offset' | 'timestamp'>

/** Collects the records that would make the destination's state the source's, and writes them. */
export class Mender {
  readonly #job: CopyJob
  readonly #writer: CopyWriter
  /** Values in the destination, of whose keys the source has no record left there. */
  readonly ghosts: Place[] = []
  /** Records of the source that the destination lacks. */
  readonly missing: Place[] = []
  /** Keys of which the destination has every value, but lets another record decide. */
  readonly outvoted: Place[] = []

  constructor(job: CopyJob, writer: CopyWriter) {
    this.#job = job
    this.#writer = writer
  }

  get isFull(): boolean {
    return this.ghosts.length + this.missing.length + this.outvoted.length >= MAX_HELD_KEYS
  }

  async write(): Promise<void> {
    const { from, source, place, signal } = this.#job
    const writer = this.#writer
    const ghosts = this.ghosts.splice(0)
    const missing = this.missing.splice(0)
    const restored = [...missing, ...this.outvoted.splice(0)]
    const keys = [...ghosts, ...restored].map(({ key }) => key)
    const relativesOf = await findRelatives(this.#job, keys, sourceOffsets(writer.checkpoint))
    const isRepair = writer.checkpoint.positions.some(({ doubt }) => doubt)
    for (const { key, partition, timestamp } of ghosts) {
      const { all } = relativesOf(key)
      const stamps = this.#stamps(all)
      for (const stamp of stamps) writer.delete(key, partition, stamp)
      // A repair's own blind span covers the delete, but not a tombstone that hides the ghost from its start, or that
      // yields to what may be another key.
      const oldestMs = Math.min(timestamp, ...stamps)
      const isRespelled = all.some((copy) => !copy.key.equals(key))
      if (!isRepair || stamps.includes(oldestMs)) writer.coverage.seeLoss(oldestMs)
      else if (isRespelled) writer.coverage.seeLoss(Math.min(...stamps))
      await this.#keepUp()
    }
    // A value must not be there without the tombstones that hide it from other partitions.
    const hiding = place ? [] : restored.flatMap(({ key }) => relativesOf(key).copied.filter(({ value }) => !value))
    // Among spellings in one partition the last record decides, so the one that does in the source must come last.
    const deciding = [...ghosts, ...restored, ...hiding].flatMap(({ key, partition }) => {
      const rivals = relativesOf(key).copied.filter((copy) => place || copy.partition === partition)
      const winner = winnerOf(rivals)
      // One that loses among the records of its own spelling would put that spelling wrong.
      return winner && winner === winnerOf(rivals.filter((copy) => copy.key.equals(winner.key))) ? winner : []
    })
    const winners = new Map<number, OffsetSet>()
    for (const { partition, offset } of [...missing, ...hiding, ...deciding]) {
      const offsets = winners.get(partition) ?? new OffsetSet()
      offsets.add(offset)
      winners.set(partition, offsets)
    }
    // A winner that the cleaner has taken meanwhile is not found, and was no longer the key's state.
    for await (const fetched of readTopic(from, source.name, { partitions: [...winners.keys()], signal })) {
      const offsets = winners.get(fetched.partition)
      await fetched.forEachGroup((group) => {
        for (let i = 0; i < group.count; i++) {
          if (!offsets?.has(group.offset[i])) continue
          writer.copy(group, i, fetched.partition)
          writer.coverage.seeLoss(group.timestamp[i])
        }
      })
      await this.#keepUp()
    }
    await writer.commit()
  }

  /**
   * The times of a ghost's tombstones. The first is no earlier than the delete, so the past doesn't show that too soon.
   * The key may live on in another partition or spelling, and a second must then yield to that.
   */
  #stamps(all: Copy[]): number[] {
    const { from, config, place } = this.#job
    // The lost tombstone has had its time. A value that is still on its way to another partition must beat this one.
    const deletedByMs = from.clock.now() - (place ? 0 : Math.min(DELIVERY_MS, config.deleteRetentionMs))
    // Whichever way a reader tells keys apart, its winner is one of these. A value wins a tie.
    const winners = [all, ...all.map(({ key }) => all.filter((copy) => copy.key.equals(key)))].map(liveWinnerOf)
    const liveMs = Math.min(...winners.map((winner) => winner?.timestamp ?? Number.POSITIVE_INFINITY))
    return liveMs < deletedByMs ? [deletedByMs, Math.max(0, liveMs)] : [deletedByMs]
  }

  #keepUp(): Promise<void> {
    return this.#writer.isCommitDue ? this.#writer.commit() : this.#writer.drain()
  }
}
