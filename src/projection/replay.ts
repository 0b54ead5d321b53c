import type { Cluster, TopicMetadata } from '../client/cluster.js'
import { listOffsets } from '../client/offsets.js'
import type { Fetched } from '../client/read/fetched.js'
import { historyIncomplete } from './errors.js'
import { indexesOf, type Job, type Topology } from './job.js'
import type { Applier, Cursor, FromSnapshot, Outcome, Stores } from './logic.js'
import { Processor, type Tally } from './processor.js'
import { Source } from './source.js'
import { State } from './state.js'

type Offsets = ReadonlyMap<number, number>

function openSource(cluster: Cluster, { logic }: Job, topic: TopicMetadata, starts: Offsets): Source {
  const onGap = ({ partition, from }: Fetched): void => {
    const message = `Compaction has removed records of "${topic.name}" in partition ${partition}, after offset ${from}.`
    if (logic.needsEveryRecord) throw historyIncomplete(message, false)
  }
  return new Source(cluster, topic, starts, { isOrdered: true, follow: false, prepare: logic.prepare, onGap })
}

async function readTo(
  source: Source,
  ends: Offsets,
  visit: (record: Cursor) => Outcome,
  signal: AbortSignal,
  afterStep?: () => Promise<void>,
): Promise<void> {
  for (const lane of source.lanes) lane.limit = ends.get(lane.partition) ?? 0
  while (source.lanes.some(({ position, limit }) => position < limit)) {
    await source.fetch(signal)
    await source.consume(visit)
    await afterStep?.()
  }
}

/** The state that the source gives when it is read from its start, in memory only. */
export class Replay {
  readonly stores: Stores
  /** Set if the source has lost its start, and the replay begins at a snapshot. */
  readonly snapshot: FromSnapshot | undefined
  readonly #job: Job
  readonly #source: Source
  readonly #starts: Offsets
  readonly #applier: Applier
  readonly #processor: Processor

  /** Refuses a source that holds neither its whole history nor, before `ends`, a complete snapshot. */
  static async open(
    cluster: Cluster,
    job: Job,
    topology: Topology,
    ends: Offsets,
    maxBytes: number,
    signal: AbortSignal,
  ): Promise<Replay> {
    const { source: topic, target } = topology
    const starts = await listOffsets(cluster, topic.name, indexesOf(topic), 'start', signal)
    const cut = [...starts].filter(([, start]) => start > 0)
    const search = cut.length > 0 ? job.logic.searchSnapshot?.() : undefined
    if (search) {
      const source = openSource(cluster, job, topic, starts)
      const see = (record: Cursor): Outcome => {
        search.see(record)
        return 'done'
      }
      await readTo(source, ends, see, signal).finally(() => source.close())
    }
    const snapshot = search?.result(cut.map(([partition]) => partition))
    if (cut.length > 0 && !snapshot) {
      const [[partition, start]] = cut
      const lost = `"${topic.name}" has lost the records before offset ${start} of partition ${partition}`
      throw historyIncomplete(
        search ? `${lost}, and no snapshot in it is provably complete.` : `${lost}.`,
        Boolean(search),
      )
    }
    const targetPartitions = target.partitions.length
    const stores = { state: new State(maxBytes), ledger: new State(maxBytes), isShared: false, targetPartitions }
    return new Replay(job, openSource(cluster, job, topic, starts), starts, stores, snapshot)
  }

  private constructor(job: Job, source: Source, starts: Offsets, stores: Stores, snapshot: FromSnapshot | undefined) {
    this.stores = stores
    this.snapshot = snapshot
    this.#job = job
    this.#source = source
    this.#starts = starts
    this.#applier = (snapshot ?? job.logic).open(stores)
    this.#processor = new Processor(job, this.#applier)
  }

  get tally(): Tally {
    return this.#processor.tally
  }

  /** Goes on up to these offsets, and tells `onChange` of the keys that changed. */
  async advance(ends: Offsets, signal: AbortSignal, onChange?: (key: Buffer) => void): Promise<void> {
    const source = this.#source
    const { state, ledger } = this.stores
    const sum = (offsetOf: (lane: Source['lanes'][number]) => number): number =>
      source.lanes.reduce(
        (total, lane) => total + Math.max(0, offsetOf(lane) - (this.#starts.get(lane.partition) ?? 0)),
        0,
      )
    const settle = async (hasPassed = source.hasPassed): Promise<void> => {
      await this.#applier.settle?.(hasPassed)
      await state.drain((key) => void onChange?.(key))
      await ledger.drain(() => undefined)
      const done = sum(({ position, limit }) => Math.min(position, limit))
      this.#job.onProgress?.({ done, total: sum(({ limit }) => limit) })
    }
    await readTo(source, ends, this.#processor.visit, signal, settle)
    await settle(() => true)
  }

  close(): void {
    this.#source.close()
  }
}
