import { canHurry } from '../../erase/obstacles.js'
import type { EraseReport } from '../../erase/types.js'
import { rawCodecs } from '../../files/formats/raw-codecs.js'
import { counted } from '../../inspect/words.js'
import type { Cli } from '../cli.js'
import { encodeArgument } from '../options/key-argument.js'

export async function erase(
  cli: Cli,
  topic: string,
  keyTexts: string[],
  { hurry }: { hurry?: boolean },
): Promise<void> {
  const { keyFormat } = await cli.formats(topic)
  const kf = await cli.connect({ topic })
  const keys: Buffer[] = []
  for (const text of keyTexts) keys.push(await encodeArgument(keyFormat, 'key', text))
  const options = {
    hurry,
    partitioner: cli.options.partitioner,
    ...cli.watching(`Reading ${topic}`),
    onWait: (message: string) => cli.say(message),
  }
  const report = cli.options.namedFormats?.includes('key')
    ? await kf.erase(topic, keys, { ...options, key: rawCodecs(keyFormat).key })
    : await kf.erase(topic, keyTexts, options)
  if (report.tombstonesWritten > 0)
    cli.say(`Wrote ${counted(report.tombstonesWritten, 'tombstone')} to "${topic}" ${cli.where}.`)
  await cli.print(report, () => [...outcomeOf(report, cli.where, hurry), '', ...report.notes].join('\n'))
  if (!report.isErased) cli.markFailed()
}

function outcomeOf(
  { topic, isErased, valuesFound, obstacles }: EraseReport,
  where: string,
  isInHurry = false,
): string[] {
  if (isErased) {
    const removed = valuesFound > 0 ? `Erased ${counted(valuesFound, 'value')}. ` : ''
    return [`${removed}The log of "${topic}" ${where} has no value of these keys.`]
  }
  const next =
    !isInHurry && canHurry(obstacles) ? 'Run it again later, or with --hurry.' : 'Run it again once that has changed.'
  return ['Not erased yet.', ...obstacles.map(({ sentence }) => sentence), next]
}
