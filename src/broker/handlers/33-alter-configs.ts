import { AlterConfigs } from '../../protocol/messages/admin.js'
import { alterResources, configsByName } from '../configs.js'
import { handler } from '../handler.js'

/** The older request: a config that it leaves out goes back to its default. */
export const alterConfigs = handler(AlterConfigs, async (request, context) => ({
  results: await alterResources(request, context, ({ configs }) => configsByName(configs)),
}))
