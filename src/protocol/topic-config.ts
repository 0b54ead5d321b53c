// Kafka 4's topic configs: their names, types, defaults and ranges, and the ones that keyfold acts on as typed values.
import { KeyfoldError } from '../base/errors.js'
import { Code } from './codes.js'
import type { Compression } from './compression.js'

/** Config values by Kafka's names, as text. */
export type ConfigOverrides = Readonly<Record<string, string>>

/** Kafka's numbers for the types, as DescribeConfigs sends them. */
export const ConfigType = { Boolean: 1, String: 2, Int: 3, Long: 5, Double: 6, List: 7 } as const

export interface ConfigDefinition {
  /** A `ConfigType`. */
  type: number
  defaultValue: string
  /** What a valid value is, to follow "must be". */
  expected: string
  accepts(value: string): boolean
}

/** Kafka 4's lowest `segment.bytes`. */
const MIN_SEGMENT_BYTES = 1024 * 1024

const INT_MAX = 2n ** 31n - 1n
const LONG_MAX = 2n ** 63n - 1n
const LONG_MIN = -(2n ** 63n)

function whole(type: number, defaultValue: bigint | number, min: bigint | number, max: bigint): ConfigDefinition {
  return {
    type,
    defaultValue: String(defaultValue),
    expected: `a whole number from ${min} to ${max}`,
    accepts: (value) => /^[+-]?\d{1,30}$/.test(value) && BigInt(value) >= min && BigInt(value) <= max,
  }
}

const int = (defaultValue: number, min: number, max = INT_MAX) => whole(ConfigType.Int, defaultValue, min, max)
const long = (defaultValue: bigint | number, min: bigint | number) =>
  whole(ConfigType.Long, defaultValue, min, LONG_MAX)

function oneOf(...values: string[]): ConfigDefinition {
  const accepts = (value: string) => values.includes(value)
  return { type: ConfigType.String, defaultValue: values[0], expected: `one of ${values.join(', ')}`, accepts }
}

function list(defaultValue: string, expected: string, item: RegExp): ConfigDefinition {
  const accepts = (value: string) => splitConfigList(value).every((part) => item.test(part))
  return { type: ConfigType.List, defaultValue, expected, accepts }
}

const flag: ConfigDefinition = {
  type: ConfigType.Boolean,
  defaultValue: 'false',
  expected: 'true or false',
  accepts: (value) => /^(true|false)$/i.test(value),
}

const replicas = list('', '* or a list of partition:broker pairs', /^(\*|\d+:\d+)$/)

/** Every topic config by name. */
export const TOPIC_CONFIGS: ReadonlyMap<string, ConfigDefinition> = new Map(
  Object.entries<ConfigDefinition>({
    'cleanup.policy': list('delete', 'compact, delete or compact,delete', /^(compact|delete)$/),
    'compression.gzip.level': {
      ...int(-1, -1),
      expected: '-1, or from 1 to 9',
      accepts: (value) => /^(-1|[1-9])$/.test(value),
    },
    'compression.lz4.level': int(9, 1, 17n),
    'compression.type': oneOf('producer', 'uncompressed', 'gzip', 'snappy', 'lz4', 'zstd'),
    'compression.zstd.level': int(3, -131072, 22n),
    'delete.retention.ms': long(86_400_000, 0),
    'errors.deadletterqueue.group.enable': flag,
    'file.delete.delay.ms': long(60_000, 0),
    'flush.messages': long(LONG_MAX, 1),
    'flush.ms': long(LONG_MAX, 0),
    'follower.replication.throttled.replicas': replicas,
    'index.interval.bytes': int(4096, 0),
    'leader.replication.throttled.replicas': replicas,
    'local.retention.bytes': long(-2, -2),
    'local.retention.ms': long(-2, -2),
    'max.compaction.lag.ms': long(LONG_MAX, 1),
    'max.decompressed.message.bytes': int(2_147_483_639, 1),
    'max.message.bytes': int(1_048_588, 0),
    'message.timestamp.after.max.ms': long(3_600_000, 0),
    'message.timestamp.before.max.ms': long(LONG_MAX, 0),
    'message.timestamp.type': oneOf('CreateTime', 'LogAppendTime'),
    'min.cleanable.dirty.ratio': {
      type: ConfigType.Double,
      defaultValue: '0.5',
      expected: 'a number from 0 to 1',
      accepts: (value) => /^\+?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(value) && Number(value) <= 1,
    },
    'min.compaction.lag.ms': long(0, 0),
    'min.insync.replicas': int(1, 1),
    preallocate: flag,
    'remote.copy.lag.bytes': long(-1, -1),
    'remote.copy.lag.ms': long(0, -1),
    'remote.log.copy.disable': flag,
    'remote.log.delete.on.disable': flag,
    'remote.storage.enable': {
      ...flag,
      expected: 'false, since this broker has no tiered storage',
      accepts: (value) => /^false$/i.test(value),
    },
    'retention.bytes': long(-1, LONG_MIN),
    'retention.ms': long(604_800_000, -1),
    'segment.bytes': int(1_073_741_824, MIN_SEGMENT_BYTES),
    'segment.index.bytes': int(10_485_760, 4),
    'segment.jitter.ms': long(0, 0),
    'segment.ms': long(604_800_000, 1),
    'unclean.leader.election.enable': flag,
  }),
)

/** What keyfold acts on. Kafka's "never", 2^63 - 1, reads as the nearest number. */
export type TopicConfig = ReturnType<typeof parseTopicConfig>

/** The items of a list-typed value. */
export function splitConfigList(value: string): string[] {
  return value.trim() === '' ? [] : value.split(',').map((item) => item.trim())
}

type ConfigTexts = Readonly<Record<string, string | null | undefined>>

/** Kafka's "never". */
const NEVER_MS = Number(LONG_MAX)

export const isForEver = (ms: number): boolean => ms > Number.MAX_SAFE_INTEGER

/** Fills in Kafka's defaults. It checks nothing and ignores unknown names. A client uses `parseDescribedConfig`. */
export function parseTopicConfig(values: ConfigTexts) {
  const text = (name: string): string => (values[name] ?? TOPIC_CONFIGS.get(name)?.defaultValue ?? '').trim()
  const number = (name: string): number => Number(text(name))
  // Redpanda turns a timer off with -1, which Kafka refuses.
  const timer = (name: string): number => (number(name) < 0 ? NEVER_MS : number(name))
  const policy = splitConfigList(text('cleanup.policy'))
  const compression = text('compression.type')
  return {
    compact: policy.includes('compact'),
    delete: policy.includes('delete'),
    minDirtyRatio: number('min.cleanable.dirty.ratio'),
    minLagMs: number('min.compaction.lag.ms'),
    maxLagMs: timer('max.compaction.lag.ms'),
    deleteRetentionMs: timer('delete.retention.ms'),
    segmentBytes: number('segment.bytes'),
    segmentMs: timer('segment.ms'),
    /** Negative means unlimited. */
    retentionMs: number('retention.ms'),
    /** Negative means unlimited. */
    retentionBytes: number('retention.bytes'),
    maxMessageBytes: number('max.message.bytes'),
    /** For one record of a compressed batch. */
    maxDecompressedRecordBytes: number('max.decompressed.message.bytes'),
    logAppendTime: text('message.timestamp.type') === 'LogAppendTime',
    timestampBeforeMaxMs: number('message.timestamp.before.max.ms'),
    timestampAfterMaxMs: number('message.timestamp.after.max.ms'),
    compression: (compression === 'uncompressed' ? 'none' : compression) as Compression | 'producer',
  }
}

/** The settings that decide which records stay, and for how long. */
const CLEANING_SETTINGS = [
  'cleanup.policy',
  'delete.retention.ms',
  'max.compaction.lag.ms',
  'min.cleanable.dirty.ratio',
  'min.compaction.lag.ms',
  'retention.bytes',
  'retention.ms',
  'segment.bytes',
  'segment.ms',
] as const

export type CleaningSetting = (typeof CLEANING_SETTINGS)[number]

export const canExpire = (config: TopicConfig): boolean =>
  config.delete && (config.retentionMs >= 0 || config.retentionBytes >= 0)

export interface DescribedConfig extends TopicConfig {
  /** What the cluster left out. Their fields hold Kafka's defaults, which are only a guess. */
  unknown: CleaningSetting[]
}

/** What a cluster says of a topic. If it hides `delete.retention.ms`, that reads as 0: no reader can count on any time. */
export function parseDescribedConfig(values: ConfigTexts): DescribedConfig {
  const unknown = CLEANING_SETTINGS.filter((name) => (values[name] ?? null) === null)
  const config = parseTopicConfig(values)
  return { ...config, ...(unknown.includes('delete.retention.ms') && { deleteRetentionMs: 0 }), unknown }
}

function invalidConfig(config: string, message: string, remedy: string): KeyfoldError {
  return new KeyfoldError('INVALID_CONFIG', { message, remedy, details: { config, kafkaCode: Code.InvalidConfig } })
}

/** Checks a topic's overrides as Kafka does, and parses them. Throws `INVALID_CONFIG`. */
export function validateTopicConfig(
  overrides: Readonly<Record<string, string | null>>,
  { minSegmentBytes = MIN_SEGMENT_BYTES }: { minSegmentBytes?: number } = {},
): TopicConfig {
  for (const [name, value] of Object.entries(overrides)) {
    const definition = name === 'segment.bytes' ? int(0, minSegmentBytes) : TOPIC_CONFIGS.get(name)
    if (!definition) {
      throw invalidConfig(name, `Unknown topic config name: ${name}.`, "Check it against Kafka's topic configs.")
    }
    if (value === null || !definition.accepts(value.trim())) {
      throw invalidConfig(
        name,
        `Invalid value ${value} for configuration ${name}.`,
        `It must be ${definition.expected}.`,
      )
    }
  }
  const config = parseTopicConfig(overrides)
  if (config.minLagMs > config.maxLagMs) {
    throw invalidConfig(
      'min.compaction.lag.ms',
      `min.compaction.lag.ms (${config.minLagMs}) is above max.compaction.lag.ms (${config.maxLagMs}).`,
      'Lower the first or raise the second.',
    )
  }
  return config
}
