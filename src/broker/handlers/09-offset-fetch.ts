import { OffsetFetch } from '../../protocol/messages/groups.js'
import { handler } from '../handler.js'

export const offsetFetch = handler(OffsetFetch, async ({ groupId, topics, requireStable }, { coordinators }) => ({
  topics: await coordinators.groups.fetch(groupId, topics, requireStable),
}))
