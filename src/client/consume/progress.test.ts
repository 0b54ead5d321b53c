import fc from 'fast-check'
import { expect, test } from 'vitest'
import { MAX_METADATA_LENGTH, WINDOW_RECORDS } from './limits.js'
import { fromCommit, isOfOtherTopic, toCommit } from './progress.js'

const TOPIC_ID = 'q9Wm-0aB_cdEfGhIjKlMnA'

function progressOf(steps, start = 2 ** 52) {
  let end = start
  const unfinished = steps.map((step) => {
    end += step
    return end - step
  })
  return { end, unfinished }
}

test('never calls a record done that is not, however long or sparse the list', () => {
  const step = fc.oneof(fc.integer({ min: 1, max: 3 }), fc.integer({ min: 1, max: 2 ** 20 }))
  const steps = fc.tuple(fc.array(step, { maxLength: 3000, size: 'max' }), fc.constantFrom([], [2 ** 33, 2]))
  fc.assert(
    fc.property(steps, (parts) => {
      const progress = progressOf(parts.flat())
      const commit = toCommit(progress, TOPIC_ID)
      const read = fromCommit(commit)
      expect(commit.metadata.length).toBeLessThanOrEqual(MAX_METADATA_LENGTH)
      expect(commit.offset).toBe(progress.unfinished[0] ?? progress.end)
      expect(read.end).toBeLessThanOrEqual(progress.end)
      expect(read.unfinished).toEqual(progress.unfinished.filter((offset) => offset < read.end))
    }),
    { seed: 8, numRuns: 60 },
  )
})

test('lists a whole window', () => {
  const progress = progressOf(Array(WINDOW_RECORDS).fill(127))
  expect(fromCommit(toCommit(progress, TOPIC_ID))).toEqual(progress)
})

test('ignores metadata that is foreign, damaged or meant for another offset', () => {
  const { metadata } = toCommit({ end: 20, unfinished: [10] }, TOPIC_ID)
  for (const text of ['', 'AgAAAYc=', `keyfold1:${TOPIC_ID}:3:_w`, metadata]) {
    expect(fromCommit({ offset: 3, metadata: text })).toEqual({ end: 3, unfinished: [] })
  }
  expect([isOfOtherTopic({ offset: 10, metadata }, 'other'), isOfOtherTopic({ offset: 10 }, 'other')]).toEqual([
    true,
    false,
  ])
})
