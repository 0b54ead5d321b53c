import { chownSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { tempDir } from '../../support/paths.js'
import { freePort } from '../../support/ports.js'
import { launch, run } from '../../support/process.js'

export interface Postgres extends AsyncDisposable {
  port: number
  /** Runs statements as the superuser `postgres`, and returns the rows that they print. */
  sql(statements: string): Promise<string[]>
}

/** Debian keeps each version's programs off the path. */
const VERSIONS_DIR = '/usr/lib/postgresql'

/** A new PostgreSQL on loopback, ready for logical decoding. */
export async function startPostgres(): Promise<Postgres> {
  const [newest] = readdirSync(VERSIONS_DIR).sort((a, b) => Number(b) - Number(a))
  const bin = (name: string) => join(VERSIONS_DIR, newest, 'bin', name)
  const dir = tempDir('postgres')
  // It refuses to run as root.
  const [uid, gid] =
    process.getuid?.() === 0
      ? await Promise.all(['-u', '-g'].map(async (flag) => Number((await run('id', [flag, 'postgres'])).stdout)))
      : []
  if (uid) chownSync(dir.path, uid, gid)
  const asOwner = (...line: string[]): [string, string[]] =>
    uid ? ['setpriv', [`--reuid=${uid}`, `--regid=${gid}`, '--clear-groups', ...line]] : [line[0], line.slice(1)]
  const options = { cwd: dir.path }
  await run(
    ...asOwner(bin('initdb'), '-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'),
    options,
  )
  const port = await freePort()
  const settings = [
    `port=${port}`,
    'listen_addresses=127.0.0.1',
    'unix_socket_directories=',
    'wal_level=logical',
    'fsync=off',
    'timezone=UTC',
  ]
  const server = launch(
    ...asOwner(bin('postgres'), '-D', 'data', ...settings.flatMap((setting) => ['-c', setting])),
    options,
  )
  await server.waitForOutput(/ready to accept connections/)
  const client = ['-h', '127.0.0.1', '-p', String(port), '-U', 'postgres', '-XqAt', '-v', 'ON_ERROR_STOP=1']
  return {
    port,
    sql: async (input) => (await run(bin('psql'), client, { input })).stdout.split('\n').slice(0, -1),
    async [Symbol.asyncDispose]() {
      await server.stop('SIGQUIT')
      dir.remove()
    },
  }
}
