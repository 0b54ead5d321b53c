import { DeleteTopics } from '../../protocol/messages/admin.js'
import { handler } from '../handler.js'
import { attempt, refuseIfReserved } from '../topics.js'

export const deleteTopics = handler(DeleteTopics, async ({ names }, context) => {
  const remove = async (name: string): Promise<void> => {
    refuseIfReserved(name)
    await context.logs.deleteTopic(name)
    // If this fails, creating the topic again makes up for it.
    await context.coordinators.groups.forgetTopic(name)
  }
  return {
    topics: await Promise.all(
      [...new Set(names)].map(async (name) => ({ name, ...(await attempt(context, () => remove(name))) })),
    ),
  }
})
