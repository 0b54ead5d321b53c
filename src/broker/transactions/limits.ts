/** Kafka's `transaction.max.timeout.ms`. An open transaction holds back readers and the cleaner for this long. */
export const MAX_TRANSACTION_TIMEOUT_MS = 15 * 60_000

/** Kafka's `transactional.id.expiration.ms`. */
export const TRANSACTIONAL_ID_RETENTION_MS = 7 * 24 * 3_600_000

/** Ids stay in memory for a week after their last use, and some applications make one up at each start. */
export const MAX_TRANSACTIONAL_IDS = 100_000

/** The id is the key of each of its records. Real ones are an application's name and a UUID. */
export const MAX_TRANSACTIONAL_ID_LENGTH = 1024

/** Producer ids reserved by one write. A restart skips what is left of them. */
export const PRODUCER_ID_BLOCK = 1000

/** The highest epoch that a producer is given. One more must fit an int16, to fence it. */
export const MAX_PRODUCER_EPOCH = 0x7ffe
