import { DeleteGroups } from '../../protocol/messages/groups.js'
import { handler } from '../handler.js'

export const deleteGroups = handler(DeleteGroups, async ({ groupIds }, { coordinators }) => ({
  results: await Promise.all(
    [...new Set(groupIds)].map(async (groupId) => ({
      groupId,
      errorCode: await coordinators.groups.deleteGroup(groupId),
    })),
  ),
}))
