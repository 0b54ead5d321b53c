import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { basename } from 'node:path'
import { waitFor } from './wait.js'

export interface LaunchOptions {
  cwd?: string
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv
}

export interface RunOptions extends LaunchOptions {
  input?: string | Uint8Array
  timeoutMs?: number
  /** Return a non-zero exit instead of throwing. */
  allowFailure?: boolean
}

export interface RunResult {
  /** Null when a signal ended the process. */
  code: number | null
  stdout: string
  stderr: string
}

const STOP_GRACE_MS = 30_000
const QUOTED_CHARS = 4000

// A test that fails before its clean-up must not leave servers behind.
const running = new Set<ChildProcess>()
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})

/** A child process whose output is collected. */
export class Child implements AsyncDisposable {
  readonly process: ChildProcessWithoutNullStreams
  /** Resolves with the exit code, or null after a signal or a failure to start. */
  readonly exited: Promise<number | null>
  /** `performance.now()` just before the process was started. */
  readonly startedAt = performance.now()
  readonly #name: string
  stdout = ''
  stderr = ''

  constructor(command: string, args: string[], { cwd, env }: LaunchOptions) {
    this.#name = [basename(command), ...args.filter((arg) => arg.length < 200)].join(' ')
    this.process = spawn(command, args, { cwd, env: { ...process.env, ...env } })
    running.add(this.process)
    this.process.stdout.setEncoding('utf8').on('data', (text) => {
      this.stdout += text
    })
    this.process.stderr.setEncoding('utf8').on('data', (text) => {
      this.stderr += text
    })
    // A child that exits without reading its input is reported by its exit code.
    this.process.stdin.on('error', () => {})
    this.exited = new Promise((resolve) => {
      const end = (code: number | null) => {
        running.delete(this.process)
        resolve(code)
      }
      this.process.on('close', end).on('error', (error) => {
        this.stderr += error.message
        end(null)
      })
    })
  }

  get alive(): boolean {
    return running.has(this.process)
  }

  /** The complete lines of standard output so far. */
  get lines(): string[] {
    return this.stdout.split('\n').slice(0, -1)
  }

  /** The command and the end of its output, for error messages. */
  describe(): string {
    return `${this.#name}\n${this.stdout.slice(-QUOTED_CHARS)}\n${this.stderr.slice(-QUOTED_CHARS)}`
  }

  /** Waits for a match in standard output or error. Fails at once if the process ends without one. */
  waitForOutput(pattern: RegExp, timeoutMs?: number): Promise<RegExpExecArray> {
    return this.#waitFor(String(pattern), () => pattern.exec(this.stdout) ?? pattern.exec(this.stderr), timeoutMs)
  }

  /** Writes a line to standard input, and waits for the next line of standard output. */
  async ask(line: string, timeoutMs?: number): Promise<string> {
    this.stdout = ''
    this.process.stdin.write(`${line}\n`)
    await this.#waitFor('an answer', () => this.lines.length, timeoutMs)
    return this.lines[0]
  }

  #waitFor<T>(what: string, check: () => T | null | 0, timeoutMs?: number): Promise<T> {
    const checkWhileAlive = () => {
      const result = check()
      if (!result && !this.alive) throw new Error(`Ended without printing ${what}: ${this.describe()}`)
      return result
    }
    return waitFor(checkWhileAlive, { what: () => `${what} from ${this.describe()}`, timeoutMs, intervalMs: 5 })
  }

  /** Sends the signal and waits for the exit. A process that ignores it is killed. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    this.process.kill(signal)
    const timer = setTimeout(() => this.process.kill('SIGKILL'), STOP_GRACE_MS)
    return this.exited.finally(() => clearTimeout(timer))
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop('SIGKILL')
  }
}

/** Starts a long-lived process. */
export function launch(command: string, args: string[] = [], options: LaunchOptions = {}): Child {
  return new Child(command, args, options)
}

/** Runs a process to its end. Throws, quoting its output, if it fails or outlives `timeoutMs`. */
export async function run(command: string, args: string[] = [], options: RunOptions = {}): Promise<RunResult> {
  const { input, timeoutMs = 240_000, allowFailure } = options
  const child = launch(command, args, options)
  child.process.stdin.end(input)
  const timer = setTimeout(() => child.process.kill('SIGKILL'), timeoutMs)
  const code = await child.exited
  clearTimeout(timer)
  if (child.process.killed) throw new Error(`Still running after ${timeoutMs} ms: ${child.describe()}`)
  if (code !== 0 && !allowFailure) throw new Error(`Exit code ${code}: ${child.describe()}`)
  return { code, stdout: child.stdout, stderr: child.stderr }
}
