import { invalidOption } from '../../base/options.js'
import { type CleanupPolicy, choosePolicy, type TopicDescription } from '../../client/topics.js'
import { counted } from '../../inspect/words.js'
import type { Cli } from '../cli.js'
import { columns } from '../output/text.js'

interface SettingOptions {
  policy?: CleanupPolicy
  config?: Record<string, string>
  partitions?: number
}

interface CreateOptions extends SettingOptions {
  replicationFactor?: number
  ifNotExists?: boolean
}

interface AlterOptions extends SettingOptions {
  deleteConfig?: string[]
  force?: boolean
}

const POLICY = 'cleanup.policy'

export async function create(cli: Cli, topic: string, { ifNotExists, ...options }: CreateOptions): Promise<void> {
  if (options.policy === undefined && options.config?.[POLICY] === undefined) {
    throw invalidOption(
      `The topic "${topic}" needs a ${POLICY}.`,
      'Add --policy compact to keep the latest value of each key, or --policy delete to keep all records for a time.',
    )
  }
  const kf = await cli.connect({ createsTopic: true })
  const created = await kf.topics.create(topic, { ...options, ifMissing: ifNotExists })
  await report(cli, { topic, created }, created ? `Created the topic "${topic}"` : `The topic "${topic}" exists`)
}

export async function list(cli: Cli, options: { internal?: boolean }): Promise<void> {
  const topics = await (await cli.connect()).topics.list(options)
  if (topics.length === 0 && !cli.options.json) return cli.say(`There are no topics ${cli.where}.`)
  await cli.print(topics, () => topics.map(({ name }) => name).join('\n'))
}

export async function describe(cli: Cli, topic: string | undefined, { all }: { all?: boolean }): Promise<void> {
  const { topics } = await cli.connect()
  for (const name of topic === undefined ? (await topics.list()).map(({ name }) => name) : [topic]) {
    const description = await topics.describe(name, { signal: cli.signal })
    await cli.print(description, () => `${describeText(description, all)}${topic === undefined ? '\n' : ''}`)
  }
}

export async function alter(cli: Cli, topic: string, options: AlterOptions): Promise<void> {
  const { partitions } = options
  const config = changedSettings(topic, options)
  const names = Object.keys(config)
  if (names.length === 0 && partitions === undefined) {
    throw invalidOption('There is nothing to change.', 'Add --config, --delete-config, --policy or --partitions.')
  }
  const kf = await cli.connect()
  // As a whole, so that a refusal changes nothing.
  const guarding = { force: options.force, partitioner: cli.options.partitioner, ...cli.watching('Counting keys') }
  await kf.topics.guard(topic, { config, partitions }, guarding)
  // Settings first: unlike new partitions they can be taken back if the rest fails.
  if (names.length > 0) {
    await kf.topics.configure(topic, config, { force: true })
    cli.say(`Changed ${names.join(', ')} of "${topic}" ${cli.where}.`)
  }
  if (partitions !== undefined) {
    await kf.topics.addPartitions(topic, partitions, { force: true })
    cli.say(`"${topic}" now has ${counted(partitions, 'partition')} ${cli.where}.`)
  }
  if (cli.options.json) await cli.print({ topic, config, partitions }, String)
}

export async function remove(cli: Cli, topic: string): Promise<void> {
  await (await cli.connect()).topics.delete(topic)
  await report(cli, { topic, deleted: true }, `Deleted the topic "${topic}"`)
}

async function report(cli: Cli, data: object, message: string): Promise<void> {
  cli.say(`${message} ${cli.where}.`)
  if (cli.options.json) await cli.print(data, String)
}

function changedSettings(
  topic: string,
  { policy, config, deleteConfig = [] }: AlterOptions,
): Record<string, string | null> {
  const given = { ...config, ...(policy !== undefined && { [POLICY]: choosePolicy(topic, policy, config?.[POLICY]) }) }
  const both = deleteConfig.find((name) => name in given)
  if (both) throw invalidOption(`${both} is to be both set and deleted.`, 'Choose one.')
  return { ...given, ...Object.fromEntries(deleteConfig.map((name) => [name, null])) }
}

function describeText({ name, id, partitions, config, overrides }: TopicDescription, all = false): string {
  const settings = Object.entries(all ? config : { [POLICY]: config[POLICY], ...overrides }).sort()
  const rows = partitions.map(({ partition, leader, replicas, inSyncReplicas, startOffset, endOffset }) => [
    partition,
    leader,
    replicas.join(),
    inSyncReplicas.join(),
    startOffset,
    endOffset,
  ])
  return [
    `${name} (id ${id}), ${counted(partitions.length, 'partition')}`,
    ...settings.map(([setting, value]) => `  ${setting}=${value}`),
    columns(['partition', 'leader', 'replicas', 'in sync', 'start', 'end'], rows),
  ].join('\n')
}
