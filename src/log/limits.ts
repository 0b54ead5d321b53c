const KiB = 1024
const MiB = 1024 * KiB

/** Segment files held open. With the next limit, it leaves most of the usual 1,024 descriptors to sockets. */
export const MAX_OPEN_SEGMENTS = 256

/** Small files and folders open at once, for state, indexes and folder syncs. */
export const MAX_BRIEF_FILES = 16

/** Partitions recovered at once. Each may hold two scan buffers. */
export const MAX_PARALLEL_RECOVERIES = 8

/** Searches by time at once, for the same reason. One request can ask for one in every partition. */
export const MAX_PARALLEL_SEARCHES = 8

/** In one data folder. An idle partition costs a few kilobytes of memory, and a look each second. */
export const MAX_PARTITIONS = 100_000

/** Kafka refuses to create more at once, too. */
export const MAX_PARTITIONS_PER_TOPIC = 10_000

/** As in Kafka, which is why clients keep at most five requests in flight. */
export const REMEMBERED_BATCHES = 5

/** Kafka's `producer.id.expiration.ms`. */
export const PRODUCER_EXPIRY_MS = 24 * 60 * 60 * 1000

/** Per partition. Beyond it the longest idle is forgotten early, which bounds the state file. */
export const MAX_PRODUCERS = 50_000

/** Leader epochs remembered per partition. Each run that writes to it adds one at most. */
export const MAX_EPOCHS = 1000

/** Some 35,000 years either side of 1970. Within it, a timestamp rebased on a delete horizon stays exact. */
export const MAX_TIMESTAMP = 2 ** 50

/** Listed in the answer to a refused batch, which could otherwise be many times the size of the request. */
export const MAX_RECORD_ERRORS = 1000

/** A read starts at most this far before its batch. An index takes 24 bytes of memory per interval. */
export const INDEX_INTERVAL_BYTES = 16 * KiB

/** A smaller segment is scanned in one read, and so needs no index file. */
export const MIN_INDEX_FILE_SEGMENT_BYTES = 1 * MiB

/** One read of a scan: large enough to hide the call, and small enough to be parsed while still in cache. */
export const SCAN_BYTES = 1 * MiB

/** Buffers kept for reuse, once for reads and once for requests. Two connections at their limit churn through no more. */
export const MAX_POOLED_BYTES = 32 * MiB

/** How long a scan keeps the event loop. A produce takes several turns of it, and each may wait this long. */
export const SLICE_MS = 0.2

/** The cleaner syncs this much at a time, so that an append's fsync never queues behind a large one. */
export const CLEANER_WRITE_BYTES = 512 * KiB

/** A removed segment is freed this much at a time, which takes a disk well under a millisecond. */
export const FREE_STEP_BYTES = 4 * MiB

/** Output buffers that the cleaner may be ahead of the disk. */
export const CLEANER_WRITES_IN_FLIGHT = 16

/** Kafka's `log.cleaner.dedupe.buffer.size`. It holds about three million 16-byte keys. */
export const DEFAULT_CLEANER_MEMORY_BYTES = 128 * MiB

/** Keeps a pass's bitmaps within 32 MiB, and is more than any one batch can hold. */
export const MAX_OFFSETS_PER_PASS = 2 ** 27

/** Logs up to this size are cleaned beside larger ones, so that a long clean makes none of them miss a deadline. */
export const SMALL_LOG_BYTES = 8 * MiB

/** A small clean mostly waits for fsyncs, which overlap. Each may use `SMALL_LOG_BYTES` for its keys. */
export const MAX_PARALLEL_SMALL_CLEANS = 8

/** Large logs that are past a deadline are cleaned beside the large clean: one per class of sizes, each this wide. */
export const LATE_LANE_SIZE_RATIO = 8

/** Of the cleaner's memory, for each of those. Five classes reach 256 GiB. */
export const LATE_LANE_MEMORY_SHARE = 1 / 4

/** Aborted transactions in one file, which takes about a millisecond to read. Fewer stay in the state file. */
export const ABORTED_PER_FILE = 2048

/** The offsets whose aborted transactions the cleaner has in memory at once. */
export const ABORTED_WINDOW_OFFSETS = 16_384

export const DEFAULT_MAINTENANCE_INTERVAL_MS = 1000

/** After maintenance of a partition has failed, so that a full disk is not filled again every second. */
export const MAINTENANCE_RETRY_MS = 10_000

/** Between recovery points of a partition that is being written. */
export const SAVE_INTERVAL_MS = 60_000
