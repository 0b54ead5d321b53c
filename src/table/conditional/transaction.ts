// The public forms of a conditional write, as work for the committer.
import { checkOptions, invalidOption, kindOf, rule, signalOf, type WaitOptions } from '../../base/options.js'
import type { Cluster } from '../../client/cluster.js'
import { encodeHeaders, type Headers } from '../../client/write/producer.js'
import { ReadonlyTable } from '../readonly-table.js'
import type { Table } from '../table.js'
import { Committer } from './committer.js'
import { checkValue, SYNCHRONOUS, synchronous } from './conditions.js'
import type { Participant } from './participant.js'
import { type Draft, type KeyRef, keyRef } from './round.js'

/** What a transaction's function reads and writes through. Reads see its own writes, and are immediate on any store. */
export interface Transaction {
  get<K, V>(table: ReadonlyTable<K, V, boolean>, key: K): V | undefined
  set<K, V, Input>(
    table: Table<K, V, boolean, Input>,
    key: K,
    value: NoInfer<V | Input>,
    options?: { headers?: Headers },
  ): void
  delete<K, V, Input>(table: Table<K, V, boolean, Input>, key: K, options?: { headers?: Headers }): void
}

export async function transaction<T>(
  cluster: Cluster,
  body: (tx: Transaction) => T,
  options?: WaitOptions,
): Promise<T> {
  rule.callback("transaction()'s first argument", body)
  const work = (draft: Draft): T => {
    let isOver = false
    const refOf = (table: object, key: unknown): KeyRef => {
      if (isOver) throw invalidOption('A transaction was used after its function had returned.', SYNCHRONOUS)
      const participant = participantOf(cluster, table)
      return keyRef(participant, participant.decoder.keyCodec.encode(key))
    }
    const write = (owner: string, ref: KeyRef, value: Buffer | null, options: { headers?: Headers } = {}): void => {
      checkOptions(owner, options, { headers: rule.object })
      draft.write(ref, value, options.headers && encodeHeaders(options.headers))
    }
    const tx: Transaction = {
      get<V>(table: object, key: unknown) {
        const ref = refOf(table, key)
        const copy = draft.read(ref)
        return (copy && ref.table.decoder.value(copy)) as V | undefined
      },
      set(table, key, value, options) {
        const ref = refOf(table, key)
        write('tx.set()', ref, ref.table.decoder.valueCodec.encode(checkValue(value)), options)
      },
      delete: (table, key, options) => write('tx.delete()', refOf(table, key), null, options),
    }
    try {
      return synchronous('transaction()', body(tx))
    } finally {
      isOver = true
    }
  }
  return (await Committer.of(cluster).run(work, signalOf('transaction()', options))).value
}

function participantOf(cluster: Cluster, table: object): Participant {
  if (!(table instanceof ReadonlyTable)) {
    throw invalidOption(
      `A transaction was given ${kindOf(table)} that is no table.`,
      'Give the table first, and then the key.',
    )
  }
  if (table.participant.cluster === cluster) return table.participant
  throw invalidOption(`The table of "${table.topic}" belongs to another connection.`, 'Open it with this one.')
}
