import { describe, expect, test } from 'vitest'
import { tempDir } from '../../../test/support/paths.js'
import { seeded } from '../../../test/support/projection.js'
import { ByteList } from '../../keys/byte-list.js'
import { sortedPieces } from '../../keys/sort.js'
import { MemorySortedSet } from '../../keys/sorted-set.js'
import { viewOf } from '../../protocol/wire.js'
import { LmdbSortedSet } from '../stores/lmdb/sorted-set.js'
import { endOfTerm, writeTerm } from './terms.js'

/** As Latin-1, so that the order of the strings is that of their bytes. */
function textOf(random, heads = ['', 'a', 'user-000']): string {
  const tail = Array.from({ length: random(9) }, () => '\0\x01ab\x80\xff'[random(6)])
  return heads[random(heads.length)] + tail.join('')
}
const bytesOf = (text: string) => Buffer.from(text, 'latin1')

test.each([...[0, 1, 2, 13, 500, 40_000].map((count) => [count, 6]), [300, 50_000], [3, 5_000_000]])(
  '%i strings that share %i bytes are sorted by their bytes',
  (count, shared) => {
    const random = seeded(count)
    const texts = Array.from({ length: count }, () => 's'.repeat(shared) + textOf(random))
    const list = new ByteList(0, 0)
    for (const text of texts) {
      list.write(bytesOf(text))
      list.finish()
    }
    const sorted = []
    for (const piece of sortedPieces(list)) {
      const { bytes, edges } = piece?.list ?? {}
      for (const i of piece?.order ?? []) sorted.push(bytes.toString('latin1', edges[i], edges[i + 1]))
    }
    const distinct = (all) => all.filter((text, i) => text !== all[i - 1]).join('|')
    expect(distinct(sorted) === distinct(texts.sort())).toBe(true)
  },
)

describe.each([
  ['in memory', () => new MemorySortedSet()],
  ['in LMDB', (dir) => new LmdbSortedSet(dir)],
])('a sorted set %s', (_name, make) => {
  // Around the length from which LMDB files a member under its digest, and larger than a leaf.
  const heads = [...Array(30).fill('k'), ...[100, 496, 496, 600, 9000].map((length) => 'k'.repeat(length))]

  test.each([1, 2])('equals a plain set as it grows and shrinks, seed %i', async (seed) => {
    using dir = tempDir()
    const random = seeded(seed)
    const set = make(dir.path)
    const model = new Set<string>()
    for (let step = 0; step < 40; step++) {
      const members = [...model]
      set.batch(() => {
        for (let i = 0; i < 150; i++) {
          const isAdded = random(10) < (step < 15 ? 9 : 1)
          const text = (!isAdded && members[random(members.length || 1)]) || textOf(random, heads)
          set[isAdded ? 'add' : 'remove'](viewOf(bytesOf(`..${text}.`)), 2, 2 + text.length)
          model[isAdded ? 'add' : 'delete'](text)
        }
      })
      const sorted = [...model].sort()
      for (let i = 0; i < 6; i++) {
        const [low, high] = i < 2 ? ['a', 'z'] : [textOf(random, heads.slice(28)), textOf(random, heads.slice(28))]
        const [isReverse, count] = [i % 2 === 1, i < 2 ? 10_000 : 1 + random(20)]
        const within = sorted.filter((text) => text >= low && text < high)
        const page = set.page(bytesOf(low), bytesOf(high), isReverse, count).map((member) => member.toString('latin1'))
        const expected = (isReverse ? within.reverse() : within).slice(0, Math.max(count, page.length))
        expect(page.join('|') === expected.join('|'), `step ${step}, page ${i}`).toBe(true)
      }
    }
    await set.close()
  })
})

test('a sorted set in memory gives back the room of what is removed', () => {
  const set = new MemorySortedSet()
  const member = new DataView(new ArrayBuffer(16))
  const each = (verb, isMeant) => {
    for (let i = 0; i < 50_000; i++) {
      member.setUint32(0, i)
      if (isMeant(i)) set[verb](member, 0, 16)
    }
  }
  each('add', () => true)
  expect(set.bytes).toBeLessThan(50_000 * 21)
  each('remove', (i) => i % 50 !== 0)
  expect(set.bytes).toBeLessThan(4 * 1000 * 21)
})

test('terms sort as their values do, and show where they end', () => {
  const big = 2n ** 200n
  const ascending = [
    ...[-Infinity, -big - 1n, -big, -big + 1n, -(2n ** 53n) - 1n, -(2 ** 53), -1.5, -1n, -Number.MIN_VALUE, 0, 0.5, 1],
    ...[2 ** 53, 2n ** 53n + 1n, 2 ** 53 + 2, big - 1n, big, big + 2n ** 100n, big + 2n ** 100n + 1n, Infinity],
    ...['', '\0', '\0\0', '\0a', '\x01', '\x02', '10', '9', 'a', 'a\0', 'ab', 'é', '\uffff', '😀'],
  ]
  const termOf = (value) => {
    const list = new ByteList()
    return writeTerm(list, value) ? list.bytes.subarray(0, list.length) : undefined
  }
  const terms = ascending.map(termOf)
  for (const [i, term] of terms.entries()) {
    const followed = Buffer.concat([term, Buffer.of(255, 0, 1)])
    expect(endOfTerm(followed, 0)).toBe(term.length)
    if (i + 1 < terms.length) expect(followed.compare(terms[i + 1]), String(ascending[i])).toBe(-1)
  }
  expect([termOf(-0), termOf(7n)]).toEqual([termOf(0), termOf(7)])
  expect([Number.NaN, '\ud800', true, {}, new Date(), 10n ** 400n].map(termOf)).toEqual(Array(6).fill(undefined))
})
