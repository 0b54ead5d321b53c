/**
 * Records that the LMDB and Redis stores fold in memory before they write. A key that is overwritten within it is
 * written once, which is most of a restore's speed.
 */
export const WRITE_BUFFER_BYTES = 192 * 1024 * 1024

/** What a record that is kept for the listener takes on the heap, beyond its bytes. */
export const JOURNAL_OVERHEAD_BYTES = 400

/** The most reading that a crash during a slow restore throws away. */
export const COMMIT_WITHIN_MS = 30_000

/**
 * A sweep rewrites up to this many keys at a time, and in a small store one per `STORE_BYTES_PER_SWEEP_KEY`. LMDB copies
 * each page that a step touches, so a step over the whole store would double its file.
 */
export const SWEEP_KEYS = 10_000
export const STORE_BYTES_PER_SWEEP_KEY = 2048

/** A changed table is saved no more often than this, and spends at most one part in `SNAPSHOT_REST_FACTOR` on it. */
export const SNAPSHOT_EVERY_MS = 5_000
export const SNAPSHOT_REST_FACTOR = 50

/** A snapshot is read, written and checked in pieces, so that threads share the work and none holds the event loop. */
export const SNAPSHOT_PIECE_BYTES = 4 * 1024 * 1024

/** Longer keys are filed in LMDB under their digest. Its own limit is 1,978 bytes, and long keys make its tree deep. */
export const LMDB_INLINE_KEY_BYTES = 500

/** A restore copies values up to this size straight from the write buffer. For a longer one, a few objects cost little. */
export const LMDB_DIRECT_VALUE_BYTES = 4096

/** Keys per transaction in a large tree, where each touches a page of its own: 64 MiB of pages. */
export const LMDB_STEP_KEYS = 16_384

/** Entries per step of a walk over a store. */
export const PAGE_KEYS = 256

/** One script call holds up Redis's other clients for a few milliseconds. Lua passes at most 8,000 arguments. */
export const REDIS_CHUNK_KEYS = 2_000

/** A chunk or a reply ends with the value that takes it past this: half the least that proto-max-bulk-len can be. */
export const REDIS_CHUNK_BYTES = 512 * 1024

/** How long a killed writer keeps the next one out, and how often a live one says that it lives. */
export const REDIS_LEASE_MS = 4_000
export const REDIS_RENEW_MS = 1_000

/** Every call is short, so after this much silence the connection is taken for dead. */
export const REDIS_TIMEOUT_MS = 10_000

/** Checking that no key was evicted takes at most one part in this many of the time. */
export const REDIS_AUDIT_REST_FACTOR = 20

/** A Redis that loses keys in this many restores in a row has no room for the table. */
export const REDIS_MAX_FAILED_RESTORES = 3
