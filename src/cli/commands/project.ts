import { isUtf8 } from 'node:buffer'
import { KeyfoldError, problemOf } from '../../base/errors.js'
import { invalidOption } from '../../base/options.js'
import { bytes } from '../../codecs/index.js'
import { counted } from '../../inspect/words.js'
import type { AnyOptions } from '../../projection/job.js'
import { isFields, mergePatch } from '../../projection/logic/merge-patch.js'
import type { CommonProjectOptions, DebeziumOptions, Difference, ReplayReport } from '../../projection/types.js'
import type { Cli } from '../cli.js'
import { registryOf } from '../connection/registry-config.js'
import { type MonitorOptions, monitor } from '../http/monitor.js'
import { importFile } from '../options/import-file.js'

type Common = 'follow' | 'partialHistory' | 'keepExpired' | 'startFrom' | 'deadLetter' | 'group' | 'instanceId'
type ForDebezium = 'resnapshot' | 'trustDefaults' | 'placeholder'

interface Options
  extends MonitorOptions,
    Pick<CommonProjectOptions, Common | 'compression'>,
    Pick<DebeziumOptions, ForDebezium> {
  from?: 'debezium' | 'merge-patch'
  with?: string
  columns?: string
  type?: Record<string, string>
  verify?: boolean
  rebuild?: boolean
  partitions?: number
  replicationFactor?: number
}

const DEBEZIUM_FLAGS = {
  columns: 'columns',
  type: 'type',
  resnapshot: 'resnapshot',
  trustDefaults: 'trust-defaults',
  placeholder: 'placeholder',
}
/** A standby counts, or a rollout of more instances than partitions would never finish. */
const READY_STATES = ['standby', 'catching-up', 'following']
const MODULE_EXPORTS = ['map', 'fold', 'keyBy', 'groupBy', 'add', 'subtract', 'source', 'key', 'value']

export async function project(cli: Cli, from: string, to: string, options: Options): Promise<void> {
  const { follow = false, deadLetter, group, instanceId, partitions, replicationFactor, compression } = options
  const { partialHistory, keepExpired, startFrom } = options
  const logic = await logicOf(cli, options)
  const probes = await monitor(cli, options)
  const kf = await cli.connect()
  const common: CommonProjectOptions = {
    ...{ from, to, follow, partialHistory, keepExpired, startFrom, deadLetter, group, instanceId, compression },
    create: { partitions, replicationFactor },
    signal: cli.signal,
  }
  const job = { ...logic, ...common } as AnyOptions
  if (options.verify) {
    const report = await kf.verifyProjection({ ...job, onProgress: cli.progress(`Replaying ${from}`) })
    if (report.differing > 0) cli.markFailed()
    return cli.print(reportData(report), () => verdict(report, to))
  }
  if (options.rebuild) {
    const report = await kf.rebuildProjection({ ...job, onProgress: cli.progress(`Replaying ${from}`) })
    const mended = `${counted(report.records, 'record')} replayed, ${counted(report.differing, 'key')} mended`
    await cli.print(reportData(report), () => `Rebuilt "${to}" ${cli.where}: ${mended}.`)
    if (!follow) return
  }
  const projection = await kf.project({
    ...job,
    metrics: probes.metrics,
    onProgress: follow ? undefined : cli.progress(`Projecting ${from}`),
  })
  probes.notReady = () => (READY_STATES.includes(projection.status.state) ? undefined : projection.status.state)
  if (follow) cli.say(`Projecting "${from}" to "${to}" ${cli.where}.`)
  await projection.done
  cli.signal.throwIfAborted()
  const { records, writes, deadLetters } = projection.status
  const setAside = deadLetters > 0 ? `, ${deadLetters} set aside in "${deadLetter}"` : ''
  await cli.print(
    { source: from, destination: to, records, writes, deadLetters },
    () =>
      `Projected ${counted(records, 'record')} of "${from}" to "${to}" ${cli.where}: ${counted(writes, 'write')}${setAside}.`,
  )
}

async function logicOf(cli: Cli, options: Options): Promise<object> {
  const { from, columns, type: types, resnapshot, trustDefaults, placeholder } = options
  if (from === 'debezium') {
    const registry = await registryOf(cli.options)
    const picked = columns?.split(',').map((column) => column.trim())
    return { debezium: { columns: picked, types, resnapshot, trustDefaults, placeholder, registry } }
  }
  for (const [name, flag] of Object.entries(DEBEZIUM_FLAGS)) {
    if (name in options) throw invalidOption(`--${flag} is for change events.`, 'Use it with --from debezium.')
  }
  if (cli.options.valueFormat !== 'json') {
    throw invalidOption(
      "--value-format doesn't apply to a projection.",
      'Export the codecs from a module, and use --with.',
    )
  }
  if (from === 'merge-patch') return { fold: mergePatch, source: { key: bytes() } }
  if (options.with !== undefined) return loadModule(options.with)
  throw invalidOption('Nothing says how to project.', 'Give --from debezium, --from merge-patch or --with FILE.')
}

async function loadModule(file: string): Promise<object> {
  const module = await importFile(file).catch((cause) => {
    throw new KeyfoldError('MODULE_FAILED', {
      message: `The module ${file} can't be loaded: ${problemOf(cause)}.`,
      remedy: 'Give a JavaScript module that exports map, fold or groupBy.',
      cause,
    })
  })
  const exported = isFields(module.default) ? { ...module.default, ...module } : module
  return Object.fromEntries(MODULE_EXPORTS.map((name) => [name, exported[name]]))
}

function reportData(report: ReplayReport): object {
  const asText = ({ kind, ...parts }: Difference): object => {
    const fields = Object.entries(parts).map(([name, part]) =>
      part && !isUtf8(part) ? [`${name}_base64`, part.toString('base64')] : [name, part?.toString() ?? null],
    )
    return { kind, ...Object.fromEntries(fields) }
  }
  return { ...report, differences: report.differences.map(asText) }
}

function verdict({ records, keys, differing, differences, unsettled, lag }: ReplayReport, to: string): string {
  const replay = `a replay of ${counted(records, 'record')}`
  return [
    ...differences.map(({ kind, key }) => `${kind} ${JSON.stringify(key.toString())}`),
    differing > 0
      ? `"${to}" differs from ${replay} in ${counted(differing, 'key')}. Mend it with --rebuild.`
      : `"${to}" equals ${replay}: ${counted(keys, 'key')}.`,
    ...(unsettled > 0 ? [`Not compared, since they changed meanwhile: ${counted(unsettled, 'key')}.`] : []),
    ...(lag > 0 ? [`Not replayed, since the projection has not reached them: ${counted(lag, 'offset')}.`] : []),
  ].join('\n')
}
