import type { Cluster } from './cluster.js'

/** Aborts with the caller's signal, or when the connection closes. */
export function jobSignal(cluster: Cluster, signal: AbortSignal | undefined): AbortSignal {
  return AbortSignal.any(signal ? [signal, cluster.closed] : [cluster.closed])
}
