import { expect, test } from 'vitest'
import { fnv1a, legacyMurmur2, murmur2, resolvePartitioner } from './partitioners.js'
import { detectPartitioner } from './placement.js'

// Key, then each client's hash and its partition out of 12.
test.each([
  ['', 0x106e08d9, 9, 0, 0x811c9dc5, 3, 0x106e08dc, 0],
  ['a', 0xa2d0b27c, 4, 3, 0xe40c292c, 0, 0xcfba1f77, 7],
  ['ab', 0x12d8262a, 2, 5, 0x4d2505ca, 6, 0x9b808403, 11],
  ['abc', 0x1c94221b, 3, 6, 0x1a47e90b, 11, 0x5c210543, 11],
  ['user', 0x32455cee, 2, 5, 0x60785ef2, 6, 0x2327b54f, 7],
  ['user-42', 0x5700682c, 4, 7, 0x026073ab, 3, 0x274c04d8, 8],
  ['ключ', 0x7e806270, 8, 6, 0x95c4e9e1, 11, 0x4ec3aa86, 10],
  [Buffer.from('ff00807f81', 'hex'), 0xba5bbd27, 11, 6, 0x31aca356, 2, 0x060cab19, 1],
])('places %j as each client does', (text, murmur, java, librdkafka, fnv, sarama, legacy, kafkajs) => {
  const key = Buffer.from(text)
  expect([murmur2(key), fnv1a(key), legacyMurmur2(key)].map((hash) => hash >>> 0)).toEqual([murmur, fnv, legacy])
  const names = ['java', 'librdkafka', 'sarama', 'kafkajs-legacy', 'platformatic']
  expect(names.map((name) => resolvePartitioner(name)(key, 12))).toEqual([
    java,
    librdkafka,
    sarama,
    kafkajs,
    murmur % 12,
  ])
})

test('refuses an unknown name, and an answer that is no partition', () => {
  expect(() => resolvePartitioner('murmur')).toThrow(/"murmur".*java, librdkafka/)
  for (const answer of [-1, 3, 0.5, undefined]) {
    expect(() => resolvePartitioner(() => answer)(Buffer.from('k'), 3)).toThrow(`returned ${answer}`)
  }
})

const placed = (name, count, from, to) =>
  Array.from({ length: to - from }, (_, i) => Buffer.from(`key-${from + i}`)).map((key) => ({
    key,
    partition: resolvePartitioner(name)(key, count),
  }))

test.each(['java', 'librdkafka', 'sarama', 'kafkajs-legacy', 'platformatic'])(
  'recognises %s, also after growth',
  (name) => {
    expect(detectPartitioner(placed(name, 6, 0, 30), 6)).toBe(name)
    expect(detectPartitioner([...placed(name, 6, 0, 100), ...placed(name, 12, 100, 200)], 12)).toBe(name)
  },
)

test('recognises no partitioner in a topic that two have written', () => {
  expect(detectPartitioner([...placed('java', 6, 0, 100), ...placed('librdkafka', 6, 100, 200)], 6)).toBeUndefined()
})

test("takes one key in a grown topic for Java's, whatever else happens to fit", () => {
  for (let i = 0; i < 100; i++) expect(detectPartitioner(placed('java', 3, i, i + 1), 4)).toBe('java')
})
