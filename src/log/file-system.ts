import { mkdir, open, readdir, readFile, rename, rm, stat } from 'node:fs/promises'
import { KeyfoldError, problemOf } from '../base/errors.js'
import { lazyModule } from '../base/lazy.js'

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

/** The addon itself, of a pinned version: the package's loader takes half as long as Node does to start. */
const locks = lazyModule<{ tryLock(fd: number, offset: number, length: number, isExclusive: boolean): void }>(
  `fs-native-extensions/prebuilds/${process.platform}-${process.arch}/fs-native-extensions.node`,
)

function loadLocks(): ReturnType<typeof locks> {
  try {
    return locks()
  } catch (cause) {
    throw new KeyfoldError('UNSUPPORTED_PLATFORM', {
      message: `The addon that locks a data folder does not load on this system: ${problemOf(cause).split('\n')[0]}.`,
      remedy:
        'The broker needs Linux with glibc (such as node:slim, not Alpine), macOS or Windows, on x64 or arm64. ' +
        'Elsewhere, connect to a broker that runs apart, with brokers or --brokers.',
      cause,
    })
  }
}

export const nodeFileSystem: FileSystem = {
  open: (path, flags) => open(path, flags),
  readFile: (path) => readFile(path),
  stat: (path) => stat(path),
  list: (dir) => readdir(dir),
  makeDir: (dir) => mkdir(dir, { recursive: true }),
  rename,
  remove: (path) => rm(path, { recursive: true, force: true }),
  async syncDir(dir) {
    // Windows can't sync a folder, and journals its entries anyway.
    if (process.platform === 'win32') return
    const handle = await open(dir, 'r')
    await handle.sync().finally(() => handle.close())
  },
  async tryLock(path) {
    const addon = loadLocks()
    const handle = await open(path, 'a')
    try {
      addon.tryLock(handle.fd, 0, 0, true)
      return () => handle.close()
    } catch (error) {
      await handle.close()
      if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return undefined
      throw error
    }
  },
}
