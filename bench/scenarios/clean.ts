import type { Bench } from '../harness/bench.js'
import type { Sample } from '../harness/comparison.js'
import { admin, kafkaServer, keyfoldServer, type Server } from '../harness/servers.js'
import { cleanedState, writeWorkload } from '../harness/workload.js'

async function cleanOnce(bench: Bench, server: Server): Promise<Sample> {
  const workload = await writeWorkload(bench, server.address, { partitions: 1, roll: true })
  const ms = await server.clean(workload.topic)
  const state = await cleanedState(bench, workload)
  await (await admin(bench, server.address)).deleteTopic(workload.topic)
  return { values: { ms }, state }
}

/** Cleans the workload as one partition, fsync included. */
export default function clean(bench: Bench): Promise<void> {
  return bench.compare({
    title: 'Clean one partition',
    maxRuns: 3,
    measures: [{ id: 'ms', label: 'Clean', unit: 'ms', better: 'lower', targets: [{ against: ['Kafka'], goal: 3 }] }],
    sides: [
      { name: 'keyfold', run: async () => cleanOnce(bench, await keyfoldServer(bench)) },
      { name: 'Kafka', warmUps: 1, run: async () => cleanOnce(bench, await kafkaServer(bench)) },
    ],
  })
}
