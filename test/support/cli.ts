import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { cached } from './cache.js'
import { repoDir } from './paths.js'
import { type Child, type LaunchOptions, launch, type RunOptions, type RunResult, run } from './process.js'

let built: Promise<string> | undefined

/** The path of a private build of the command. Test files share it until a source file changes. */
export function builtCli(): Promise<string> {
  built ??= build()
  return built
}

async function build(): Promise<string> {
  const sources = readdirSync(join(repoDir, 'src'), { recursive: true }).map((name) => join('src', String(name)))
  const inputs = ['package.json', 'scripts/build.ts', ...sources.filter((name) => /(?<!\.test)\.\w+$/.test(name))]
  const stamps = inputs.map((name) => `${name} ${statSync(join(repoDir, name)).mtimeMs}`)
  // Inside the checkout, where the build finds its dependencies.
  const dir = await cached(
    'cli',
    stamps,
    (draft) =>
      run(process.execPath, ['--import', 'tsx', 'scripts/build.ts', '--no-types'], {
        cwd: repoDir,
        env: { KEYFOLD_DIST: join(draft, 'dist') },
      }),
    join(repoDir, '.cache'),
  )
  return join(dir, 'dist/keyfold.cjs')
}

/** Keeps the developer's own settings away from the command under test. */
function isolated<T extends LaunchOptions>(options: T): T {
  const unset = { KEYFOLD_BROKERS: undefined, KEYFOLD_SCHEMA_REGISTRY: undefined, KEYFOLD_USERS: undefined }
  return { ...options, env: { ...unset, ...options.env } }
}

/** Runs `keyfold` to its end. Throws if it fails, unless `allowFailure` is set. */
export async function keyfold(args: string[], options: RunOptions = {}): Promise<RunResult> {
  return run(process.execPath, [await builtCli(), ...args], isolated(options))
}

/** Starts a `keyfold` that keeps running. */
export async function launchKeyfold(args: string[], options: LaunchOptions = {}): Promise<Child> {
  return launch(process.execPath, [await builtCli(), ...args], isolated(options))
}

/** Starts `keyfold serve` on a free port, and waits until it listens. */
export async function serveKeyfold(
  dir: string,
  args: string[] = [],
  options: LaunchOptions = {},
): Promise<Child & { address: string }> {
  const child = await launchKeyfold(['serve', '--data', dir, '--port', '0', ...args], options)
  const [, address] = await child.waitForOutput(/^listening on (\S+)\n/m)
  return Object.assign(child, { address })
}
