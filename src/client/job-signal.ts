import { setMaxListeners } from 'node:events'
import type { Cluster } from './cluster.js'

/** Follows the caller's signal. Many requests wait on it at once, which Node would warn of on the caller's own. */
export function jobSignal(cluster: Cluster, signal: AbortSignal | undefined): AbortSignal {
  const own = AbortSignal.any(signal ? [signal, cluster.closed] : [cluster.closed])
  setMaxListeners(0, own)
  return own
}
