import { abortable } from '../../base/async.js'
import { Code } from '../../protocol/codes.js'

/** A reply that waits for other members. The group goes on without this one's connection, as Kafka's would. */
export function heldReply<Reply>(reply: Promise<Reply>, signal: AbortSignal): Promise<Reply | { errorCode: number }> {
  return abortable(reply, signal).catch((error) => {
    if (signal.aborted) return { errorCode: Code.NotCoordinator }
    throw error
  })
}
