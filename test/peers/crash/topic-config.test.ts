import { expect, test } from 'vitest'
import { TOPIC_CONFIGS } from '../../../src/protocol/topic-config.js'
import { kafkaTool } from '../../support/kafka.js'
import { uniqueName } from '../../support/names.js'
import { sharedKafka } from '../../support/shared-kafka.js'
import { waitFor } from '../../support/wait.js'

test("the topic configs and their defaults are Apache Kafka's", async () => {
  const topic = ['--bootstrap-server', sharedKafka(), '--topic', uniqueName('configs')]
  await kafkaTool('kafka-topics', [...topic, '--create'])
  const lines = await waitFor(async () => {
    const { stdout } = await kafkaTool('kafka-configs', [...topic, '--describe', '--all'], { allowFailure: true })
    const matches = [...stdout.matchAll(/^\s+([\w.]+)=(\S*) sensitive=.*$/gm)]
    return matches.length > 0 && matches
  })
  expect(lines.map(([, name]) => name).sort()).toEqual([...TOPIC_CONFIGS.keys()].sort())
  // The test broker overrides a few defaults.
  for (const [, name, value] of lines.filter(([line]) => !line.includes('STATIC_BROKER_CONFIG'))) {
    expect(`${name}=${TOPIC_CONFIGS.get(name)?.defaultValue}`).toBe(`${name}=${value}`)
  }
})
