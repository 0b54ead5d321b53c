import type { PartitionLog } from '../../log/index.js'
import type { RequestOf, ResponseInit } from '../../protocol/api.js'
import { Code } from '../../protocol/codes.js'
import { Fetch, Isolation } from '../../protocol/messages/data.js'
import { handler, type RequestContext } from '../handler.js'
import { MAX_FETCH_BYTES } from '../limits.js'
import { epochErrorCode, outcomeOf } from '../topics.js'
import { holdsZstd } from '../zstd.js'

type Request = RequestOf<typeof Fetch>
type Answer = NonNullable<NonNullable<ResponseInit<typeof Fetch>['topics']>[number]['partitions']>[number]

/** One partition of a request, as it stands at one moment. */
interface Source {
  /** Absent if the answer is an error. */
  log?: PartitionLog
  offset: number
  /** What there is to read, within the partition's own limit. */
  bytes: number
  /** The answer if nothing is read. A read fills it in. */
  answer: Answer
}

const FIRST_VERSION_WITH_ZSTD = 10
const FIRST_VERSION_WITH_TOPIC_IDS = 13

/** librdkafka takes null records for a malformed response. */
const NO_RECORDS = Buffer.alloc(0)

function survey(request: Request, { logs, version }: RequestContext): Source[][] {
  const byId = version >= FIRST_VERSION_WITH_TOPIC_IDS
  const abortedTransactions = request.isolationLevel === Isolation.ReadCommitted ? [] : null
  return request.topics.map(({ name, topicId, partitions }) => {
    const topic = byId ? logs.topicById(topicId) : logs.topic(name)
    return partitions.map(({ index, fetchOffset: offset, currentLeaderEpoch, maxBytes }): Source => {
      const failed = (errorCode: number): Source => ({
        offset,
        bytes: 0,
        answer: { index, errorCode, records: NO_RECORDS },
      })
      const log = topic?.partitions[index]
      if (!log) return failed(byId && !topic ? Code.UnknownTopicId : Code.UnknownTopicOrPartition)
      const epochError = epochErrorCode(log, currentLeaderEpoch)
      if (epochError !== Code.None) return failed(epochError)
      const { highWatermark, lastStableOffset, logStartOffset } = log
      if (offset < logStartOffset || offset > highWatermark) return failed(Code.OffsetOutOfRange)
      return {
        log,
        offset,
        bytes: Math.min(log.bytesAvailable(offset, request.isolationLevel), Math.max(maxBytes, 1)),
        answer: { index, highWatermark, lastStableOffset, logStartOffset, abortedTransactions, records: NO_RECORDS },
      }
    })
  })
}

function isWorthSending(sources: Source[], { minBytes }: Request): boolean {
  const bytes = sources.reduce((sum, source) => sum + source.bytes, 0)
  return bytes >= Math.min(minBytes, MAX_FETCH_BYTES) || sources.length === 0 || sources.some(({ log }) => !log)
}

function waitForData(sources: Source[], request: Request, context: RequestContext): Promise<void> {
  return new Promise((resolve) => {
    let check: NodeJS.Immediate | undefined
    const finish = (): void => {
      clearTimeout(timer)
      clearImmediate(check)
      for (const stop of subscriptions) stop?.()
      context.signal.removeEventListener('abort', finish)
      resolve()
    }
    // Many partitions change in one turn of the event loop, and one look serves them all.
    const onChange = (): void => {
      check ??= setImmediate(() => {
        check = undefined
        if (isWorthSending(survey(request, context).flat(), request)) finish()
      })
    }
    const timer = setTimeout(finish, request.maxWaitMs)
    const subscriptions = sources.map(({ log }) => log?.onVisible(onChange))
    context.signal.addEventListener('abort', finish)
  })
}

/** Shares the response's room among the partitions in the order asked, and reads them all at once. */
async function read(sources: Source[], request: Request, context: RequestContext): Promise<void> {
  const reads: { log: PartitionLog; offset: number; maxBytes: number; answer: Answer }[] = []
  const limit = Math.min(Math.max(request.maxBytes, 1), MAX_FETCH_BYTES)
  let planned = 0
  for (const { log, offset, bytes, answer } of sources) {
    const maxBytes = Math.min(bytes, limit - planned)
    if (log && maxBytes > 0) reads.push({ log, offset, maxBytes, answer })
    planned += maxBytes
  }
  if (reads.length === 0) return
  const isolation = request.isolationLevel
  // The first batch comes whole whatever the limits, so that a reader always gets on.
  const first = reads[0]
  const largestBatch = Math.min(
    first.log.bytesAvailable(first.offset, isolation),
    first.log.topic.config.maxMessageBytes,
  )
  await context.reply.reserve(planned + Math.max(largestBatch - first.maxBytes, 0))
  if (context.signal.aborted) return
  await Promise.all(
    reads.map(async ({ log, offset, maxBytes, answer }, position) => {
      try {
        const result = await log.read({ offset, maxBytes, isolation, minOneBatch: position === 0 })
        context.reply.onSent(() => result.release())
        const isUnreadable = context.version < FIRST_VERSION_WITH_ZSTD && holdsZstd(result.records)
        Object.assign(answer, isUnreadable ? { errorCode: Code.UnsupportedCompressionType } : result)
      } catch (error) {
        answer.errorCode = outcomeOf(error, context).errorCode
      }
    }),
  )
}

/** Fetch sessions are declined, with the session id 0, so every request lists all of its partitions. */
export const fetch = handler(Fetch, async (request, context) => {
  if (request.sessionEpoch > 0) return { errorCode: Code.FetchSessionIdNotFound }
  let sources = survey(request, context)
  if (request.maxWaitMs > 0 && !isWorthSending(sources.flat(), request)) {
    await waitForData(sources.flat(), request, context)
    if (context.signal.aborted) return {}
    sources = survey(request, context)
  }
  await read(sources.flat(), request, context)
  return {
    topics: request.topics.map(({ name, topicId }, position) => ({
      name,
      topicId,
      partitions: sources[position].map(({ answer }) => answer),
    })),
  }
})
