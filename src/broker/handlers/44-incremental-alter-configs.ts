import { refusal } from '../../log/index.js'
import { Code } from '../../protocol/codes.js'
import { ConfigOperation, IncrementalAlterConfigs } from '../../protocol/messages/admin.js'
import { type ConfigOverrides, ConfigType, splitConfigList, TOPIC_CONFIGS } from '../../protocol/topic-config.js'
import { alterResources, configsByName } from '../configs.js'
import { handler } from '../handler.js'

interface Change {
  name: string
  operation: number
  value: string | null
}

function newValue({ name, operation, value }: Change, current: ConfigOverrides): string | null {
  if (operation === ConfigOperation.Set) return value
  if (operation !== ConfigOperation.Append && operation !== ConfigOperation.Subtract) {
    throw refusal(Code.InvalidRequest, {
      message: `The operation ${operation} on ${name} is unknown.`,
      remedy: 'Use set, delete, append or subtract.',
    })
  }
  const definition = TOPIC_CONFIGS.get(name)
  if (definition?.type !== ConfigType.List || value === null) {
    throw refusal(Code.InvalidConfig, {
      message: `Can't append to or subtract from ${name}: that takes a list config and a value.`,
      remedy: 'Set the config instead.',
    })
  }
  const held = splitConfigList(current[name] ?? definition.defaultValue)
  const given = new Set(splitConfigList(value))
  const items = operation === ConfigOperation.Append ? [...held, ...given] : held.filter((item) => !given.has(item))
  return [...new Set(items)].join(',')
}

function applyChanges(changes: readonly Change[], current: ConfigOverrides): Record<string, string | null> {
  const named = configsByName(changes)
  return Object.fromEntries([
    ...Object.entries(current).filter(([name]) => !Object.hasOwn(named, name)),
    ...changes
      .filter(({ operation }) => operation !== ConfigOperation.Delete)
      .map((change) => [change.name, newValue(change, current)]),
  ])
}

export const incrementalAlterConfigs = handler(IncrementalAlterConfigs, async (request, context) => ({
  results: await alterResources(request, context, ({ configs }, current) => applyChanges(configs, current)),
}))
