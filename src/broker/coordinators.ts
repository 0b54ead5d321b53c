import { GroupCoordinator } from './groups/coordinator.js'
import type { CoordinatorServices } from './groups/state-log.js'
import type { Handler } from './handler.js'
import { offsetCommit } from './handlers/08-offset-commit.js'
import { offsetFetch } from './handlers/09-offset-fetch.js'
import { joinGroup } from './handlers/11-join-group.js'
import { heartbeat } from './handlers/12-heartbeat.js'
import { leaveGroup } from './handlers/13-leave-group.js'
import { syncGroup } from './handlers/14-sync-group.js'
import { describeGroups } from './handlers/15-describe-groups.js'
import { listGroups } from './handlers/16-list-groups.js'
import { initProducerId } from './handlers/22-init-producer-id.js'
import { addPartitionsToTxn } from './handlers/24-add-partitions-to-txn.js'
import { addOffsetsToTxn } from './handlers/25-add-offsets-to-txn.js'
import { endTxn } from './handlers/26-end-txn.js'
import { txnOffsetCommit } from './handlers/28-txn-offset-commit.js'
import { deleteGroups } from './handlers/42-delete-groups.js'
import { offsetDelete } from './handlers/47-offset-delete.js'
import { TransactionCoordinator } from './transactions/coordinator.js'

/** Real time between looks for transactions that have timed out. */
const TICK_INTERVAL_MS = 1000
/** Clock time between looks at every offset and transactional id, which last for days. */
const EXPIRY_INTERVAL_MS = 60_000

export const coordinatorHandlers: readonly Handler[] = [
  offsetCommit,
  offsetFetch,
  joinGroup,
  heartbeat,
  leaveGroup,
  syncGroup,
  describeGroups,
  listGroups,
  initProducerId,
  addPartitionsToTxn,
  addOffsetsToTxn,
  endTxn,
  txnOffsetCommit,
  deleteGroups,
  offsetDelete,
]

export interface CoordinatorOptions extends CoordinatorServices {
  /** How long the first rebalance of an empty group waits for more members. */
  initialRebalanceDelayMs: number
}

export interface Coordinators {
  readonly groups: GroupCoordinator
  readonly transactions: TransactionCoordinator
  /** The error code for a transactional batch. Append it before anything is awaited, or a marker may overtake it. */
  checkProduce(
    transactionalId: string | null,
    producerId: number,
    producerEpoch: number,
    topic: string,
    partition: number,
  ): number
  /** Does what is due by the Clock: aborts transactions, and drops old offsets and ids. Never rejects. */
  tick(): Promise<void>
  /** Call before closing the logs. */
  close(): Promise<void>
}

/** Reads the coordinators' state back, and completes the transactions that were decided before a crash. */
export async function openCoordinators(options: CoordinatorOptions): Promise<Coordinators> {
  const { clock, initialRebalanceDelayMs } = options
  const groups = new GroupCoordinator(options, initialRebalanceDelayMs)
  const transactions = new TransactionCoordinator(options, groups)
  await groups.load()
  await transactions.load()
  groups.members.start()

  let lastExpiryMs = clock.now()
  const tick = async (): Promise<void> => {
    lastExpiryMs = clock.now()
    await transactions.settleOverdue()
    await Promise.all([groups.expire(), transactions.expire()])
  }
  let background: Promise<void> | undefined
  const timer = setInterval(() => {
    background ??= (clock.now() >= lastExpiryMs + EXPIRY_INTERVAL_MS ? tick() : transactions.settleOverdue()).then(
      () => {
        background = undefined
      },
    )
  }, TICK_INTERVAL_MS).unref()

  return {
    groups,
    transactions,
    checkProduce: (transactionalId, producerId, producerEpoch, topic, partition) =>
      transactions.checkProduce(transactionalId ?? '', { producerId, producerEpoch }, topic, partition),
    tick,
    async close() {
      clearInterval(timer)
      await background
      await transactions.close()
      await groups.close()
    },
  }
}
