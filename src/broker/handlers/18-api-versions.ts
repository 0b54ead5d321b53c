import type { Api } from '../../protocol/api.js'
import { ApiVersions } from '../../protocol/messages/cluster.js'
import { Produce } from '../../protocol/messages/data.js'
import { type Handler, handler } from '../handler.js'

type VersionRange = Pick<Api, 'key' | 'minVersion' | 'maxVersion'>

/** librdkafka before 2.11.1 compresses only if it sees Produce version 0, which it never sends. Kafka lists it too. */
export function versionRange({ key, minVersion, maxVersion }: VersionRange): VersionRange {
  return { key, minVersion: key === Produce.key ? 0 : minVersion, maxVersion }
}

/** Lists itself and `others`. It names no feature, which keeps clients on the first transaction protocol. */
export function apiVersions(others: readonly VersionRange[]): Handler {
  const apis = [...others, ApiVersions].map(versionRange).sort((a, b) => a.key - b.key)
  return handler(ApiVersions, () => ({ apis }))
}
