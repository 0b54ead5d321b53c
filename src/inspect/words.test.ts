import fc from 'fast-check'
import { expect, test } from 'vitest'
import { figure } from './words.js'

test('a figure is spelled as Intl spells it in English', () => {
  const amounts = fc.oneof(
    fc.maxSafeInteger(),
    fc.integer().map((eighths) => eighths / 8),
  )
  fc.assert(
    fc.property(amounts, (amount) => void expect(figure(amount)).toBe(amount.toLocaleString('en-US'))),
    { seed: 1, numRuns: 1000 },
  )
})
