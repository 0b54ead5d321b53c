import { MAX_REQUEST_BYTES } from '../protocol/limits.js'

const MiB = 1024 * 1024

/** A host that drops packets is reported after this long. */
export const CONNECT_TIMEOUT_MS = 10_000

/** Kafka's `request.timeout.ms`. */
export const REQUEST_TIMEOUT_MS = 30_000

/** How long an operation retries passing faults. It outlasts the election that follows a broker's death. */
export const RETRY_FOR_MS = 60_000

/** One fetch. A reader holds two per broker: one that it parses, and one that is arriving. */
export const FETCH_BYTES = 2 * MiB

/** Over a long round trip, fetches grow to keep up this rate, about what a restore can fold, up to this size. */
export const LINK_BYTES_PER_MS = MiB
export const MAX_FETCH_BYTES = 32 * MiB

/** For readers that index keys: staying on one partition keeps its keys in the processor's cache. */
export const LONG_TURN_BYTES = 256 * MiB

/** How long a broker holds a fetch that has nothing to return. */
export const FETCH_WAIT_MS = 500

/** A position that was confirmed this recently is still in the same log, unless a fault has come between. */
export const WATCHED_WITHIN_MS = 30_000

/** A broker remembers five batches per producer and partition, so it can tell only that many retries from new data. */
export const MAX_IN_FLIGHT = 5

/** Half of Kafka's default `max.message.bytes`. A batch that a topic finds too large is split. */
export const BATCH_BYTES = MiB / 2

/** From this size on, a batch's memory is reused and it is compressed on another thread. Below it neither pays. */
export const BULK_BATCH_BYTES = 32 * 1024

export const PRODUCE_REQUEST_BYTES = 4 * MiB

/**
 * After a large request has lost its connection. Event Hubs hangs up on a request of over 1,046,528 bytes, and a request can pass its limit by
 * one batch.
 */
export const SMALL_PRODUCE_REQUEST_BYTES = 480_000

/** A broker answers a larger request by closing the connection, which looks like a fault that may pass. */
export const MAX_RECORD_BYTES = MAX_REQUEST_BYTES - PRODUCE_REQUEST_BYTES - MiB

/** A broker forgets a silent producer, by default after a day. After this long, that is reckoned with. */
export const PRODUCER_IDLE_MS = 60_000

/** A conditional write's transaction. A writer that dies holds keyfold's readers up for a little over twice as long. */
export const CONDITIONAL_TIMEOUT_MS = 3000

/** Bulk writers pause at this many unacknowledged bytes. */
export const BACKLOG_PAUSE_BYTES = 16 * MiB

/** Past this, writes that nobody awaits are refused. */
export const MAX_BACKLOG_BYTES = 512 * MiB

/** So are writes past one for this much of the heap's limit. A waiting write takes about half of that. */
export const HEAP_BYTES_PER_WRITE = 4096

/** How long `close` waits for the cluster. Kubernetes kills a process 30 seconds after asking it to stop. */
export const CLOSE_WITHIN_MS = 15_000

/** Kafka's `batch.size`: records without a key stay on one partition for this many bytes. */
export const STICKY_BYTES = 16_384

/** How old a topic's partition count may be when a producer places a key. */
export const METADATA_MAX_AGE_MS = 5_000

/** Groups and transactional ids whose coordinator a connection remembers. */
export const MAX_COORDINATORS = 10_000

/** How long `compact` waits for its answer. A terabyte takes hours on a slow disk; TCP notices a dead broker. */
export const COMPACT_TIMEOUT_MS = 24 * 3_600_000
