// Which partitioner put a topic's keys where they are.
import { PARTITION_HASHES, PARTITIONER_NAMES, type PartitionerName } from './partitioners.js'

export interface PlacedKey {
  key: Buffer
  partition: number
}

/** A match that chance gives less often than this counts as evidence. */
const CHANCE_LIMIT = 1 / 64

/** `exact` explains every key at the present partition count; `grown` needs earlier, smaller counts too. */
function fitOf(name: PartitionerName, keys: readonly PlacedKey[], partitionCount: number): 'exact' | 'grown' | 'none' {
  const hashOf = PARTITION_HASHES[name]
  let fit: 'exact' | 'grown' = 'exact'
  for (const { key, partition } of keys) {
    const hash = hashOf(key)
    let count = partitionCount
    while (count > partition && hash % count !== partition) count--
    if (count <= partition) return 'none'
    if (count < partitionCount) fit = 'grown'
  }
  return fit
}

/** The known partitioner that best explains the keys, at this or earlier partition counts. Java's wins a tie. */
export function detectPartitioner(keys: readonly PlacedKey[], partitionCount: number): PartitionerName | undefined {
  // librdkafka scatters the empty key, so it proves nothing.
  const telling = keys.filter(({ key }) => key.length > 0)
  const java = fitOf('java', telling, partitionCount)
  if (java === 'exact') return 'java'
  const fits = PARTITIONER_NAMES.map((name) => ({ name, fit: fitOf(name, telling, partitionCount) }))
  const exact = fits.find(({ fit }) => fit === 'exact')?.name
  // Some earlier count explains almost any handful of keys. So does some other partitioner, if they are very few.
  if (java === 'grown' && (!exact || partitionCount ** -telling.length > CHANCE_LIMIT)) return 'java'
  return exact ?? fits.find(({ fit }) => fit === 'grown')?.name
}
