// What `copy` and `repartition` both tell their user.
import { metricsOf } from '../../copy/metrics.js'
import type { CommonCopyOptions, CommonCopyResult, CopyProgress, RepartitionProgress } from '../../copy/types.js'
import { counted } from '../../inspect/words.js'
import type { Cli } from '../cli.js'
import { type MonitorOptions, monitor } from '../http/monitor.js'

export interface CopyFlags
  extends MonitorOptions,
    Pick<CommonCopyOptions, 'replicationFactor' | 'compression' | 'mend'> {
  follow?: boolean
}

type AnyProgress = CopyProgress | RepartitionProgress

const LABELS = {
  copying: 'Copying',
  surveying: 'Finding split keys',
  verifying: 'Verifying',
  placing: 'Placing groups',
}

/** The options that both take. `onProgress` feeds the bar, the probes and the metrics. Call it before connecting. */
export async function commonOptionsOf(
  cli: Cli,
  flags: CopyFlags,
  caughtUp: string,
  command: 'copy' | 'repartition',
  labels: { source: string; destination: string },
): Promise<CommonCopyOptions & { onProgress(progress: AnyProgress): void }> {
  const { follow, replicationFactor, compression, mend } = flags
  const show = progressOf(cli, caughtUp)
  let latest: AnyProgress | undefined
  const probes = await monitor(cli, flags)
  probes.notReady = () => (latest?.phase === 'following' ? undefined : (latest?.phase ?? 'starting'))
  if (probes.metrics) await metricsOf(command).add(probes.metrics, labels, () => latest)
  const onProgress = (progress: AnyProgress): void => {
    latest = progress
    show(progress)
  }
  const ending = follow ? { followUntil: cli.signal } : { signal: cli.signal }
  return { replicationFactor, compression, mend, ...ending, onProgress }
}

/** Shows a bar for each phase, and says `caughtUp` when the following begins. */
function progressOf(cli: Cli, caughtUp: string): (progress: AnyProgress) => void {
  let shown: AnyProgress['phase'] | undefined
  let update: ReturnType<Cli['progress']> | undefined
  let hasCaughtUp = false
  return ({ phase, ...progress }) => {
    if (phase === 'waiting') {
      if (phase !== shown) cli.say('A cluster is out of reach. The copy goes on when it is back.')
      hasCaughtUp = false
    } else if (phase === 'following') {
      if (hasCaughtUp) cli.endProgress()
      else cli.say(caughtUp)
      hasCaughtUp = true
    } else {
      if (phase !== shown) update = cli.progress(LABELS[phase])
      update?.(progress)
    }
    shown = phase
  }
}

/** `more` follows the first line. */
export function summaryOf(result: CommonCopyResult, more: (string | false)[]): string {
  const { source, destination, mended, skippedUnkeyed, expiredOffsets, keysPastRetention } = result
  const lines = [
    `${result.resumed ? 'Resumed, and copied' : 'Copied'} ${counted(result.copied, 'record')} into ${counted(result.partitions, 'partition')}.`,
    ...more,
    mended > 0 && `Mended ${counted(mended, 'key')}.`,
    skippedUnkeyed > 0 && `Left out ${counted(skippedUnkeyed, 'record')} without a key: a compacted topic takes none.`,
    expiredOffsets > 0 &&
      `Retention took ${counted(expiredOffsets, 'offset')} of "${source}" before the copy got there.`,
    `Verified: the source and its copy restore to the same ${counted(result.verifiedKeys, 'live key')}.`,
    keysPastRetention > 0 &&
      `Older than retention.ms: ${counted(keysPastRetention, 'key')}. "${destination}" may drop them sooner than "${source}".`,
    !result.isCaughtUp && `"${source}" is still being written. Its newest records are neither copied nor verified.`,
  ]
  return lines.filter((line) => line !== false).join('\n')
}
