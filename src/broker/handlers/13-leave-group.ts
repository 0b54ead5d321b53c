import { LeaveGroup } from '../../protocol/messages/groups.js'
import { handler } from '../handler.js'

const FIRST_VERSION_WITH_LIST = 3

export const leaveGroup = handler(LeaveGroup, async ({ groupId, memberId, members }, { coordinators, version }) => {
  if (version < FIRST_VERSION_WITH_LIST) {
    const [errorCode] = await coordinators.groups.members.leave(groupId, [{ memberId, groupInstanceId: null }])
    return { errorCode }
  }
  const errorCodes = await coordinators.groups.members.leave(groupId, members)
  return { members: members.map((member, index) => ({ ...member, errorCode: errorCodes[index] })) }
})
