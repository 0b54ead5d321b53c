import { readTopic } from '../../src/client/read/read-topic.js'
import { Sender } from '../../src/client/write/sender.js'
import type { Keyfold } from '../../src/index.js'
import { PARTITION_HASHES } from '../../src/keys/partitioners.js'
import { uniqueName } from './names.js'

export interface RawRecord {
  key: string | Buffer | null
  value: string | Buffer | null
  /** Default: Java's choice, or 0 without a key. */
  partition?: number
  timestamp?: number
  headers?: Record<string, string | Buffer>
}

/** A new source topic, and a name for its destination. */
export async function newTopics(kf: Keyfold, partitions = 1): Promise<{ from: string; to: string }> {
  const from = uniqueName('events')
  await kf.topics.create(from, { policy: 'delete', partitions })
  return { from, to: uniqueName('state') }
}

export async function writeRecords(kf: Keyfold, topic: string, records: RawRecord[]): Promise<void> {
  const count = (await kf.cluster.topic(topic)).partitions.length
  const sender = new Sender(kf.cluster)
  for (const { timestamp = kf.cluster.clock.now(), headers = {}, ...record } of records) {
    const [key, value] = [record.key, record.value].map((part) => (part === null ? null : Buffer.from(part)))
    const partition = record.partition ?? (key ? PARTITION_HASHES.java(key) % count : 0)
    const fields = Object.entries(headers).map(([name, text]) => ({ name, value: Buffer.from(text) }))
    sender.queue(topic, partition).append(key, value, timestamp, fields)
  }
  await sender.flush().finally(() => sender.close())
}

/** The committed records, as text. */
export async function readRecords(kf: Keyfold, topic: string) {
  const records: { key?: string; value?: string; partition: number; headers: Record<string, string> }[] = []
  for await (const fetched of readTopic(kf.cluster, topic)) {
    await fetched.forEachGroup((group) => {
      for (let i = 0; i < group.count; i++) {
        const headers = Object.fromEntries(group.headers(i).map(({ name, value }) => [name, String(value)]))
        const [key, value] = [group.key(i)?.toString(), group.value(i)?.toString()]
        records.push({ key, value, partition: fetched.partition, headers })
      }
    })
  }
  return records
}

/** What a fresh table of the topic holds. */
export async function stateOf(kf: Keyfold, topic: string): Promise<Record<string, unknown>> {
  await using table = await kf.table(topic, { readOnly: true })
  return Object.fromEntries(table)
}

/** Whole numbers below a bound, the same for the same seed. */
export function seeded(seed: number): (below: number) => number {
  let count = 0
  return (below) => PARTITION_HASHES.java(Buffer.from(`${seed}:${count++}`)) % below
}
