import { OffsetCommit } from '../../protocol/messages/groups.js'
import { handler } from '../handler.js'

export const offsetCommit = handler(OffsetCommit, async (request, { coordinators }) => ({
  topics: await coordinators.groups.commit(request),
}))
