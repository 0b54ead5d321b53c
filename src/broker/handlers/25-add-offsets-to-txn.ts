import { AddOffsetsToTxn } from '../../protocol/messages/transactions.js'
import { handler } from '../handler.js'
import { writeErrorCode } from '../transactions/coordinator.js'

const FIRST_VERSION_WITH_FENCED_CODE = 2

export const addOffsetsToTxn = handler(AddOffsetsToTxn, async (request, { coordinators, version }) => {
  const errorCode = await coordinators.transactions.addPartitions(request, [])
  return { errorCode: version < FIRST_VERSION_WITH_FENCED_CODE ? writeErrorCode(errorCode) : errorCode }
})
