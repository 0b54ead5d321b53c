// The note that a listening broker leaves in its data folder, so that a command can talk to it.
import { readFile, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'

const FILE_NAME = 'serving.json'
const FORMAT_VERSION = 1

export interface ServingBroker {
  /** `host:port`, as reached from the broker's own machine. */
  address: string
  /** Compare it with the broker's own, to be sure that the port has not passed to another. */
  clusterId: string
  pid: number
  tls: boolean
  /** Whether clients must log in. */
  sasl: boolean
}

export async function announceServing(dir: string, broker: ServingBroker): Promise<void> {
  const file = join(dir, FILE_NAME)
  await writeFile(`${file}.tmp`, `${JSON.stringify({ version: FORMAT_VERSION, ...broker })}\n`)
  await rename(`${file}.tmp`, file)
}

export function withdrawServing(dir: string): Promise<void> {
  return rm(join(dir, FILE_NAME), { force: true })
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM'
  }
}

/** The broker that holds `dir` and listens, if there is one. A note left by a killed process is ignored. */
export async function findServingBroker(dir: string): Promise<ServingBroker | undefined> {
  try {
    const { version, ...broker } = JSON.parse(await readFile(join(dir, FILE_NAME), 'utf8'))
    return version === FORMAT_VERSION && isRunning(broker.pid) ? broker : undefined
  } catch {
    // A missing or torn note names no broker. Opening the folder will say what is wrong with it, if anything is.
    return undefined
  }
}
