import { dirname, join } from 'node:path'
import { builtCli } from '../../support/cli.js'
import { programsDir } from '../../support/paths.js'
import { launch } from '../../support/process.js'

/** Starts programs/node/table-instance.js, and waits until its table is open, though not yet ready. */
export async function startInstance(settings: object) {
  const library = join(dirname(await builtCli()), 'index.js')
  const child = launch(process.execPath, [
    join(programsDir, 'node/table-instance.js'),
    JSON.stringify({ library, ...settings }),
  ])
  await child.waitForOutput(/^opened\n/)
  return Object.assign(child, { report: async () => JSON.parse(await child.ask('')) })
}
