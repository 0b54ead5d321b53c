import { isDeepStrictEqual } from 'node:util'
import { expect, test } from 'vitest'
import { javaProgram } from '../../support/java.js'
import { uniqueName } from '../../support/names.js'
import { tempDir } from '../../support/paths.js'
import type { Child } from '../../support/process.js'
import { waitOn } from './clients.js'
import { useTarget } from './target.js'

const WORDS = Array.from({ length: 20 }, (_, i) => `word-${i}`)
const target = useTarget()

test('a Kafka Streams application that loses its state restores it from its compacted changelog', async () => {
  const { java, address } = target
  const [input, output, id] = [await target.newTopic(2), await target.newTopic(2), uniqueName('counting')]
  const changelog = `${id}-counts-changelog`
  const app = await javaProgram('CountingApp.java')
  const counts = new Map<string, number>()
  const total = () => [...counts.values()].reduce((sum, count) => sum + count, 0)

  /** Writes each word a different number of times. */
  async function write(times: number) {
    const words = WORDS.flatMap((word, i) => Array<string>(times + (i % 3)).fill(word))
    for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1)
    await java.produce(
      input,
      words.map((value, i) => ({ key: `${i}`, value })),
    )
  }
  async function counted(instance: Child) {
    const expected = new Map(Array.from(counts, ([word, count]) => [word, `${count}`]))
    await waitOn([instance], async () => isDeepStrictEqual(await java.state(output), expected))
  }

  using lostState = tempDir('streams')
  await using first = app.launch([address, id, input, output, lostState.path])
  await write(100)
  await counted(first)
  expect((await java.describeConfig(changelog))['cleanup.policy']).toBe('compact')

  // Further updates roll the changelog's segments, and the cleaner takes the closed ones.
  await java.alterConfig(changelog, { 'segment.ms': 1, 'min.cleanable.dirty.ratio': 0 })
  await waitOn([first], async () => {
    await write(1)
    await counted(first)
    return (await java.read(changelog)).length < total() / 4
  })

  // The instance dies with this input unread, or in an open transaction.
  await write(5)
  await first.stop('SIGKILL')
  using emptyState = tempDir('streams')
  await using second = app.launch([address, id, input, output, emptyState.path])
  await write(5)
  await counted(second)

  const restored = second.lines.reduce((sum, records) => sum + Number(records), 0)
  expect(restored).toBeGreaterThanOrEqual(WORDS.length)
  expect(restored).toBeLessThan(total() / 2)
  // Exactly once: each word's updates count up from 1 with no repeat and no hole.
  const updates = await java.read(output)
  for (const [word, count] of counts) {
    const seen = updates.filter(({ key }) => `${key}` === word).map(({ value }) => Number(`${value}`))
    expect(seen).toEqual(Array.from({ length: count }, (_, i) => i + 1))
  }
})
