import { canonicalJsonBytes } from './json.js'
import { HEADER_BYTES, schemaIdOf } from './registry/frame.js'

/** For a tool that knows no codec: the same for JSON in any spelling, and for one body under any schema id. */
export function familyOf(key: Buffer): Buffer {
  return canonicalJsonBytes(schemaIdOf(key, 0, key.length) < 0 ? key : key.subarray(HEADER_BYTES))
}
