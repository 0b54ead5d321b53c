import { problemOf } from '../../base/errors.js'
import { Code } from '../../protocol/codes.js'
import { SaslAuthenticate } from '../../protocol/messages/cluster.js'
import { handler } from '../handler.js'

export const saslAuthenticate = handler(SaslAuthenticate, async ({ authBytes }, context) => {
  const { login, reply, logger, clientHost } = context
  if (!login.isUnderWay) {
    reply.hangUp()
    return { errorCode: Code.IllegalSaslState, errorMessage: 'No SASL handshake is under way.' }
  }
  try {
    return { authBytes: await login.answer(authBytes) }
  } catch (error) {
    logger.warn({ client: clientHost }, 'A login failed')
    reply.hangUp()
    return { errorCode: Code.SaslAuthenticationFailed, errorMessage: problemOf(error) }
  }
})
