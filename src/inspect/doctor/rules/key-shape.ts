// What the bytes of the keys show: their format, and a time in them.
import { keyFormatsOf, LOOKS_LIKE, otherKeyFormat } from '../../../codecs/key-format.js'
import { FORMAT_KEYS } from '../../../codecs/limits.js'
import { canExpire } from '../../../protocol/topic-config.js'
import { about, counted, duration } from '../../words.js'
import type { Finding } from '../finding.js'
import { isPlausibleTime, windowOf } from '../known-topics.js'
import { alterCommand, examplesOf, type Facts } from './facts.js'

export function keyFormat(facts: Facts): Finding | undefined {
  const { scan, namedKeyFormat, known } = facts
  const live = scan.keySample.filter(({ isLive }) => isLive)
  const formats = keyFormatsOf(live.slice(0, FORMAT_KEYS).map(({ key }) => key))
  if (formats.length === 0 || known) return undefined
  const [format] = formats
  const strays = format === 'registry' ? live.filter(({ key }) => key[0] !== 0 && LOOKS_LIKE.string(key)) : []
  if (strays.length > 0) {
    return {
      id: 'key-format',
      severity: 'warning',
      message: `The keys are in the Schema Registry's wire format, but some are plain text. Such a key never replaces or deletes its twin.`,
      evidence: { examples: examplesOf(facts, strays, () => 'plain text'), isEstimate: scan.isEstimate, format },
      remedy:
        "Have every producer use the registry's serializer for keys. Write these again with it, and delete the plain ones.",
    }
  }
  if (namedKeyFormat === 'unknown' || formats.includes(namedKeyFormat ?? 'string')) return undefined
  const { problem, remedy } = otherKeyFormat(scan.topic, format)
  const evidence = { examples: examplesOf(facts, live, undefined, 3), isEstimate: scan.isEstimate, format }
  return { id: 'key-format', severity: namedKeyFormat ? 'warning' : 'info', message: problem, evidence, remedy }
}

/** Fewer times, or a shorter span, is a store that is still filling its first retention period. */
const MIN_TIMES = 24
const MIN_SPAN_MS = 7 * 86_400_000
const TIME_IN_TEXT = /(?<!\d)(?:(\d{4}-\d\d-\d\d)(?:[T ](\d\d))?(?::\d\d){0,2}|(1\d{9})(\d{3})?(?!\d))/

function timeInText(key: Buffer): { subject: string; ms: number } | undefined {
  const text = key.toString()
  const [time, date, hour = '00', seconds] = TIME_IN_TEXT.exec(text) ?? []
  const ms = date ? Date.parse(`${date}T${hour}:00Z`) : Number(seconds) * 1000
  // Windows start on a whole minute, which few ids do.
  return time && isPlausibleTime(ms) && ms % 60_000 === 0 ? { subject: text.replace(time, ''), ms } : undefined
}

export function timedKeys(facts: Facts): Finding | undefined {
  const { scan, known } = facts
  const { config } = scan
  if (!config.compact || canExpire(config)) return undefined
  const live = scan.keySample.filter(({ isLive }) => isLive)
  const isWindowed = live.length > 0 && live.slice(0, FORMAT_KEYS).every(({ key }) => windowOf(key))
  const timed = live
    .flatMap((sampled) => {
      const time = isWindowed ? windowOf(sampled.key) : timeInText(sampled.key)
      return time ? [{ ...sampled, subject: time.subject.toString('latin1'), ms: time.ms }] : []
    })
    .sort((a, b) => a.ms - b.ms)
  const times = new Set(timed.map(({ ms }) => ms)).size
  if (timed.length < 0.9 * live.length || times < MIN_TIMES) return undefined
  const spanMs = timed[timed.length - 1].ms - timed[0].ms
  // An id that merely has its creation time in it is one key for one thing.
  const repeats = Math.min(times, new Set(timed.map(({ subject }) => subject)).size) <= timed.length / 2
  if (spanMs < MIN_SPAN_MS || !(repeats || (isWindowed && known))) return undefined
  const retention = known ? "the store's retention and a day" : 'how long a key is needed'
  return {
    id: 'timed-keys',
    // Prices by date, say, may be meant to stay.
    severity: isWindowed ? 'warning' : 'info',
    message: `Each key holds a time, so new keys keep coming and none is replaced. Compaction alone lets them multiply for ever: ${about(scan.isEstimate, counted(scan.liveKeys, 'key'))} in ${duration(spanMs)} so far.`,
    evidence: {
      examples: examplesOf(facts, timed, () => 'among the oldest', 3),
      isEstimate: scan.isEstimate,
      spanMs,
    },
    remedy: `Unless they are all meant to stay, use cleanup.policy=compact,delete, with retention.ms set to ${retention}. This keeps what is there now, and no more:`,
    command: alterCommand(facts, {
      'cleanup.policy': 'compact,delete',
      'retention.ms':
        Math.ceil(Math.max(spanMs, scan.atMs - (facts.evidence.oldestLive?.timestamp ?? scan.atMs)) / 86_400_000 + 1) *
        86_400_000,
    }),
  }
}
