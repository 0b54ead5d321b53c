/** An index's number takes one byte, and the order of the keys has one number. */
export const MAX_INDEXES = 250

/** Index entries that are sorted in memory at a time while the indexes are built. */
export const SORT_BYTES = 128 * 1024 * 1024

/** A generous guess at an index entry's size, so that the memory for sorting seldom has to be moved. */
export const GUESSED_ENTRY_BYTES = 64

/** Entries that are added to an index between two pauses. On disk, each step is a transaction. */
export const ENTRIES_PER_STEP = 2048

/** Of the entries that changes remove and add together. The memory for them is kept. */
export const CHANGED_BYTES = 4 * 1024 * 1024

/** Entries that a range reads ahead. */
export const ENTRIES_PER_PAGE = 128

/** Half of what a `Map` can hold, since one that is full can't take a key for each that it drops. */
export const MAX_CACHED_VALUES = 2 ** 23

/** A value that is nested deeper is not cached, since it may refer to itself. */
export const MAX_CACHED_DEPTH = 100
