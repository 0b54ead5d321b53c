import type { GroupPlace, RepartitionResult } from '../../copy/types.js'
import { counted } from '../../inspect/words.js'
import type { Cli } from '../cli.js'
import { type CopyFlags, commonOptionsOf, summaryOf } from '../output/copy-report.js'
import { columns } from '../output/text.js'

interface Options extends CopyFlags {
  partitions: number
}

const GROUP_NOTES: Record<GroupPlace['status'], string> = {
  placed: 'placed',
  active: 'NOT placed: it has members',
  behind: 'NOT placed: a projection has to reach the end of the source first',
  denied: 'NOT placed: this user may not commit for it',
  moved: 'left alone: it has committed on the destination',
}

export async function repartition(cli: Cli, source: string, destination: string, options: Options): Promise<void> {
  const { follow, partitions } = options
  const { partitioner } = cli.options
  const caughtUp = `Caught up, and following. To cut over, stop the producers and consumers of "${source}", then press Ctrl-C.`
  const common = await commonOptionsOf(cli, options, caughtUp, 'repartition', { source, destination })
  const kf = await cli.connect()
  cli.say(`Copying "${source}" to "${destination}" ${cli.where}.`)
  if (follow) cli.signal.addEventListener('abort', () => cli.say('Cutting over. Another signal stops at once.'))
  const result = await kf.repartition(source, destination, { partitions, partitioner, ...common })
  const steps = cutOverSteps(result)
  await cli.print({ ...result, steps }, () => {
    const rows = result.groups.map(({ groupId, status, repeats }) => [groupId, GROUP_NOTES[status], repeats ?? ''])
    const groups = rows.length > 0 ? [columns(['group', 'place', 'records repeated'], rows)] : []
    const numbered = steps.map((step, index) => `  ${index + 1}. ${step}`)
    return [summary(result), ...groups, ['To cut over:', ...numbered].join('\n')].join('\n\n')
  })
}

function summary(result: RepartitionResult): string {
  const { splitKeys, rewritten } = result
  return summaryOf(result, [
    splitKeys > 0 && `Joined ${counted(splitKeys, 'split key')}.`,
    rewritten > 0 && `Wrote ${counted(rewritten, 'record')} again, so that each split key ends with its winner.`,
  ])
}

function cutOverSteps({ source, destination, groups, isCaughtUp }: RepartitionResult): string[] {
  const named = (status: GroupPlace['status']): string =>
    groups
      .filter((group) => group.status === status)
      .map(({ groupId }) => JSON.stringify(groupId))
      .join(', ')
  const [active, behind, denied] = [named('active'), named('behind'), named('denied')]
  const again = isCaughtUp && !active && !behind && !denied ? 'If either was running until now, run' : 'Run'
  return [
    `Stop the producers of "${source}".`,
    ...(behind ? [`Run the projections of ${behind} to its end.`] : []),
    `Stop its consumers${active && `, among them ${active}`}. Kafka takes offsets only for a group without members.`,
    `${again} this command again${denied && `, as a user who may commit for ${denied}`}. It copies what is new, verifies, and places the groups.`,
    `Start the consumers on "${destination}", with the same group ids and isolation.level=read_committed.`,
    `Start the producers on "${destination}", with the partitioner that this copy used.`,
    `Delete "${source}" when you no longer need a way back.`,
  ]
}
