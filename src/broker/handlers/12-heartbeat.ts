import { Heartbeat } from '../../protocol/messages/groups.js'
import { handler } from '../handler.js'

export const heartbeat = handler(Heartbeat, (request, { coordinators }) => ({
  errorCode: coordinators.groups.members.heartbeat(request.groupId, request),
}))
