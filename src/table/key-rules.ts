import { describePlace, KeyfoldError, type RecordPlace } from '../base/errors.js'
import type { Codec } from '../codecs/codec.js'
import type { Partitioner } from '../keys/partitioners.js'

/** The bytes that a key is stored under: the same for all its spellings. */
export function identityOf(codec: Codec<unknown>, key: Buffer): Buffer {
  return codec.canonical?.(key) ?? key
}

/** The second names a schema id that no registry reaches, so its identity doesn't depend on which schemas are loaded. */
const PROBES = [Buffer.from('{"b": 1, "a": 2}'), Buffer.from('007fffffff54', 'hex')]

/** Differs between key codecs that tell keys apart differently, so that a store is not read by the wrong one. */
export function spellingRules(codec: Codec<unknown>): string {
  return PROBES.map((probe) => identityOf(codec, probe).toString('base64url')).join('.')
}

/** A sharded table finds a key's owner by the partitioner, so a key anywhere else would read as missing. */
export function checkPlacement(
  codec: Codec<unknown>,
  partitioner: Partitioner,
  partitionCount: number,
  key: Buffer,
  place: RecordPlace,
): void {
  const expected = partitioner(codec.canonical ? respell(codec, key) : key, partitionCount)
  if (expected === place.partition) return
  throw new KeyfoldError('MISPLACED_KEYS', {
    message: `A sharded table can't serve this topic: the key at ${describePlace(place)} belongs in partition ${expected}.`,
    remedy: `Name the partitioner that wrote it, or move the topic with "keyfold repartition". "keyfold doctor ${place.topic}" says which.`,
    details: { ...place },
  })
}

/** As a look-up would spell it. */
function respell(codec: Codec<unknown>, key: Buffer): Buffer {
  try {
    return codec.encode(codec.decode(key))
  } catch {
    // No look-up can name a key that the codec can't read.
    return key
  }
}
