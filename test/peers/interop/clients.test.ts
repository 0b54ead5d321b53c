import { isDeepStrictEqual } from 'node:util'
import { describe, expect, test } from 'vitest'
import { type PartitionerName, resolvePartitioner } from '../../../src/keys/partitioners.js'
import { uniqueName } from '../../support/names.js'
import { launch, run } from '../../support/process.js'
import { waitFor } from '../../support/wait.js'
import { asLines, CLIENTS, type Client, COPYING_CLIENTS, kcat, linesInput, waitOn } from './clients.js'
import { useTarget } from './target.js'

const target = useTarget()

// Keys of every length modulo four, some with bytes above 127: where hash implementations go wrong.
const KEYS = Array.from({ length: 300 }, (_, i) => `${['k', 'user-', 'ключ'][i % 3]}${'x'.repeat(i % 7)}${i}`)
const LINES = KEYS.map((key, i) => `${key}:value-${i}`)
const SORTED = LINES.toSorted()

async function expectPlacement(topic: string, partitioner: PartitionerName, partitions: number) {
  const place = resolvePartitioner(partitioner)
  const expected = LINES.map((line, i) => ({ line, partition: place(Buffer.from(KEYS[i]), partitions) }))
  const stored = await target.java.read(topic)
  expect(stored.map(({ key, value, partition }) => ({ line: `${key}:${value}`, partition }))).toEqual(
    expected.toSorted((a, b) => a.partition - b.partition),
  )
}

/** Every transaction in the topic has ended, and the aborted ones are hidden from `client` and from Java. */
async function expectOnlyCommitted(client: Client, topic: string) {
  await waitFor(async () => (await target.java.offsets(topic)).every(({ stable, end }) => stable === end))
  expect(asLines(await target.java.read(topic)).sort()).toEqual(SORTED)
  await using member = await client.consume(target.address, { topic, group: uniqueName(), style: 'eager', name: 'a' })
  // The aborted records come first in each partition, so they would have been printed by now.
  await waitOn([member], () => LINES.every((line) => member.stdout.includes(`${line}\n`)))
  expect(member.lines.sort()).toEqual(SORTED)
}

describe.concurrent('producing', () => {
  test.for(CLIENTS)('$name keeps order, and puts each key where the $partitioner partitioner does', async (client) => {
    const topic = await target.newTopic(7)
    await client.produce(target.address, topic, LINES)
    await expectPlacement(topic, client.partitioner, 7)
  })

  test.for(['gzip', 'snappy', 'lz4', 'zstd'])('kcat with murmur2 and %s places keys as Java does', async (codec) => {
    const topic = await target.newTopic(12)
    const settings = ['-X', 'partitioner=murmur2', '-X', `compression.codec=${codec}`]
    await run('kcat', ['-P', '-b', target.address, '-t', topic, '-K:', ...settings], linesInput(LINES))
    await expectPlacement(topic, 'java', 12)
  })

  test('a first write creates its topic', async () => {
    const topic = uniqueName()
    await target.java.produce(topic, [{ key: 'k', value: 'v' }])
    expect(asLines(await target.java.read(topic))).toEqual(['k:v'])
  })
})

describe.concurrent('transactions', () => {
  test.for(COPYING_CLIENTS)('$name aborts, then commits records together with offsets', async (client) => {
    const [source, copies, group] = [await target.newTopic(3), await target.newTopic(3), uniqueName()]
    await kcat.produce(target.address, source, LINES)

    await client.copy(target.address, source, copies, group, LINES.length)

    await expectOnlyCommitted(client, copies)
    const all = await target.java.read(copies, { isolation: 'read_uncommitted' })
    expect(all.filter(({ value }) => `${value}` === 'aborted')).toHaveLength(LINES.length)
    const ends = Object.fromEntries((await target.java.offsets(source)).map(({ partition, end }) => [partition, end]))
    await waitFor(async () => isDeepStrictEqual(await target.java.groupOffsets(group, source), ends))
  })

  test('kcat commits at the end of its input, which aborts what a killed kcat left open', async () => {
    const topic = await target.newTopic(3)
    const args = ['-P', '-b', target.address, '-t', topic, '-K:', '-X', `transactional.id=${uniqueName()}`]
    await using killed = launch('kcat', args)
    killed.process.stdin.write(linesInput(KEYS.map((key) => `${key}:aborted`)).input)
    await waitOn([killed], async () => (await target.java.offsets(topic)).every(({ stable, end }) => stable < end))
    await killed.stop('SIGKILL')

    await run('kcat', args, linesInput(LINES))

    await expectOnlyCommitted(kcat, topic)
  })
})
