import { builtCli } from '../../support/cli.js'
import { launch } from '../../support/process.js'

/** Of writable memory, touched or not, and of processor time, which a busy machine doesn't stretch. */
export const capsOf = (mebibytes: number, seconds = 15) => `ulimit -d ${mebibytes * 1024} && ulimit -t ${seconds}`
export const CAPS = capsOf(768)

/** Starts a `keyfold` that keeps running. */
export async function launchCapped(args: string[], { caps = CAPS, env = {} } = {}) {
  const command = [process.execPath, await builtCli(), ...args]
  return launch('sh', ['-c', `${caps} && exec "$@"`, 'sh', ...command], { env: { KEYFOLD_BROKERS: undefined, ...env } })
}

export const serveCapped = (data: string, { caps = CAPS, env = {}, options = [] as string[] } = {}) =>
  launchCapped(['serve', '--data', data, '--port', '0', '--console-port', '0', ...options], { caps, env })
