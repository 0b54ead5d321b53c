import { randomInt } from 'node:crypto'
import { mkdir, readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Lock } from '../../base/disk.js'
import { storeForeign, storeNewer } from './errors.js'
import { lock, replaceFile, TEMPORARY } from './files.js'

/** Covers the layout of keys and values, and the hash function. */
const FORMAT = 1
const LABEL = 'keyfold-store.json'
const LOCK = 'keyfold-store.lock'
/** What a folder may hold before it is labelled: a first opening's leftovers, and what a new volume comes with. */
const HARMLESS = new Set([LOCK, LABEL + TEMPORARY, 'lost+found'])

/** Locks the folder, and makes it a store if it is empty. */
export async function claimFolder(dir: string): Promise<{ seed: number; lock: Lock }> {
  await mkdir(dir, { recursive: true })
  // Before the lock too, whose file must not land in somebody else's folder.
  await readSeed(dir)
  const held = await lock(join(dir, LOCK), dir)
  try {
    let seed = await readSeed(dir)
    if (seed === undefined) {
      seed = randomInt(2 ** 31)
      await replaceFile(join(dir, LABEL), [Buffer.from(`${JSON.stringify({ format: FORMAT, seed })}\n`)])
    }
    return { seed, lock: held }
  } catch (error) {
    await held.close()
    throw error
  }
}

async function readSeed(dir: string): Promise<number | undefined> {
  const names = await readdir(dir)
  if (!names.includes(LABEL)) {
    const other = names.find((name) => !HARMLESS.has(name))
    if (other === undefined) return undefined
    throw storeForeign(`${dir} is not a keyfold store, and holds "${other}".`, 'Name an empty or new folder.')
  }
  const { format, seed } = JSON.parse(await readFile(join(dir, LABEL), 'utf8'))
  if (format > FORMAT) throw storeNewer(dir, format, FORMAT)
  if (format !== FORMAT || !Number.isInteger(seed)) throw new Error(`${LABEL} is damaged`)
  return seed
}
