import { Code } from '../../protocol/codes.js'

/** A reply that waits for other members. The group goes on without this one's connection, as Kafka's would. */
export function heldReply<Reply>(reply: Promise<Reply>, signal: AbortSignal): Promise<Reply | { errorCode: number }> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => resolve({ errorCode: Code.NotCoordinator })
    if (signal.aborted) giveUp()
    signal.addEventListener('abort', giveUp)
    reply.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp))
  })
}
