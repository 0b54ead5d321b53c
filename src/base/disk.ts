// What the log and the stores both need of the disk, beyond node:fs.
import { open } from 'node:fs/promises'
import { KeyfoldError, problemOf } from './errors.js'
import { lazyModule } from './lazy.js'

/** The addon itself, of a pinned version: the package's loader takes half as long as Node does to start. */
const locks = lazyModule<{ tryLock(fd: number, offset: number, length: number, isExclusive: boolean): void }>(
  `fs-native-extensions/prebuilds/${process.platform}-${process.arch}/fs-native-extensions.node`,
)

function loadLocks(): ReturnType<typeof locks> {
  try {
    return locks()
  } catch (cause) {
    throw new KeyfoldError('UNSUPPORTED_PLATFORM', {
      message: `The addon that locks files does not load on this system: ${problemOf(cause).split('\n')[0]}.`,
      remedy:
        'The broker and the stores on disk need Linux with glibc (such as node:slim, not Alpine), macOS or Windows, on x64 or arm64. ' +
        'Elsewhere, connect to a broker that runs apart, with brokers or --brokers, and use the memory or Redis store.',
      cause,
    })
  }
}

/** It ends when it is closed, or with its process. */
export interface Lock {
  close(): Promise<void>
}

/** Undefined if somebody holds the lock. */
export async function tryLock(path: string): Promise<Lock | undefined> {
  const addon = loadLocks()
  const handle = await open(path, 'a')
  try {
    addon.tryLock(handle.fd, 0, 0, true)
    return handle
  } catch (error) {
    await handle.close()
    if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return undefined
    throw error
  }
}

/** Makes the folder's own entries durable. */
export async function syncDir(dir: string): Promise<void> {
  // Windows can't sync a folder, and journals its entries anyway.
  if (process.platform === 'win32') return
  const handle = await open(dir, 'r')
  await handle.sync().finally(() => handle.close())
}
