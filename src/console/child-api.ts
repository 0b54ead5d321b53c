// Runs the API in a process of its own, at low priority, so that a scan or a table never holds up a broker's thread.
import { type ChildProcess, fork } from 'node:child_process'
import { once } from 'node:events'
import { constants, setPriority } from 'node:os'
import { type Deferred, deferred } from '../base/async.js'
import { KeyfoldError } from '../base/errors.js'
import { failureOf } from './http/failure.js'
import type { Api, ApiAnswer, ApiRequest } from './http/site.js'
import { CHILD_IDLE_MS } from './limits.js'

export interface ChildProgram {
  script: string
  args: string[]
  /** Handed to `answerParent` over the private channel, since it may hold a password. */
  setup: unknown
}

/** The process starts with the first request, and again after it has ended. */
export class ChildApi implements Api {
  readonly #program: ChildProgram
  readonly #waiting = new Map<number, Deferred<ApiAnswer>>()
  #child: ChildProcess | undefined
  #idle: NodeJS.Timeout | undefined
  #lastId = 0
  #isClosed = false

  constructor(program: ChildProgram) {
    this.#program = program
  }

  async ask(request: ApiRequest): Promise<ApiAnswer> {
    if (this.#isClosed) throw stopped()
    this.#child ??= this.#start()
    this.#idle?.refresh()
    const id = ++this.#lastId
    const answer = deferred<ApiAnswer>()
    this.#waiting.set(id, answer)
    this.#child.send({ id, request }, (error) => error && answer.reject(stopped()))
    return answer.promise.finally(() => this.#waiting.delete(id))
  }

  async close(): Promise<void> {
    this.#isClosed = true
    // It keeps nothing, and a write that was acknowledged is the broker's already.
    if (this.#child?.kill('SIGKILL')) await once(this.#child, 'exit')
  }

  #start(): ChildProcess {
    const { script, args, setup } = this.#program
    // Without V8's helper threads it takes one core at most, and so leaves the broker another.
    const child = fork(script, args, { execArgv: ['--single-threaded'], stdio: ['ignore', 'ignore', 'inherit', 'ipc'] })
    const end = (): void => {
      if (this.#child !== child) return
      this.#child = undefined
      clearTimeout(this.#idle)
      for (const answer of this.#waiting.values()) answer.reject(stopped())
    }
    child.on('message', ({ id, ...answer }: ApiAnswer & { id: number }) => this.#waiting.get(id)?.resolve(answer))
    child.on('exit', end).on('error', end)
    child.send({ setup })
    // At once, so that its threads inherit it. Not the lowest, at which a busy machine would have no console.
    if (child.pid) setPriority(child.pid, constants.priority.PRIORITY_BELOW_NORMAL)
    this.#idle = setTimeout(
      () => (this.#waiting.size > 0 ? this.#idle?.refresh() : child.kill('SIGKILL')),
      CHILD_IDLE_MS,
    )
    return child
  }
}

function stopped(): KeyfoldError {
  return new KeyfoldError('CONSOLE_STOPPED', {
    message: "The console's process ended before it answered.",
    remedy: 'Try again. If this was a write, look first whether it was made.',
  })
}

/** The child's side. It ends with its parent, however that ends. */
export function answerParent<Setup>(open: (setup: Setup) => Promise<Api>): void {
  let setup: Setup
  let api: Promise<Api> | undefined
  async function answer(request: ApiRequest): Promise<ApiAnswer> {
    try {
      api ??= open(setup)
      return await (await api).ask(request)
    } catch (error) {
      api = undefined
      return { status: 503, body: JSON.stringify({ error: failureOf(error) }) }
    }
  }
  process.on('disconnect', () => process.exit())
  process.on('message', async (message: { setup: Setup } | { id: number; request: ApiRequest }) => {
    if ('setup' in message) setup = message.setup
    else process.send?.({ id: message.id, ...(await answer(message.request)) })
  })
}
