// The durable log: topics, partitions, recovery and the cleaner. It knows no socket.
//
// Whatever a client may be told is a `KeyfoldError`: answer with `kafkaCodeOf(error)`, `problemOf(error)` and, for a
// produce, `recordErrorsOf(error)`. The calls are documented in types.ts.
export { kafkaCodeOf, type RecordError, recordErrorsOf, refusal, storageError, unknownTopic } from './errors.js'
export { type FileSystem, nodeFileSystem, type OpenFile } from './file-system.js'
export { MAX_PARTITIONS_PER_TOPIC } from './limits.js'
export { openLogStore } from './store.js'
export { validateTopicName } from './topic-name.js'
export type * from './types.js'
