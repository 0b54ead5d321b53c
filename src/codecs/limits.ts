/** Jackson's default too, so whatever a Java service can write can be read. Far below what overflows the stack. */
export const MAX_JSON_DEPTH = 1000

/** Of a row's outer object, since a field takes many times its bytes in memory. A record of 1 MB fits a fifth as many. */
export const MAX_JSON_FIELDS = 1_000_000

/** Turning digits into a bigint takes more than linear time. Jackson stops at the same length. */
export const MAX_NUMBER_DIGITS = 1000

/** A registry answers in milliseconds. This only has to end the wait for one that never will. */
export const REGISTRY_TIMEOUT_MS = 30_000

/** Confluent Cloud refuses schemas over 1 MB. */
export const MAX_REGISTRY_REPLY_BYTES = 16 * 1024 * 1024

/** Schemas that one schema may refer to, directly or not. */
export const MAX_SCHEMA_REFERENCES = 1000

/** Schema ids in one topic's keys or values. Data that was never framed can show a new "id" in every record. */
export const MAX_SCHEMA_IDS = 10_000

/** Keys from which their format is told. A few strays don't sway it. */
export const FORMAT_KEYS = 256
