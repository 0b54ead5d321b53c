const MiB = 1024 * 1024

/** Over two million short keys. With the fetch buffers and the samples, a scan stays well under 512 MB. */
export const KEY_BUDGET_BYTES = 176 * MiB

/** Keys that the heavy-hitters sketch holds. It misses no key that has a thousandth of the records. */
export const SKETCH_KEYS = 4096
export const SKETCH_BYTES = 16 * MiB

/** Hot keys that a scan hands on. What-ifs place these one by one, and the rest by a sample. */
export const HOT_KEYS = 256

/** Enough for a share of keys to be right within one point, and for most topics to be whole. */
export const SAMPLE_KEYS = 32_768

/** For each list of whole keys in a scan's result, since one key may have a megabyte. */
export const KEY_LIST_BYTES = 8 * MiB

/** Values that `doctor` parses: about a tenth of a second's work. */
export const SAMPLE_VALUES = 24_576
export const SAMPLE_VALUE_BYTES = 16 * MiB

/** Of each sampled key: its first versions, beside its latest. Enough to see how they differ. */
export const SAMPLE_VERSIONS = 16

/** Fields of one value that the rules look at, and how deep. Wider objects are maps, whose names are data. */
export const MAX_FIELDS = 128
export const MAX_FIELD_DEPTH = 3

/** Keys from which the partitioner is told. A layout that placed one in fifty of them still shows. */
export const PLACEMENT_KEYS = 4096

/** Groups of look-alike keys that are compared in full. The count of the others is scaled from them. */
export const VARIANT_GROUPS = 4096

/** As many as a finding shows. */
export const EXAMPLES = 5

/** Characters of a key or a field's name in a message. */
export const SHOWN_CHARACTERS = 120

export const DEFAULT_MAP_BUCKETS = 128
/** For all partitions together: about 100 MB of results at most. */
export const MAX_MAP_BUCKETS = 2 ** 20

/** Kafka clusters stay far below this for one topic. */
export const MAX_PARTITIONS = 65_535

/** Each candidate key takes a share of the key budget. */
export const MAX_CANDIDATES = 16

/** What `cleanerOutlook` reads of a topic on Apache Kafka, from the partitions' ends. A fraction of a second. */
export const OUTLOOK_READ_BYTES = 64 * MiB

/** The newest versions that a key's history keeps. */
export const HISTORY_VERSIONS = 1000
export const HISTORY_BYTES = 32 * MiB

/** `doctor --fix` notes deleted keys in a filter of 16 MB, and then holds the records of this many at a time. */
export const FIX_FILTER_BITS = 2 ** 27
export const FIX_ROUND_KEYS = 250_000
/** Tombstones that its report lists. */
export const FIX_SHOWN = 100
/** It reads what was written since its scan inside the transaction. Kafka's producers default to this too. */
export const FIX_TRANSACTION_MS = 60_000

/** A scan starts over once a partition has this many times the offsets that its map was laid out for. */
export const MAX_RENEWED_GROWTH = 1.25

/** What is read of all groups' unread records together, to find gaps and tombstones' deadlines. */
export const UNREAD_PROBE_BYTES = 16 * MiB
/** Partitions that are probed at once. */
export const PROBES_IN_FLIGHT = 8

/** Bars in a chart of writes over time. */
export const ACTIVITY_BUCKETS = 60
