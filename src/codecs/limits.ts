/** Jackson's default too, so whatever a Java service can write can be read. Far below what overflows the stack. */
export const MAX_JSON_DEPTH = 1000

/** Turning digits into a bigint takes more than linear time. Jackson stops at the same length. */
export const MAX_NUMBER_DIGITS = 1000
