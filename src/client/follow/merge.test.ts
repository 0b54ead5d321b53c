import { expect, test } from 'vitest'
import { Random } from '../../../test/simulation/random.js'
import { markerOf } from '../../../test/support/model/batches.js'
import { ModelKafka } from '../../../test/support/model/kafka.js'
import { Attribute, MarkerType } from '../../protocol/batch.js'
import { SHARES_PER_LANE } from './limits.js'
import { Merge } from './merge.js'

const SHARE_BYTES = 4000
const VALUE_BYTES = 3000
const MOST_RECORDS = 4
const PARTITIONS = [0, 1, 2]

/** Batches that compress well, some with holes, empty or aborted. Gives the committed records, oldest first. */
function fill(kafka, random) {
  const partitions = kafka.createTopic('t', PARTITIONS.length)
  const committed = []
  for (let i = 0, timestamp = 0; i < 200; i++) {
    const log = random.pick(partitions)
    const size = 1 + random.below(MOST_RECORDS)
    const value = 'x'.repeat(VALUE_BYTES)
    const all = Array.from({ length: size }, (_, j) => ({
      offset: log.end + j,
      key: 'k',
      value,
      timestamp: timestamp++,
    }))
    const isAborted = random.chance(0.1)
    const records = all.filter(() => isAborted || random.chance(0.7))
    const producer = { producerId: i, producerEpoch: 0 }
    log.add({
      ...(isAborted && { ...producer, attributes: Attribute.transactional }),
      baseOffset: log.end,
      lastOffsetDelta: size - 1,
      compression: random.pick(['gzip', 'lz4', 'snappy', 'gzip', 'lz4', 'none']),
      records,
    })
    if (isAborted) {
      const { records, ...header } = markerOf({ type: MarkerType.Abort, ...producer }, timestamp)
      log.write(records, header)
    } else committed.push(...records.map(({ offset }) => `${log.index}@${offset}`))
  }
  return { committed, ends: new Map(partitions.map(({ index, end }) => [index, end])) }
}

test.each([1, 2, 3, 4, 5, 6])(
  'a merge opens compressed batches only as it has room, and resumes anywhere among them (seed %i)',
  async (seed) => {
    const random = new Random(seed)
    const kafka = new ModelKafka()
    const { committed, ends } = fill(kafka, random)
    await using kf = await kafka.connect()
    const topic = await kf.cluster.topic('t')
    const options = { isOrdered: true, follow: false, fetchBytes: 1e6, partitionBytes: SHARE_BYTES }
    const seen = []
    let [mostBytes, stopsBeforeUnopened] = [0, 0]
    for (let saved, isFinished = false; !isFinished; ) {
      const merge = new Merge(kf.cluster, topic, options)
      await merge.add(topic, PARTITIONS, saved)
      merge.aimAt(ends)
      for (let rounds = 1 + random.below(12); rounds > 0 && !merge.isFinished; rounds--) {
        await merge.fetch(kf.cluster.closed)
        mostBytes = Math.max(mostBytes, ...merge.lanes.map(({ bytes }) => bytes))
        await merge.consume(({ group, index, partition }) => {
          seen.push(`${partition}@${group.offset[index]}`)
          return 'done'
        })
        await merge.settle()
      }
      if (merge.lanes.some(({ head, unopened }) => !head && unopened.length > 0)) stopsBeforeUnopened++
      saved = merge.positions
      isFinished = merge.isFinished
      merge.close()
    }
    expect(seen).toEqual(committed)
    expect(stopsBeforeUnopened).toBeGreaterThan(0)
    // Beyond its shares: the batch that fills it, one that is being opened, and a fetch of plain ones.
    expect(mostBytes).toBeLessThan(SHARES_PER_LANE * SHARE_BYTES + 3 * MOST_RECORDS * VALUE_BYTES)
  },
)
