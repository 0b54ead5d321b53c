import { Pacer, paced } from '../../base/async.js'
import type { Offsets } from '../../client/offsets.js'
import { IndexBuilder } from '../../keys/index-builder.js'
import { prefault } from '../../keys/slots.js'
import { MemoryStore } from '../stores/memory-store.js'
import { EntryGroup } from './entries.js'
import { damaged } from './errors.js'
import type { SnapshotSource } from './location.js'
import type { Piece } from './manifest.js'
import { fetchOmitted, readPlaces } from './omitted.js'
import { type PieceAt, readPieces, runsOf } from './read.js'
import type { Target } from './target.js'

/** Puts some partitions of a snapshot into a store that has nothing of them. `positions` are the snapshot's in those. */
export async function loadSnapshot(target: Target, source: SnapshotSource, pieces: Piece[], positions: Offsets) {
  const { store, intake, topic, stopped } = target
  const runsHolding = (holds: Piece['holds']) => runsOf(pieces, (p) => p.holds === holds && positions.has(p.partition))
  const places = await readPlaces(readPieces(source, runsHolding('places')), positions, target)
  const runs = runsHolding('entries')
  const group = new EntryGroup()
  const pacer = new Pacer()
  const forEachGroup = async (at: PieceAt, take: () => unknown): Promise<void> => {
    stopped.throwIfAborted()
    const groups = group.fillFrom(at, positions.get(at.piece.partition) as number)
    await paced(groups, () => intake.prepare(group)?.then(take) ?? take(), pacer)
  }
  if (store instanceof MemoryStore && store.isBlank) {
    // The pieces are read straight into the pages of a new index, and only its slots remain to be filled in.
    const keys = runs.flatMap(({ pieces }) => pieces).reduce((sum, { count }) => sum + count, 0)
    const builder = new IndexBuilder(keys, runs)
    // While the first pieces are on their way.
    const prepared = paced(prefault(builder.index.slots))
    for await (const at of readPieces(source, runs, builder.spots)) {
      await prepared
      await forEachGroup(at, () => {
        intake.check(at.piece.partition, group)
        if (!builder.add(at.page, group.recordStart, group.count)) throw damaged('it holds a key twice')
      })
    }
    store.fill(builder.index)
  } else {
    for await (const at of readPieces(source, runs)) {
      await forEachGroup(at, () => {
        intake.fold({ topic: topic.name, partition: at.piece.partition }, group)
        return store.makeRoom?.()
      })
      if (store.needsCommit) await target.commit()
    }
  }
  if (places.size > 0) await target.patience.persist(() => fetchOmitted(target, places))
}
