import type { Clock } from '../base/clock.js'
import type { Logger } from '../base/logger.js'
import type { LogStore } from '../log/index.js'
import type { Api } from '../protocol/api.js'
import type { Decoded, Encodable, Shape } from '../protocol/schema.js'
import type { Coordinators } from './coordinators.js'

/** What a handler may know about the broker, the connection and the request's header. */
export interface RequestContext {
  logs: LogStore
  clock: Clock
  logger: Logger
  coordinators: Coordinators
  version: number
  /** Empty if the client gave none. */
  clientId: string
  /** The client's IP address. */
  clientHost: string
  /** Aborts when the connection closes. A handler that waits must then settle; its answer is dropped. */
  signal: AbortSignal
}

export interface Handler {
  api: Api
  handle(request: never, context: RequestContext): unknown
}

/**
 * Answers one request, in every version that its `api` lists. As in Kafka, a connection's next request starts once
 * this one is answered. Failures belong in the response: a throw closes the connection.
 */
export function handler<Req extends Shape, Res extends Shape>(
  api: Api<Req, Res>,
  handle: (request: Decoded<Req>, context: RequestContext) => Encodable<Res> | Promise<Encodable<Res>>,
): Handler {
  return { api: api as unknown as Api, handle }
}
