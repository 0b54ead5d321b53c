// The git history of Apache Kafka, folded by keyfold, against the tree that git itself lists.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { keyfold } from '../../support/cli.js'
import { startJavaClient } from '../../support/java-client.js'
import { uniqueName } from '../../support/names.js'
import { sharedDataDir, tempDir } from '../../support/paths.js'
import { sharedKafka } from '../../support/shared-kafka.js'
import { waitFor } from '../../support/wait.js'

const CHANGES = 98_257
const PATHS = 10_061
const historyFile = join(sharedDataDir, 'kafka-history.jsonl.gz')
const sortedLines = (text) => text.trimEnd().split('\n').sort()
const tree = sortedLines(String(gunzipSync(readFileSync(join(sharedDataDir, 'kafka-tree.jsonl.gz')))))

test('embedded', async () => {
  using dir = tempDir()
  const cli = async (args, input?) => (await keyfold([...args, '--data', dir.path], { input })).stdout
  const loaded = await cli(['load', 'files', '-', '--partitions', '6', '--json'], gunzipSync(readFileSync(historyFile)))
  expect(JSON.parse(loaded).rows).toBe(CHANGES)
  expect(sortedLines(await cli(['restore', 'files']))).toEqual(tree)
  expect(JSON.parse(await cli(['compact', 'files', '--json'])).recordsRemoved).toBe(CHANGES - PATHS)
  expect(sortedLines(await cli(['restore', 'files']))).toEqual(tree)
})

test('on Apache Kafka, cleaned by Kafka', async () => {
  const topic = uniqueName('files')
  const cli = async (...args) => (await keyfold([...args, '--brokers', sharedKafka()])).stdout
  await cli('load', topic, historyFile, '--partitions', '3', '--compression', 'lz4')
  expect(sortedLines(await cli('restore', topic))).toEqual(tree)
  expect(await cli('compact', topic)).toMatch(/^Partition 0: The newest records are in the active segment/)

  await using java = await startJavaClient(sharedKafka())
  await cli('topics', 'alter', topic, '--config', 'segment.ms=1', '--config', 'min.cleanable.dirty.ratio=0')
  // Kafka closes a segment only at a write.
  const nudges = [0, 1, 2].map((partition) => ({ partition, key: `nudge-${partition}`, value: null }))
  await waitFor(
    async () => {
      await java.produce(topic, nudges)
      const log = sortedLines(await cli('tail', topic, '--from-beginning'))
      return log.filter((line) => !line.includes('"nudge-')).length === PATHS
    },
    { intervalMs: 500 },
  )
  expect(sortedLines(await cli('restore', topic))).toEqual(tree)
  const seenByJava = [...(await java.state(topic))].map(
    ([key, value]) => `{"key":${JSON.stringify(key)},"value":${value}}`,
  )
  expect(seenByJava.sort()).toEqual(tree)
  await cli('topics', 'delete', topic)
})
