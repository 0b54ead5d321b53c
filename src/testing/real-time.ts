// Other clients stamp records with the real time, which the test's clock has left. Compaction lags and retention
// would then take a record for younger or older than it is, so the two are brought together as each batch arrives.
import type { Handler } from '../broker/handler.js'
import type { RequestOf } from '../protocol/api.js'
import {
  At,
  BATCH_HEADER_BYTES,
  baseTimestamp,
  batchSize,
  hasValidCrc,
  maxTimestamp,
  stampCrc,
} from '../protocol/batch.js'
import { Produce } from '../protocol/messages/data.js'
import { setInt64, viewOf } from '../protocol/wire.js'
import type { ManualClock } from './clock.js'

/** Marks the connections that stamp records with the test's clock. */
export const SHARED_CLOCK_CLIENT_ID = 'keyfold-test-kit'

/** A batch stamped longer ago than this was stamped so on purpose. */
const RECENT_MS = 60_000

function align(batch: Buffer | null, clock: ManualClock): void {
  if (!batch || batch.length < BATCH_HEADER_BYTES) return
  const view = viewOf(batch)
  // A damaged batch must still be refused.
  if (batchSize(view, 0) !== batch.length || !hasValidCrc(view, 0)) return
  const stampMs = maxTimestamp(view, 0)
  const ageMs = Date.now() - stampMs
  if (ageMs < 0 || ageMs > RECENT_MS) return
  clock.moveTo(stampMs)
  if (!clock.hasAdvanced) return
  setInt64(view, At.baseTimestamp, baseTimestamp(view, 0) + clock.now() - stampMs)
  setInt64(view, At.maxTimestamp, clock.now())
  stampCrc(view, 0)
}

export function withAlignedTimestamps(handler: Handler, clock: ManualClock): Handler {
  if (handler.api.key !== Produce.key) return handler
  return {
    ...handler,
    handle(request: RequestOf<typeof Produce>, context) {
      if (context.clientId !== SHARED_CLOCK_CLIENT_ID) {
        for (const { records } of request.topics.flatMap(({ partitions }) => partitions)) align(records, clock)
      }
      return handler.handle(request as never, context)
    },
  }
}
