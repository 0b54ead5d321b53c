import type { Cluster, TopicMetadata } from '../client/cluster.js'
import type { Reader } from '../client/read/reader.js'
import type { PartitionState } from './partition-state.js'
import { findSurvivors, isGhost, type Survivors } from './repair-pass.js'

export interface RepairHost {
  cluster: Cluster
  topic: TopicMetadata
  reader: Reader
  partitions: ReadonlyMap<number, PartitionState>
  signal: AbortSignal
  /** Runs a request through outages. */
  persist<T>(attempt: () => Promise<T>): Promise<T>
}

interface Repair {
  states: PartitionState[]
  outcome?: { survivors: Map<number, Survivors> } | { error: unknown }
}

/** Runs ghost repairs, one at a time, while the table reads on. */
export class Repairs {
  #repair: Repair | undefined

  /** Call after each fetch. When a repair is ready to finish, `dropGhosts` gets the test for what must go. */
  async step(
    host: RepairHost,
    dropGhosts: (matches: (partition: number, offset: number) => boolean) => Promise<void>,
  ): Promise<void> {
    const repair = this.#repair
    if (repair?.outcome) {
      if ('error' in repair.outcome) throw repair.outcome.error
      const { survivors } = repair.outcome
      repair.states = repair.states.filter((state) => this.#staysInRepair(host, state, survivors))
      if (!repair.states.every(({ hasArrived }) => hasArrived)) return
      const settled = new Map(repair.states.map(({ partition }) => [partition, survivors.get(partition)]))
      if (settled.size > 0) await dropGhosts((partition, offset) => isGhost(settled.get(partition), offset))
      for (const { guard } of repair.states) guard.inRepair = undefined
      this.#repair = undefined
    }
    if (!this.#repair) this.#start(host)
  }

  #start({ cluster, topic, reader, partitions, signal, persist }: RepairHost): void {
    const states = [...partitions.values()].filter(({ guard }) => guard.isSuspect)
    // Together, since each repair ends with a walk over the whole store.
    if (states.length === 0 || !states.every(({ hasArrived }) => hasArrived)) return
    const repair: Repair = { states }
    const ends = new Map(states.map(({ partition, position }) => [partition, position]))
    for (const { guard } of states) guard.beginRepair()
    cluster.logger.warn(
      { topic: topic.name, partitions: [...ends.keys()] },
      'tombstones may have been missed; repairing',
    )
    this.#repair = repair
    persist(() => findSurvivors(cluster, topic, ends, signal))
      .then(
        (survivors) => ({ survivors }),
        (error: unknown) => ({ error }),
      )
      .then((outcome) => {
        repair.outcome = outcome
        reader.wake()
      })
  }

  #staysInRepair({ partitions, reader }: RepairHost, state: PartitionState, all: Map<number, Survivors>): boolean {
    const survivors = all.get(state.partition)
    if (!survivors || partitions.get(state.partition) !== state) return false
    state.target = Math.max(state.target, survivors.highWatermark)
    if (state.guard.canRepairOn(survivors.source?.leaderEpoch ?? null)) return true
    state.position = Math.max(state.guard.rewind(), survivors.start)
    reader.assign(state.partition, state.position, state.batchEpoch)
    return false
  }
}
