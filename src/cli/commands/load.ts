import type { ColumnType } from '../../files/rows.js'
import { counted } from '../../inspect/words.js'
import { type LoadOptions, loadFile } from '../../load/load.js'
import type { Cli } from '../cli.js'
import { tableProgress } from '../output/table-progress.js'

interface Options extends Pick<LoadOptions, 'partitions' | 'replicationFactor' | 'compression'> {
  key?: string
  type?: Record<string, ColumnType>
}

export async function load(cli: Cli, topic: string, file: string, { key, type, ...options }: Options): Promise<void> {
  let restoring: ReturnType<typeof tableProgress> | undefined
  let loading: ReturnType<Cli['progress']> | undefined
  const { rows, created } = await loadFile(() => cli.connect({ createsTopic: true }), topic, file, {
    ...options,
    ...(await cli.formats(topic)),
    keyField: key,
    types: type,
    partitioner: cli.options.partitioner,
    signal: cli.signal,
    onStart: (isNew) => {
      cli.say(`${isNew ? 'Created the compacted topic' : 'Loading into'} "${topic}" ${cli.where}.`)
      restoring = tableProgress(cli, topic)
    },
    onRestoreProgress: (status) => restoring?.(status),
    onProgress: (progress) => {
      loading ??= cli.progress('Loading')
      loading(progress)
    },
  })
  await cli.print({ topic, rows, created }, () => `Loaded ${counted(rows, 'row')} into "${topic}".`)
}
