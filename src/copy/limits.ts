const MiB = 1024 * 1024

/** What the merge holds of all source partitions together: so much opened, and at most as much still compressed. */
export const MERGE_BYTES = 128 * MiB

/** One fetch of the merge. Below the least, round trips cost more than the copying; above the most, it leaves the cache. */
export const MIN_FETCH_BYTES = 32 * 1024
export const MAX_FETCH_BYTES = 2 * MiB

/** One fetch of a copy that keeps partitions. It spans several of them, since a write takes one batch of each. */
export const PASSING_FETCH_BYTES = 8 * MiB

/** A batch of this size is passed on unopened. Smaller ones are joined, which costs less than a request for each. */
export const MIN_PASSED_BYTES = 64 * 1024

/** A compressed one may be as small as this, if a request takes enough of them to reach that size. */
export const MIN_PASSED_COMPRESSED_BYTES = 8 * 1024

/** The merge lets the event loop turn after this long. Each turn sends a request, which has a cost of its own. */
export const SLICE_MS = 5

/** The first transaction is small, so that a fault shows at once. The rest are large, since a commit stalls the copy. */
export const FIRST_TRANSACTION_RECORDS = 20_000
export const MAX_TRANSACTION_RECORDS = 2_000_000

/** The work that a crash can lose. An idle copy commits this often too, to notice a rival and keep its offsets alive. */
export const COMMIT_EVERY_MS = 5_000

/** Each commit puts a marker in the partitions that it wrote, so a copy that has caught up pauses between them. */
export const FOLLOW_PAUSE_MS = 100

/** Java's default. It is how long a killed copy holds up readers of the destination, unless it is resumed. */
export const TRANSACTION_TIMEOUT_MS = 60_000

/** Read from each of so many partitions, to tell the source's partitioner and compression. */
export const SAMPLE_BYTES = 32 * 1024
export const SAMPLE_PARTITIONS = 8
export const SAMPLE_KEYS_PER_PARTITION = 256

/** Each search for misplaced keys reads the source. If new ones still turn up after this many, all keys are tracked. */
export const MAX_SURVEYS = 3

/** The keys that a comparison holds at once. More keys take more passes. */
export const STATE_BYTES = 384 * MiB

/** The JSON keys that are held to rule out a second spelling. With more, the topics are compared by family too. */
export const FAMILY_BYTES = 128 * MiB

/** What an index entry and its slot add to a key, with a fingerprint. */
export const ENTRY_OVERHEAD_BYTES = 56

/** A group's unread records that are recognised one by one. The rest are found by their timestamps. */
export const MAX_RECOGNISED_RECORDS = 1_000_000

/** Keys that a repair gathers before it writes their records. */
export const MAX_HELD_KEYS = 250_000

/** More records that seem to be of one key in other spellings are taken for those of different keys. */
export const MAX_SPELLINGS = 64

/** Kafka's `delivery.timeout.ms`: how long after its timestamp a record may still reach the log. */
export const DELIVERY_MS = 120_000

/** A note lists this many. Beyond that, the oldest become one. */
export const MAX_BLIND_SPANS = 100

/** The last note is looked for in this many offsets, and only then in the whole topic. */
export const NOTE_TAIL_OFFSETS = 16

/** Old notes go when their segment is cleaned. Some managed clusters allow no smaller one. */
export const NOTE_SEGMENT_BYTES = 50 * MiB

/** Kafka's limit. */
export const MAX_TOPIC_NAME_LENGTH = 249

/** For a topic that comes from a single broker to a cluster. */
export const USUAL_REPLICAS = 3

/** Keys and groups named in an error. */
export const MAX_EXAMPLES = 5
