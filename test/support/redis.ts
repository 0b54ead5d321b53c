import { tempDir } from './paths.js'
import { freePort } from './ports.js'
import { type Child, launch } from './process.js'

export interface Redis extends AsyncDisposable {
  url: string
  port: number
  kill(): Promise<void>
  /** Starts the server again on its port and folder, killing it first if it runs. */
  restart(moreArgs?: string[], awaited?: RegExp): Promise<void>
  stop(): Promise<void>
}

/** Starts redis-server on a free loopback port. It saves nothing unless `args` say so. */
export async function startRedis(args: string[] = []): Promise<Redis> {
  let port = await freePort()
  const dir = tempDir('redis')
  let child: Child | undefined

  async function kill(): Promise<void> {
    await child?.stop('SIGKILL')
  }
  async function restart(moreArgs: string[] = [], awaited = /Ready to accept connections/): Promise<void> {
    await kill()
    child = launch('redis-server', [
      '--bind',
      '127.0.0.1',
      '--port',
      `${port}`,
      '--dir',
      dir.path,
      '--save',
      '',
      ...args,
      ...moreArgs,
    ])
    await child.waitForOutput(awaited)
  }
  async function stop(): Promise<void> {
    await kill()
    dir.remove()
  }

  await restart().catch(async (error) => {
    // Another process may have taken the port meanwhile.
    if (!/Address already in use/.test(error.message)) throw error
    port = await freePort()
    await restart()
  })
  return { url: `redis://127.0.0.1:${port}`, port, kill, restart, stop, [Symbol.asyncDispose]: stop }
}
