import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'
import { it } from 'vitest'
import { connect, type ProjectionStatus } from '../../../src/index.js'
import { builtCli } from '../../support/cli.js'
import { type Child, launch } from '../../support/process.js'
import { newTopics, readRecords, seeded, stateOf, writeRecords } from '../../support/projection.js'
import { waitFor } from '../../support/wait.js'
import { BROKERS, openBroker } from './brokers.js'

const FAULTS = ['SIGKILL', 'SIGSTOP', 'SIGTERM', 'SIGKILL', 'join'] as const
const cases = BROKERS.flatMap((broker) => ['by-key', 'by-word'].map((keying) => [broker, keying] as const))

const statusOf = (child: Child): ProjectionStatus | undefined => JSON.parse(child.lines.at(-1) ?? 'null') ?? undefined

it.concurrent.for(cases)(
  'counts each event once through kills, stalls and rebalances: %s, %s',
  async ([name, keying], { expect }) => {
    await using broker = await openBroker(name)
    await using kf = await connect({ brokers: [broker.address] })
    const { from, to } = await newTopics(kf, 4)
    const seed = Date.now() % 1e6
    const random = seeded(seed)
    const library = pathToFileURL(join(dirname(await builtCli()), 'index.js')).href
    const script = join(import.meta.dirname, 'counting-instance.js')
    const running = new Set<Child>()
    const start = () => running.add(launch(process.execPath, [script, library, broker.address, from, to, keying]))

    const expected: Record<string, { count: number; sum: number }> = {}
    let isWriting = true
    async function write(): Promise<void> {
      for (let n = 1; isWriting; await sleep(20)) {
        const events = Array.from({ length: 50 }, () => ({ key: `k${random(40)}`, word: `w${random(7)}`, n: n++ }))
        await writeRecords(
          kf,
          from,
          events.map(({ key, ...event }) => ({ key, value: JSON.stringify(event) })),
        )
        for (const { key, word, n } of events) {
          const name = keying === 'by-word' ? word : key
          const { count, sum } = expected[name] ?? { count: 0, sum: 0 }
          expected[name] = { count: count + 1, sum: sum + n }
        }
      }
    }
    /** Waits for an instance that commits records from now on. */
    async function worker(): Promise<Child> {
      const before = new Map([...running].map((child) => [child, statusOf(child)?.records ?? 0]))
      const busy = await waitFor(() => {
        for (const child of running) if (!child.alive) throw new Error(`Seed ${seed}: ${child.describe()}`)
        const found = [...running].filter((child) => (statusOf(child)?.records ?? 0) > (before.get(child) ?? 0))
        const owned = [...running].flatMap((child) => statusOf(child)?.partitions ?? [])
        return found.length > 0 && owned.length === 4 && found
      })
      return busy[random(busy.length)]
    }

    const writing = write()
    const stalled: Child[] = []
    try {
      start()
      start()
      for (const fault of FAULTS) {
        const victim = await worker()
        await sleep(random(100))
        start()
        if (fault === 'join') continue
        running.delete(victim)
        if (fault !== 'SIGSTOP') {
          expect(await victim.stop(fault)).toBe(fault === 'SIGTERM' ? 0 : null)
          continue
        }
        // It wakes after the others have taken over, with changes in hand that it must not write.
        stalled.push(victim)
        victim.process.kill('SIGSTOP')
        await worker()
        victim.process.kill('SIGCONT')
        running.add(victim)
      }
      await waitFor(() => [...running].every(statusOf))
      await worker()
      isWriting = false
      await writing
      const total = (state: object) => Object.values(state).reduce((all, { count }) => all + count, 0)
      await waitFor(async () => total(await stateOf(kf, to)) >= total(expected))
      for (const child of running) expect(await child.stop(), child.describe()).toBe(0)
      expect(await stateOf(kf, to), `seed ${seed}`).toEqual(expected)
      // No committed count ever repeated or went back, as it would for a write of a replaced owner.
      const last = new Map<unknown, number>()
      for (const { key, value = '' } of await readRecords(kf, to)) {
        expect(JSON.parse(value).count).toBeGreaterThan(last.get(key) ?? 0)
        last.set(key, JSON.parse(value).count)
      }
    } finally {
      isWriting = false
      await Promise.allSettled([writing, ...[...running, ...stalled].map((child) => child.stop('SIGKILL'))])
    }
  },
)
