import { createHash } from 'node:crypto'
import { unescape as percentDecode } from 'node:querystring'
import { KeyfoldError, problemOf } from '../../base/errors.js'
import { closedError } from '../../client/faults.js'
import { importPeer } from '../../codecs/registry/dialect.js'
import { REDIS_TIMEOUT_MS } from './limits.js'
import { SCRIPT } from './redis-script.js'

type Library = typeof import('@redis/client')
export type Argument = string | Buffer

interface Client {
  readonly isOpen: boolean
  sendCommand(command: Argument[], options: object): Promise<unknown>
  destroy(): void
}

const SCRIPT_SHA = createHash('sha1').update(SCRIPT).digest('hex')

/** Replies of a server that is starting, busy, full or failing over. */
const PASSING = /\b(LOADING|BUSY|OOM|READONLY|MASTERDOWN|NOREPLICAS|MISCONF)\b|max number of clients/

/** One connection, made anew when it is needed. Each call is one attempt, and its error says whether to try again. */
export class RedisConnection {
  /** Without credentials, and so fit for messages. */
  readonly address: string
  readonly #library: Library
  readonly #url: URL
  #current: { client: Client; connected: Promise<unknown> } | undefined
  #isClosed = false

  static async to(url: URL): Promise<RedisConnection> {
    return new RedisConnection(await importPeer('@redis/client', import('@redis/client')), url)
  }

  private constructor(library: Library, url: URL) {
    this.#library = library
    this.#url = url
    this.address = `${url.protocol}//${url.host}${url.pathname}`
  }

  /** Strings in the reply are buffers. */
  async send(command: Argument[]): Promise<unknown> {
    if (this.#isClosed) throw closedError('table')
    const { client, connected } = this.#connect()
    let isLate = false
    const timer = setTimeout(() => {
      isLate = true
      drop(client)
    }, REDIS_TIMEOUT_MS)
    try {
      await connected
      return await client.sendCommand(command, { typeMapping: { [this.#library.RESP_TYPES.BLOB_STRING]: Buffer } })
    } catch (error) {
      if (this.#isClosed) throw closedError('table')
      const isReply = error instanceof this.#library.ErrorReply
      // After a failover, the address may lead to the new primary.
      if (!isReply || error.message.includes('READONLY')) drop(client)
      throw this.#failure(isLate ? 'no answer in time' : problemOf(error), !isReply || PASSING.test(error.message))
    } finally {
      clearTimeout(timer)
    }
  }

  async runScript(args: Argument[]): Promise<unknown> {
    try {
      return await this.send(['EVALSHA', SCRIPT_SHA, '0', ...args])
    } catch (error) {
      if (!problemOf(error).includes('NOSCRIPT')) throw error
      return this.send(['EVAL', SCRIPT, '0', ...args])
    }
  }

  close(): void {
    this.#isClosed = true
    if (this.#current) drop(this.#current.client)
  }

  #connect(): { client: Client; connected: Promise<unknown> } {
    if (this.#current?.client.isOpen) return this.#current
    const client = this.#library.createClient({ url: this.#url.href, RESP: 2, socket: { reconnectStrategy: false } })
    // Each fault also fails the calls that it affects.
    client.on('error', () => {})
    this.#current = { client, connected: client.connect() }
    return this.#current
  }

  /** It has no cause, and is searched for the password: a server may quote the command that it refuses. */
  #failure(problem: string, retriable: boolean): KeyfoldError {
    const password = percentDecode(this.#url.password)
    const reason = (password ? problem.replaceAll(password, '***') : problem).replace(/\.$/, '') || 'no connection'
    return new KeyfoldError(retriable ? 'STORE_UNAVAILABLE' : 'STORE_FAILED', {
      message: `Redis at ${this.address} ${retriable ? 'is unavailable' : 'refused the store'}: ${reason}.`,
      remedy: retriable
        ? 'Check the address, and that Redis is running and has memory to spare.'
        : 'Check the password, and that the user may run scripts on keys under the prefix.',
      details: { retriable },
    })
  }
}

function drop(client: Client): void {
  if (client.isOpen) client.destroy()
}
