import { Code } from '../../protocol/codes.js'
import { SaslHandshake } from '../../protocol/messages/cluster.js'
import { handler } from '../handler.js'

export const saslHandshake = handler(SaslHandshake, ({ mechanism }, { login, version, reply }) => {
  const errorCode = login.begin(mechanism, version === 0)
  if (errorCode !== Code.None && !login.isComplete) reply.hangUp()
  return { errorCode, mechanisms: login.mechanismNames }
})
