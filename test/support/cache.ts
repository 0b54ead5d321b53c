import { createHash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { cacheDir } from './paths.js'

/**
 * Gives the cache folder that `build` fills, building it only when `inputs` are new. The folder appears by rename, so
 * processes that race, or die half way, never see a partial one.
 */
export async function cached(
  name: string,
  inputs: string[],
  build: (dir: string) => Promise<unknown>,
  parent = cacheDir,
): Promise<string> {
  const digest = createHash('sha256').update(JSON.stringify(inputs)).digest('hex').slice(0, 16)
  const dir = join(parent, `${name}-${digest}`)
  if (existsSync(dir)) return dir
  await mkdir(parent, { recursive: true })
  const draft = await mkdtemp(`${dir}.draft-`)
  try {
    await build(draft)
    await rename(draft, dir)
  } catch (error) {
    await rm(draft, { recursive: true, force: true })
    if (!existsSync(dir)) throw error
  }
  return dir
}
