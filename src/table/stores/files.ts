import { type FileHandle, open, rename, rm } from 'node:fs/promises'
import { dirname } from 'node:path'
import { lazyModule } from '../../base/lazy.js'
import { storeLocked } from './errors.js'

export const TEMPORARY = '.keyfold-tmp'

const locks = lazyModule<{ tryLock(fd: number): boolean }>('fs-native-extensions')

/** The lock ends when the handle is closed, or with the process. */
export async function lock(path: string, place: string): Promise<FileHandle> {
  const handle = await open(path, 'a')
  if (locks().tryLock(handle.fd)) return handle
  await handle.close()
  throw storeLocked(place)
}

export async function syncFolderOf(path: string): Promise<void> {
  // Windows can't sync a folder, and journals its entries anyway.
  if (process.platform === 'win32') return
  const folder = await open(dirname(path), 'r')
  await folder.sync().finally(() => folder.close())
}

/**
 * After a failure or a crash, the file holds either what it did or all of `pieces`. `onCopied` is called when the
 * pieces are no longer needed, before the wait for the disk.
 */
export async function replaceFile(path: string, pieces: Buffer[], onCopied?: () => void): Promise<void> {
  const file = await open(path + TEMPORARY, 'w')
  try {
    for (const piece of pieces) await file.writeFile(piece)
    onCopied?.()
    await file.datasync()
  } catch (error) {
    await file.close()
    await rm(path + TEMPORARY)
    throw error
  }
  await file.close()
  await rename(path + TEMPORARY, path)
  await syncFolderOf(path)
}
