import { mkdir, open, readdir, readFile, rename, rm, stat } from 'node:fs/promises'
import { syncDir, tryLock } from '../base/disk.js'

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

export const nodeFileSystem: FileSystem = {
  open: (path, flags) => open(path, flags),
  readFile: (path) => readFile(path),
  stat: (path) => stat(path),
  list: (dir) => readdir(dir),
  makeDir: (dir) => mkdir(dir, { recursive: true }),
  rename,
  remove: (path) => rm(path, { recursive: true, force: true }),
  syncDir,
  async tryLock(path) {
    const lock = await tryLock(path)
    return lock && (() => lock.close())
  },
}
