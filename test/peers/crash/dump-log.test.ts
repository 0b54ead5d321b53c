import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { kafkaTool } from '../../support/kafka.js'
import { readBatches, seededRandom, testLog } from '../../support/log.js'
import { send, Workload } from '../../support/log-model.js'
import { tempDir } from '../../support/paths.js'

test('kafka-dump-log finds in cleaned and dirty segments what the log reads from them', async () => {
  using dir = tempDir()
  const t = await testLog({ 'cleanup.policy': 'compact', 'segment.bytes': 2000 }, { dir: dir.path })
  const workload = new Workload(seededRandom(2))
  for (let i = 1; i <= 250; i++) {
    await send(t.log, workload.next(t.clock.nowMs++))
    if (i % 100 === 0) await t.log.compact()
  }
  const batches = await readBatches(t.log)
  await t.store.close()
  expect(new Set(batches.map(({ compression }) => compression)).size).toBe(5)
  expect(batches.some(({ horizonMs, marker }) => horizonMs && marker === undefined)).toBe(true)

  const folder = join(dir.path, 't-0')
  const files = readdirSync(folder).flatMap((name) => (name.endsWith('.log') ? join(folder, name) : []))
  const { stdout } = await kafkaTool('kafka-dump-log', ['--files', files.sort().join(), '--print-data-log'])
  const headers = [...stdout.matchAll(/^baseOffset: (\d+) .* count: (\d+) .* isvalid: (\w+)/gm)]
  expect(headers.map((match) => match.slice(1).join())).toEqual(
    batches.map(({ baseOffset, records }) => `${baseOffset},${records.length},true`),
  )
  const records = [...stdout.matchAll(/^\| offset: (\d+) CreateTime: (\d+) .* key: (\S+)(?: payload: (\S+))?$/gm)]
  expect(records.map(([, offset, time, key, value = 'null']) => `${offset} ${time} ${key}=${value}`)).toEqual(
    batches.flatMap(({ marker, records }) =>
      marker === undefined ? records.map(({ offset, timestamp, text }) => `${offset} ${timestamp} ${text}`) : [],
    ),
  )
})
