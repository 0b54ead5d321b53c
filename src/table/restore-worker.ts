// The thread that `SecondThread` starts. An error ends it, and the table then reads its partitions itself.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { Cluster } from '../client/cluster.js'
import { LONG_TURN_BYTES } from '../client/limits.js'
import { Reader } from '../client/read/reader.js'
import { bytes } from '../codecs/primitives.js'
import { KeyIndex } from '../keys/key-index.js'
import { Intake } from './intake.js'
import type { WorkerReport, WorkerTask } from './second-thread.js'
import { MemoryStore } from './stores/memory-store.js'

async function restore(port: MessagePort, task: WorkerTask): Promise<void> {
  const report = (message: WorkerReport, memory?: ArrayBuffer[]): void => port.postMessage(message, memory)
  const cluster = Cluster.ofPortable(task.cluster)
  // No patience: the table deals with faults, and says what it is waiting for.
  const reader = new Reader(cluster, task.topic, { turnBytes: LONG_TURN_BYTES, patienceMs: -1 })
  const store = new MemoryStore(new KeyIndex(task.seed))
  const intake = new Intake(store, { key: bytes(), value: bytes() }, (attempt) => attempt())
  const targets = new Map(task.partitions.map(({ partition, target }) => [partition, target]))
  for (const { partition, position } of task.partitions) reader.assign(partition, position)
  port.on('message', () => {
    targets.clear()
    reader.wake()
  })
  while (targets.size > 0) {
    for (const fetched of await reader.next()) {
      await intake.take(fetched)
      report({ ...fetched })
      if (fetched.to < Math.min(targets.get(fetched.partition) ?? 0, fetched.lastStableOffset)) continue
      targets.delete(fetched.partition)
      reader.unassign(fetched.partition)
    }
  }
  const { parts } = store
  report({ parts, records: intake.records, tombstones: intake.tombstones }, [parts.index.slots, ...parts.index.pages])
}

void restore(parentPort as MessagePort, workerData)
