import type { Mark, Position, Reach } from './position.js'

export type Start = Pick<Position, 'offset'> & Partial<Position>

/** What a reader knows of one of its partitions. */
export class Assignment {
  readonly partition: number
  /** Where the next fetch starts. It runs ahead of what the caller has been given. */
  position: number
  batchEpoch: number
  mark: Mark | undefined
  reach: Reach | undefined
  /** The leader epoch under which the position is known to be good. */
  leaderEpoch: number | undefined
  /** When the log was last seen to be the one that the mark is from, by `performance.now()`. Never, after a fault. */
  confirmedAt: number | undefined
  /** The mark is to be looked at, whatever the next fetch brings. */
  isMarkDue: boolean
  /** Whether the cluster was found to have topic ids and leader epochs. */
  hasIdsAndEpochs = false
  /** Unknown before the first answer. */
  readableEnd: number | undefined
  /** The last fetch brought nothing, although the log goes on and the answer had room. */
  isSilent = false
  /** Being fetched, waiting after a fault, or fetched and not yet handed over. */
  isBusy = false
  isPaused = false
  /** Read since it last went to the back of the line. */
  servedBytes = 0
  failures = 0
  failingSince = 0
  trouble: unknown

  constructor(partition: number, { offset, epoch = -1, mark, reach }: Start) {
    this.partition = partition
    this.position = offset
    this.batchEpoch = epoch
    this.mark = mark
    this.reach = reach
    this.isMarkDue = mark !== undefined
  }

  /** Up to where the reader counts on the log, and by which leader's word. The term is -1 if it counts on nothing. */
  get countsOn(): Reach {
    const { position, batchEpoch, reach } = this
    return reach && reach.offset > position ? reach : { offset: position, term: batchEpoch }
  }
}
