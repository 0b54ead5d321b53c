import { OffsetDelete } from '../../protocol/messages/groups.js'
import { handler } from '../handler.js'

export const offsetDelete = handler(OffsetDelete, ({ groupId, topics }, { coordinators }) =>
  coordinators.groups.deleteOffsets(groupId, topics),
)
