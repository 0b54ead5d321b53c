import { tempDir } from './paths.js'
import { freePort } from './ports.js'
import { type Child, launch } from './process.js'

export interface Redis extends AsyncDisposable {
  url: string
  port: number
  kill(): Promise<void>
  /** Starts the server again on its port and folder, killing it first if it runs. */
  restart(): Promise<void>
  stop(): Promise<void>
}

/** Starts redis-server on a free loopback port. It saves nothing unless `args` say so. */
export async function startRedis(args: string[] = []): Promise<Redis> {
  const port = await freePort()
  const dir = tempDir('redis')
  let child: Child | undefined

  async function kill(): Promise<void> {
    await child?.stop('SIGKILL')
  }
  async function restart(): Promise<void> {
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
    ])
    await child.waitForOutput(/Ready to accept connections/)
  }
  async function stop(): Promise<void> {
    await kill()
    dir.remove()
  }

  await restart()
  return { url: `redis://127.0.0.1:${port}`, port, kill, restart, stop, [Symbol.asyncDispose]: stop }
}
