import fc from 'fast-check'
import { expect, test } from 'vitest'
import { assignSticky } from './assignor.js'

test('balances in two rounds, moves no more than it must, and gives out nothing that another holds', () => {
  const world = fc.record({
    members: fc.integer({ min: 1, max: 7 }),
    holders: fc.array(fc.nat(9), { maxLength: 30, size: 'max' }),
  })
  fc.assert(
    fc.property(world, ({ members, holders }) => {
      const partitions = [...holders.keys()]
      const owned = Array.from({ length: members }, (_, member) => partitions.filter((p) => holders[p] === member))
      const round = (lists) =>
        assignSticky(
          lists.map((owned) => ({ owned, generationId: 1 })),
          holders.length,
        )
      const first = round(owned)
      for (const [member, { assigned }] of first.entries()) {
        expect(assigned.filter((p) => holders[p] < members && holders[p] !== member)).toEqual([])
      }
      const fair = Math.floor(holders.length / members)
      const excess = owned.map((list) => list.length - fair).filter((count) => count > 0)
      const mustMove = excess.reduce((sum, count) => sum + count, 0) - Math.min(excess.length, holders.length % members)
      expect(first.flatMap(({ releasing }) => releasing)).toHaveLength(mustMove)

      const second = round(first.map(({ assigned }) => assigned))
      const sizes = second.map(({ assigned }) => assigned.length)
      expect(second.flatMap(({ releasing }) => releasing)).toEqual([])
      expect(second.flatMap(({ assigned }) => assigned).sort((a, b) => a - b)).toEqual(partitions)
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1)
    }),
    { seed: 3, numRuns: 500 },
  )
})

test('takes back a stale claim, and a partition that the topic no longer has', () => {
  const stale = { owned: [0, 5], generationId: 1 }
  expect(assignSticky([{ owned: [0], generationId: 2 }, stale], 2)).toEqual([
    { assigned: [0], releasing: [] },
    { assigned: [1], releasing: [0, 5] },
  ])
})
