import { type Address, formatAddress } from '../../base/address.js'
import type { Api } from '../../protocol/api.js'
import type { Decoded, Encodable, Shape } from '../../protocol/schema.js'
import { closedError } from '../faults.js'
import { Connection, type RequestOptions } from './connection.js'
import type { ConnectionOptions } from './options.js'

/**
 * One connection per broker, opened on demand and replaced when it fails. A broker serves a connection's requests in
 * turn, so whoever makes requests that it holds (fetches, group joins) needs a channel of their own.
 */
export class Channel {
  readonly #options: ConnectionOptions
  readonly #onClose: () => void
  readonly #connections = new Map<string, { connection: Connection; opened: Promise<Connection> }>()
  #isClosed = false

  constructor(options: ConnectionOptions, onClose: () => void) {
    this.#options = options
    this.#onClose = onClose
  }

  connect(broker: Address): Promise<Connection> {
    if (this.#isClosed) return Promise.reject(closedError('connection'))
    const name = this.#options.dial ? '' : formatAddress(broker)
    let entry = this.#connections.get(name)
    if (!entry?.connection.isUsable) {
      entry?.connection.close(closedError('connection'))
      const connection = new Connection(this.#options.via ?? broker, this.#options)
      entry = { connection, opened: connection.open() }
      this.#connections.set(name, entry)
    }
    return entry.opened
  }

  /** One attempt. Requests to one broker leave in the order of the calls. */
  async request<Req extends Shape, Res extends Shape>(
    broker: Address,
    api: Api<Req, Res>,
    body: Encodable<Req>,
    options?: RequestOptions,
  ): Promise<Decoded<Res>> {
    return (await this.connect(broker)).request(api, body, options)
  }

  close(): void {
    this.#isClosed = true
    for (const { connection } of this.#connections.values()) connection.close(closedError('connection'))
    this.#connections.clear()
    this.#onClose()
  }
}
