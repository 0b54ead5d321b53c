import { type FileHandle, mkdir, open, readdir, readFile, rename, rm, stat } from 'node:fs/promises'
import { dirname } from 'node:path'
import { syncDir } from '../../base/disk.js'
import { tryLock } from '../../base/lock/index.js'
import { FREE_STEP_BYTES } from '../limits.js'

/** The part of Node's `FileHandle` that the log calls. */
export interface OpenFile {
  read(buffer: Buffer, offset: number, length: number, position: number): Promise<{ bytesRead: number }>
  writev(buffers: Buffer[], position: number): Promise<{ bytesWritten: number }>
  truncate(size: number): Promise<void>
  datasync(): Promise<void>
  close(): Promise<void>
}

/** Everything that the log asks of a disk. Tests pass one that fails or loses power. Errors carry Node's codes. */
export interface FileSystem {
  /** `w+` creates the file or empties it. */
  open(path: string, flags: 'r+' | 'w+'): Promise<OpenFile>
  readFile(path: string): Promise<Buffer>
  stat(path: string): Promise<{ size: number; mtimeMs: number }>
  list(dir: string): Promise<string[]>
  /** With its parents. Returns the first folder that was missing, if any. */
  makeDir(dir: string): Promise<string | undefined>
  rename(from: string, to: string): Promise<void>
  /** A file or a whole folder, which may be missing. */
  remove(path: string): Promise<void>
  /** Makes the folder's own entries durable. */
  syncDir(dir: string): Promise<void>
  /** Returns how to unlock, or undefined if somebody holds the lock. A lock ends with its process. */
  tryLock(path: string): Promise<(() => Promise<void>) | undefined>
}

/**
 * Runs `unlink`, which takes `path` from its file. Freeing a large file at once holds up every fsync on its disk for
 * tens of milliseconds, so one is kept open, and cut down in steps afterwards.
 */
async function freeingGently(path: string, unlink: () => Promise<void>): Promise<void> {
  const sizeBytes = (await stat(path).catch(() => undefined))?.size ?? 0
  // Windows can't replace an open file.
  const isLarge = sizeBytes > 4 * FREE_STEP_BYTES && process.platform !== 'win32'
  const file = isLarge ? await open(path, 'r+').catch(() => undefined) : undefined
  try {
    await unlink()
  } catch (error) {
    await file?.close()
    throw error
  }
  // If this fails, closing frees the rest.
  if (file) cutDown(file, dirname(path)).catch(() => {})
}

async function cutDown(file: FileHandle, dir: string): Promise<void> {
  try {
    // Or a power loss could bring the name back, on part of the file.
    await syncDir(dir)
    const { size, nlink } = await file.stat()
    // Another link is somebody's backup.
    if (nlink > 0) return
    for (let left = size - FREE_STEP_BYTES; left > 0; left -= FREE_STEP_BYTES) await file.truncate(left)
  } finally {
    await file.close()
  }
}

export const nodeFileSystem: FileSystem = {
  open: (path, flags) => open(path, flags),
  readFile: (path) => readFile(path),
  stat: (path) => stat(path),
  list: (dir) => readdir(dir),
  makeDir: (dir) => mkdir(dir, { recursive: true }),
  rename: (from, to) => freeingGently(to, () => rename(from, to)),
  remove: (path) => freeingGently(path, () => rm(path, { recursive: true, force: true })),
  syncDir,
  async tryLock(path) {
    const lock = await tryLock(path)
    return lock && (() => lock.close())
  },
}
