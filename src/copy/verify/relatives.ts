// A copy compares keys as bytes, but a reader may take several spellings for one key. What a repair writes for one
// spelling must not hide the others, so it has to know of them.
import type { Offsets } from '../../client/offsets.js'
import { scan } from '../../client/read/read-topic.js'
import { familyOf } from '../../codecs/key-family.js'
import { KeyIndex } from '../../keys/key-index.js'
import { type Copy, copyAt, withCopy } from '../../table/copies.js'
import type { CopyJob } from '../job.js'
import { MAX_SPELLINGS } from '../limits.js'

const NO_BYTES = Buffer.alloc(0)

/** The source's last records of a key and of its other spellings, without their values. */
export interface Relatives {
  all: Copy[]
  /** As of the copy's checkpoint. */
  copied: Copy[]
}

const NONE: Relatives = { all: [], copied: [] }

/** Reads the source, and gives a function that answers for any of `keys`. To take a few keys too many does no harm. */
export async function findRelatives(
  { from, source, asOfMs = Number.POSITIVE_INFINITY, signal }: CopyJob,
  keys: readonly Buffer[],
  copiedTo: Offsets,
): Promise<(key: Buffer) => Relatives> {
  const wanted = new KeyIndex()
  for (const key of keys) wanted.add(familyOf(key))
  const families = new Map(keys.map((key) => [familyOf(key).toString('latin1'), NONE]))
  // For binary keys that only look as if they had a schema id, and so make up one crowd.
  const spellings = new Map(keys.map((key) => [key.toString('latin1'), NONE]))
  const add = (found: Map<string, Relatives>, name: string, copy: Copy): void => {
    const { all, copied } = found.get(name) ?? {}
    if (!all || !copied) return
    const isCopied = copy.offset < (copiedTo.get(copy.partition) ?? 0)
    const relatives = { all: withCopy(all, copy), copied: isCopied ? withCopy(copied, copy) : copied }
    if (found === families && relatives.all.length > MAX_SPELLINGS) found.delete(name)
    else found.set(name, relatives)
  }
  if (keys.length > 0) {
    await scan(from, source.name, { signal }, (group, partition) => {
      for (let i = 0; i < group.count; i++) {
        const key = group.timestamp[i] > asOfMs ? null : group.key(i)
        const family = key && familyOf(key)
        if (!family || !wanted.findKey(family)) continue
        const record = copyAt(group, i, partition)
        const copy = { ...record, key: Buffer.from(key), value: record.value && NO_BYTES }
        add(families, family.toString('latin1'), copy)
        add(spellings, key.toString('latin1'), copy)
      }
    })
  }
  return (key) => families.get(familyOf(key).toString('latin1')) ?? spellings.get(key.toString('latin1')) ?? NONE
}
