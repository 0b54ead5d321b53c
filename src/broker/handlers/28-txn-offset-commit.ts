import { TxnOffsetCommit } from '../../protocol/messages/transactions.js'
import { handler } from '../handler.js'

export const txnOffsetCommit = handler(TxnOffsetCommit, async (request, { coordinators }) => ({
  topics: await coordinators.transactions.commitOffsets(request),
}))
