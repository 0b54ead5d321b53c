import { SyncGroup } from '../../protocol/messages/groups.js'
import { heldReply } from '../groups/held-reply.js'
import { handler } from '../handler.js'

export const syncGroup = handler(SyncGroup, (request, { coordinators, signal }) =>
  heldReply(coordinators.groups.members.sync(request.groupId, request), signal),
)
