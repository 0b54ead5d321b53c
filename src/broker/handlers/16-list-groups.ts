import { ListGroups } from '../../protocol/messages/groups.js'
import { handler } from '../handler.js'

const GROUP_TYPE = 'classic'

function filterOf(wanted: string[]): (value: string) => boolean {
  const names = new Set(wanted.map((name) => name.toLowerCase()))
  return (value) => names.size === 0 || names.has(value.toLowerCase())
}

export const listGroups = handler(ListGroups, ({ states, types }, { coordinators }) => {
  const isWanted = filterOf(states)
  const groups = filterOf(types)(GROUP_TYPE) ? coordinators.groups.list() : []
  return {
    groups: groups
      .filter(({ state }) => isWanted(state))
      .map(({ groupId, protocolType, state }) => ({ groupId, protocolType, state, type: GROUP_TYPE })),
  }
})
