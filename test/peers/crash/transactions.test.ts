// A real `serve`, killed while transactions with offsets are under way and its logs are being cleaned.
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { fetchCommitted } from '../../../src/client/groups/offsets.js'
import { connect } from '../../../src/index.js'
import { Attribute } from '../../../src/protocol/batch.js'
import { Code } from '../../../src/protocol/codes.js'
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  CompactTopic,
  EndTxn,
  InitProducerId,
  Produce,
  TxnOffsetCommit,
} from '../../../src/protocol/messages/index.js'
import { serveKeyfold } from '../../support/cli.js'
import { seededRandom } from '../../support/log.js'
import { tempDir } from '../../support/paths.js'
import { batchOf, type RawClient, rawClient } from '../../support/raw-client.js'
import { readAll } from '../../support/read-all.js'
import { waitFor } from '../../support/wait.js'

const ROUNDS = Number(process.env.KEYFOLD_CRASH_ROUNDS ?? 50) / 2
const PARTITIONS = [0, 1, 2]
const TOPIC = 'ledger'

/** A transactional id, which is also its group. Its nth transaction writes `id-n` to each partition and commits offset n. */
class Writer {
  readonly id: string
  /** What each transaction asked for last, and whether that was acknowledged. */
  readonly fates: ('open' | 'committing' | 'committed' | 'aborted')[] = []
  producer = { producerId: -1, producerEpoch: -1 }

  constructor(id: string) {
    this.id = id
  }

  /** Settles what the last run left open. The id is kept, and the epoch rises. */
  async initialize(client: RawClient) {
    const request = { transactionalId: this.id, transactionTimeoutMs: 600_000 }
    const { errorCode, producerId, producerEpoch } = await client.request(InitProducerId, request)
    expect(errorCode).toBe(Code.None)
    if (this.producer.producerId >= 0) expect(producerId).toBe(this.producer.producerId)
    expect(producerEpoch).toBeGreaterThan(this.producer.producerEpoch)
    this.producer = { producerId, producerEpoch }
  }

  async transact(client: RawClient, baseSequence: number, committed: boolean) {
    const number = this.fates.push('open') - 1
    const own = { transactionalId: this.id, groupId: this.id, ...this.producer }
    const ask = async (api, body) => {
      const { errorCode, topics } = await client.request(api, { ...own, ...body })
      expect(errorCode ?? topics[0].partitions[0].errorCode, api.name).toBe(Code.None)
    }
    await ask(AddPartitionsToTxn, { topics: [{ name: TOPIC, partitions: PARTITIONS }] })
    for (const index of PARTITIONS) {
      const header = { ...this.producer, baseSequence, attributes: Attribute.transactional }
      const partitions = [{ index, records: batchOf([[`${this.id}-${number}`, 'v']], header) }]
      await ask(Produce, { acks: -1, timeoutMs: 30_000, topics: [{ name: TOPIC, partitions }] })
    }
    await ask(AddOffsetsToTxn, {})
    await ask(TxnOffsetCommit, { topics: [{ name: TOPIC, partitions: [{ index: 0, offset: number }] }] })
    if (committed) this.fates[number] = 'committing'
    await ask(EndTxn, { committed })
    this.fates[number] = committed ? 'committed' : 'aborted'
  }

  /** A commit that got no answer may have gone either way. From here on it must stay as it went. */
  async check(kf, records) {
    const last = this.fates.length - 1
    if (this.fates[last] === 'committing') {
      this.fates[last] = records.some(({ key }) => key === `${this.id}-${last}`) ? 'committed' : 'aborted'
    }
    const committed = this.fates.flatMap((fate, number) => (fate === 'committed' ? [number] : []))
    for (const index of PARTITIONS) {
      const own = records.filter(({ partition, key }) => partition === index && key.startsWith(`${this.id}-`))
      expect(own.map(({ key }) => key)).toEqual(committed.map((number) => `${this.id}-${number}`))
    }
    expect((await fetchCommitted(kf.cluster, this.id, TOPIC)).get(0)?.offset).toBe(committed.at(-1))
  }
}

/** Repeats `step` until the kill closes its connection. */
async function untilKilled(step: (count: number) => Promise<unknown>) {
  try {
    for (let count = 0; ; count++) await step(count)
  } catch (error) {
    if (error.message !== 'closed') throw error
  }
}

test('kill -9 leaves each transaction whole or absent, keeps every commit, and repeats no producer id', async () => {
  using dir = tempDir('crash')
  const writers = ['a', 'b', 'c'].map((id) => new Writer(id))
  const producerIds: number[] = []
  const begun = () => writers.reduce((sum, { fates }) => sum + fates.length, 0)

  for (let seed = 1; ; seed++) {
    const random = seededRandom(seed)
    await using server = await serveKeyfold(dir.path, ['--console-port', '0'])
    const [idle, cleaning, ...own] = await Promise.all([0, 0, ...writers].map(() => rawClient(server.address)))
    if (seed === 1) await idle.createTopic(TOPIC, { 'cleanup.policy': 'compact' }, PARTITIONS.length)
    for (const writer of writers) await writer.initialize(idle)
    {
      await using kf = await connect({ brokers: server.address })
      const records = await readAll(kf, TOPIC)
      for (const writer of writers) await writer.check(kf, records)
      const { partitions } = await kf.topics.describe(TOPIC)
      expect(partitions.map((one) => one.stableOffset)).toEqual(partitions.map((one) => one.endOffset))
    }
    if (seed > ROUNDS) break

    const goal = begun() + 4 + random() * 30
    const delayMs = random() * 10
    const work = Promise.all([
      ...writers.map((writer, i) => untilKilled((count) => writer.transact(own[i], count, random() < 0.8))),
      untilKilled(async () => producerIds.push((await idle.request(InitProducerId, {})).producerId)),
      untilKilled((count) => {
        const name = [TOPIC, '__transaction_state', '__consumer_offsets'][count % 3]
        return cleaning.request(CompactTopic, { name })
      }),
    ])
    await Promise.race([work, waitFor(() => begun() > goal, { intervalMs: 1 }).then(() => sleep(delayMs))])
    expect(await server.stop('SIGKILL')).toBeNull()
    await work
  }
  producerIds.push(...writers.map(({ producer }) => producer.producerId))
  expect([new Set(producerIds).size, producerIds.includes(-1)]).toEqual([producerIds.length, false])
  expect(writers.flatMap(({ fates }) => fates).filter((fate) => fate === 'committed').length).toBeGreaterThan(ROUNDS)
})
