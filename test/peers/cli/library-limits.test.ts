// Tries the built library on both sides of limits of docs/reference/limits.md, under a cap on memory and time.
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { builtCli } from '../../support/cli.js'
import { repoDir, tempDir } from '../../support/paths.js'
import { run } from '../../support/process.js'
import { startRedis } from '../../support/redis.js'
import { CAPS, capsOf } from './caps.js'

const PROGRAM = join(repoDir, 'test/peers/programs/limits/main.mjs')
const refusal = (limit: string) => expect.stringMatching(new RegExp(`^INVALID_OPTION: .*${limit}`, 's'))
const upTo = (length: number) => Array.from({ length }, (_, i) => i)
const batches = (most: number, all: number) => ({ all, largest: expect.toSatisfy((count: number) => count <= most) })
const listed = (all: number) => ({ listed: [100, 100, 100], counted: [all, all, all], told: [all, all] })
const started = (...reasons: RegExp[]) => ({ value: 1, passedOver: reasons.map((text) => expect.stringMatching(text)) })

async function outcomesOf(trial: string, sizes: number[], { env = {}, caps = CAPS } = {}): Promise<unknown[]> {
  using dir = tempDir('limits')
  const node = [process.execPath, PROGRAM, dirname(await builtCli()), trial, ...sizes.map(String)]
  const { stdout } = await run('sh', ['-c', `${caps} && exec "$@"`, 'sh', ...node], { cwd: dir.path, env })
  return JSON.parse(stdout)
}

test.each([
  ['indexes', [250, 251], [[[['k', 1]], [['k', 1]]], refusal('250')]],
  ['cache', [8_388_608, 8_388_609], [true, refusal('8,?388,?608')]],
  ['cachedNesting', [100, 101], [true, false]],
  ['mirrorChanges', [1000, 1001], [batches(1000, 1000), batches(1000, 1001)]],
  ['mirrorMegabytes', [4, 12], [batches(4, 4), batches(5, 12)]],
  ['updates', [10_000, 10_001], [10_000, 10_001]],
  ['updatedKibibytes', [240, 260, 2000], [240, 260, 2000]],
  [
    'snapshots',
    [10, 11],
    [
      { loaded: true, value: 9 },
      { loaded: false, value: 10 },
    ],
  ],
  ['keyLayouts', [8, 9], [800, 900]],
  ['historyMegabytes', [33, 34], [upTo(33), upTo(34)]],
  ['rollback', [5000, 5001], [5000, 5001]],
  ['manifestBytes', [2 ** 26, 2 ** 26 + 1], [started(), started(/impossible length/)]],
  ['refusedUploads', [2, 3], [1, expect.stringMatching(/^SNAPSHOT_FAILED: .*503/)]],
  ['brokenDownloads', [2, 3], [started(), started(/can't be read/)]],
  ['routedTables', [65_535], [65_535]],
  ['routedTables', [65_536], [expect.stringMatching(/^CONNECTOR_SETTING_NEEDED: .*65535 tables/)]],
  ['columns', [4096, 4097], [4096, 4097]],
  ['columnNameLength', [128, 129], [1, 1]],
  ['sortedMegabytes', [140], [1400]],
  ['longEntryMegabytes', [280], [20]],
  ['countedMegabytes', [150], [{ records: 300, isEstimate: false }]],
  ['countedMegabytes', [200], [{ records: 400, isEstimate: true }]],
  ['rebuiltDeadLetterMegabytes', [260], [520]],
  ['rebuiltDeadLetterMegabytes', [275], [expect.stringMatching(/^RECORD_FAILED: .*at most 256 MiB of dead letters/)]],
  ['recentKeys', [1000, 260_000], [1000, 260_000]],
  ['ghosts', [260_000], [{ mended: 260_000, left: 0 }]],
  ['fixedKeys', [260_000], [260_000]],
  ['watchedMegabytes', [68, 69], [68, expect.stringMatching(/^WATCHER_TOO_SLOW: .*67108864 bytes/)]],
  ['watchedBurstMegabytes', [80], [80]],
  [
    'transactionMilliseconds',
    [2999, 3001],
    [
      { value: 1, calls: 1 },
      { value: 1, calls: 2 },
    ],
  ],
  [
    'skewMilliseconds',
    [600_000, 600_001],
    [
      { value: 'last', records: 3 },
      { value: 'last', records: 4 },
    ],
  ],
  ['unfinishedMinutes', [355, 361], [true, false]],
  [
    'publishedNameLength',
    [150, 151, 249],
    [
      [1, 2],
      [1, 2],
      [1, 2],
    ],
  ],
  [
    'spellings',
    [64, 65],
    [
      { mended: 1, asJson: 64, asBytes: 64 },
      { mended: 1, asJson: null, asBytes: 65 },
    ],
  ],
  ['blindSpans', [100, 101], [Array(100).fill(1), [2, ...Array(99).fill(1)]]],
  ['progressBytes', [20_000, 10_000], [1000, expect.stringMatching(/^MESSAGE_TOO_LARGE: .*_keyfold-copy-/)]],
  ['copyNameLength', [235, 236, 249], [true, true, true]],
  ['rollbackMegabytes', [16, 18], [16, 18]],
  ['listedKeys', [100, 101], [listed(100), listed(101)]],
  ['cleanedReads', [4, 5], [5, expect.stringMatching(/^LOG_KEEPS_CHANGING: .*5 reads/)]],
])('%s at %j', async (trial, sizes, outcomes) => {
  expect(await outcomesOf(trial, sizes)).toEqual(outcomes)
})

// Side by side, since they only wait.
test.concurrent.for([
  ['droppedConnections', 3, expect.stringMatching(/^SNAPSHOT_FAILED: .*connection.* 3000 ms/)],
  ['ignoredUploads', 2, 1],
  ['ignoredUploads', 3, expect.stringMatching(/^SNAPSHOT_FAILED: .*15000 ms/)],
  ['stalledDownloads', 2, started()],
  ['stalledDownloads', 3, started(/gone silent/)],
  ['refusedWritesAtClose', 3, 1],
  ['refusedWritesAtClose', 1_000_000, expect.stringMatching(/^CLOSED: .*before a write was acknowledged/)],
  ['hurriedMinutes', 12, true],
  ['hurriedMinutes', 15, false],
])('%s at %i', async ([trial, size, outcome], { expect }) => {
  expect(await outcomesOf(trial, [size])).toEqual([outcome])
})

test.each([
  ['backlogMegabytes', 538, ['BACKLOG_FULL']],
  ['verifiedMegabytes', 420, 420],
  ['comparedMegabytes', 550, { same: 495, changed: 55 }],
])('%s at %i, within 1 GiB', async (trial, size, outcome) => {
  expect(await outcomesOf(trial, [size], { caps: capsOf(1024) })).toEqual([outcome])
})

test.each(['deadLetterMegabytes', 'mergedMegabytes'])('%s at 800, which is more than may be held', async (trial) => {
  expect(await outcomesOf(trial, [800], { caps: capsOf(768, 30) })).toEqual([1600])
})

test('respelledMegabytes at 140, which are read several times', async () => {
  expect(await outcomesOf('respelledMegabytes', [140], { caps: capsOf(1024, 30) })).toEqual([1])
})

test('writesPastTheBacklog, with a small heap', async () => {
  const env = { NODE_OPTIONS: '--max-old-space-size=192' }
  expect(await outcomesOf('writesPastTheBacklog', [1], { env })).toEqual([['BACKLOG_FULL']])
})

test('unusedRedisKeys at 15 and 16', async () => {
  await using redis = await startRedis()
  expect(await outcomesOf('unusedRedisKeys', [15, 16], { env: { REDIS_URL: redis.url } })).toEqual([
    2,
    refusal('another key'),
  ])
})
