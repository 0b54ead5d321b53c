import { type Cluster, partitionsOf } from '../client/cluster.js'
import { listOffsets } from '../client/offsets.js'
import { type AnyOptions, createJob, createTopics } from './job.js'
import { projectionMetrics } from './metrics.js'
import { Instance } from './run/instance.js'
import type { Projection } from './types.js'

export { rebuildProjection, verifyProjection } from './repair/mend.js'

/** The projection is in `open` for as long as it needs closing. */
export async function project(
  cluster: Cluster,
  options: AnyOptions,
  open: Set<Pick<Projection, 'close'>>,
): Promise<Projection> {
  const job = await createJob(cluster, options)
  const { from, signal } = job
  await createTopics(cluster, job)
  const partitions = partitionsOf(await cluster.topic(from, signal))
  const targets = job.follow ? undefined : await listOffsets(cluster, from, partitions, 'end', signal)
  signal?.throwIfAborted()
  const instance = new Instance(cluster, job, targets)
  const ended = instance.done.catch(() => {})
  open.add(instance)
  void ended.then(() => open.delete(instance))
  try {
    const labels = { source: from, destination: job.to }
    if (job.metrics) void ended.then(await projectionMetrics.add(job.metrics, labels, () => instance.status))
    await instance.started
    return instance
  } catch (error) {
    await instance.close()
    throw error
  }
}
