// The durable log: topics, partitions, recovery and the cleaner. It knows no socket.
//
// Whatever a client may be told is a `KeyfoldError`: answer with `kafkaCodeOf(error)`, `problemOf(error)` and, for a
// produce, `recordErrorsOf(error)`. The calls are documented in types.ts.
import type { LogStore, LogStoreOptions } from './types.js'

export { kafkaCodeOf, type RecordError, recordErrorsOf, refusal } from './errors.js'
export { type FileSystem, nodeFileSystem, type OpenFile } from './file-system.js'
export { validateTopicName } from './topic-name.js'
export type * from './types.js'

/** Throws `DATA_DIR_LOCKED`, `DATA_DIR_FOREIGN`, `DATA_DIR_NEWER`, `DATA_DIR_UNUSABLE` or `DATA_DAMAGED`. */
export declare function openLogStore(options: LogStoreOptions): Promise<LogStore>
