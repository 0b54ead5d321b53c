// Noticing that a reader's position belongs to a history that the topic no longer has.
import { describePlace, KeyfoldError, type RecordPlace } from '../../base/errors.js'
import { OffsetForLeaderEpoch } from '../../protocol/messages/data.js'
import type { Broker } from '../cluster.js'
import { check } from '../faults.js'
import type { Channel } from '../net/channel.js'

const START_OVER = 'Read the topic again from its start.'

export function topicRecreated(topic: string): KeyfoldError {
  return new KeyfoldError('TOPIC_RECREATED', {
    message: `The topic "${topic}" was deleted and created again.`,
    remedy: START_OVER,
    details: { topic },
  })
}

export function outOfRange(place: RecordPlace): KeyfoldError {
  return new KeyfoldError('OFFSET_OUT_OF_RANGE', {
    message: `The log no longer reaches ${describePlace(place)}.`,
    remedy: START_OVER,
    details: { ...place },
  })
}

export interface EpochClaim {
  partition: number
  position: number
  batchEpoch: number
  leaderEpoch: number
}

/** After a change of leader: throws if the new one lacks records that were read from the old (KIP-320). */
export async function checkNotTruncated(
  channel: Channel,
  leader: Broker,
  topic: string,
  claims: EpochClaim[],
): Promise<void> {
  const partitions = claims.map((claim) => ({
    index: claim.partition,
    currentLeaderEpoch: claim.leaderEpoch,
    leaderEpoch: claim.batchEpoch,
  }))
  const response = await channel.request(leader, OffsetForLeaderEpoch, { topics: [{ name: topic, partitions }] })
  const answers = new Map(response.topics[0]?.partitions.map((answer) => [answer.index, answer]))
  for (const { partition, position } of claims) {
    const { endOffset } = check(answers.get(partition), `check the log of "${topic}"`)
    if (endOffset >= position) continue
    const place = { topic, partition, offset: position }
    throw new KeyfoldError('LOG_TRUNCATED', {
      message: `Records that were read before ${describePlace(place)} are no longer in the log.`,
      remedy: START_OVER,
      details: place,
    })
  }
}
