// The thread that `SecondThread` starts. An error ends it, and the table then reads its partitions itself.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { Cluster } from '../../client/cluster.js'
import { type OffsetRange, scanRanges } from '../../client/read/scan.js'
import { Tombstones } from '../replica/tombstones.js'
import { PortableIntake } from './portable-intake.js'
import type { WorkerReport, WorkerTask } from './second-thread.js'

async function restore(port: MessagePort, task: WorkerTask): Promise<void> {
  const report = (message: WorkerReport, moved?: ArrayBuffer[]): void => port.postMessage(message, moved)
  const cluster = Cluster.ofPortable(task.cluster)
  const intake = new PortableIntake(task.seed, task.codecs)
  const tombstones = Object.assign(new Tombstones(task.tombstones), { canHide: true })
  const ranges = new Map(task.ranges.map((range) => [range.partition, range]))
  const stopping = new AbortController()
  port.on('message', () => stopping.abort())
  // No patience: the table deals with faults, and says what it is waiting for.
  const options = { patienceMs: -1, signal: stopping.signal }
  try {
    for await (const fetched of scanRanges(cluster, task.topic, task.ranges, options)) {
      await fetched.foldGroups((group) => intake.fold(fetched.partition, group, tombstones))
      report({ ...fetched })
      const range = ranges.get(fetched.partition) as OffsetRange
      range.end = Math.min(range.end, fetched.lastStableOffset)
    }
  } catch (error) {
    if (error !== stopping.signal.reason) throw error
  }
  const { parts, leftOver } = intake
  const memory = [parts, leftOver.unusual].flatMap(({ index }) => [index.slots, ...index.pages])
  const counts = { records: intake.records, tombstones: intake.tombstones }
  report({ parts, leftOver, ...counts, tombstoneState: tombstones.state }, memory)
}

void restore(parentPort as MessagePort, workerData)
