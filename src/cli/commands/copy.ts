import { invalidOption } from '../../base/options.js'
import type { BlindSpan } from '../../copy/types.js'
import { isoTime, timeOf } from '../../history/time.js'
import type { Cli } from '../cli.js'
import { type SecondSideOptions, secondSideOf } from '../connection/second-side.js'
import { type CopyFlags, commonOptionsOf, summaryOf } from '../output/copy-report.js'

interface Options extends CopyFlags, SecondSideOptions {
  keepHistory?: boolean
  asOf?: string
}

export async function copy(cli: Cli, source: string, named: string | undefined, options: Options): Promise<void> {
  const { follow, keepHistory } = options
  const destination = named ?? source
  const place = secondSideOf(options)
  if (!place && destination === source) {
    throw invalidOption('There is nowhere to copy it to.', 'Name a second topic, or give --to-brokers or --to-data.')
  }
  const asOf = options.asOf === undefined ? undefined : timeOf('--as-of', options.asOf, Date.now())
  const caughtUp = 'Caught up, and following. Ctrl-C copies the rest, verifies and stops.'
  const common = await commonOptionsOf(cli, options, caughtUp, 'copy', { source, destination })
  // First, so that a mistyped name leaves no new folder.
  const from = await cli.connection({ topic: source })
  const to = place ? await cli.connectionTo(place, { createsTopic: true }) : from
  const when = asOf === undefined ? '' : `, as of ${isoTime(asOf)},`
  cli.say(`Copying "${source}" ${from.where}${when} to "${destination}" ${to.where}.`)
  if (follow) cli.signal.addEventListener('abort', () => cli.say('Finishing. Another signal stops at once.'))
  const result = await from.kf.copy(source, { topic: destination, on: to.kf }, { keepHistory, asOf, ...common })
  const { completeToMs, blindSpans, settingsLeftOut } = result
  await cli.print(result, () =>
    summaryOf(result, [
      settingsLeftOut.length > 0 && `Left out settings that don't fit that cluster: ${settingsLeftOut.join(', ')}.`,
      keepHistory === true && completeToMs !== null && `The backup is complete up to ${isoTime(completeToMs)}.`,
      ...(keepHistory ? blindSpans.map(describeSpan) : []),
      !keepHistory &&
        options.toData !== undefined &&
        'This copy is compacted and expires as its source does. For a backup, copy with --keep-history.',
    ]),
  )
}

function describeSpan({ afterMs, toMs }: BlindSpan): string {
  const span = afterMs === null ? `before ${isoTime(toMs)}` : `from ${isoTime(afterMs)} to ${isoTime(toMs)}`
  return `It may lack versions ${span}: the source had already removed records.`
}
