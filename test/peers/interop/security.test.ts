import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { writeCertificate } from '../../support/certificate.js'
import { type JavaClient, startJavaClient } from '../../support/java-client.js'
import { uniqueName } from '../../support/names.js'
import { tempDir } from '../../support/paths.js'
import { run } from '../../support/process.js'
import { asLines } from './clients.js'
import { CONTROL, startTarget, type Target } from './target.js'

const dir = tempDir('tls')
const [keyFile, certFile] = ['key.pem', 'cert.pem'].map((name) => join(dir.path, name))
const user = 'app'
const password = uniqueName('password')
let target: Target
let jvm: JavaClient

beforeAll(async () => {
  await writeCertificate(keyFile, certFile, '127.0.0.1')
  target = await startTarget({ keyFile, certFile, user, password })
  jvm = await startJavaClient(target.address)
})

afterAll(async () => {
  await jvm?.close()
  await target?.[Symbol.asyncDispose]()
  dir.remove()
})

function java(mechanism: string, secret: string): JavaClient {
  const module = mechanism === 'PLAIN' ? 'plain.PlainLoginModule' : 'scram.ScramLoginModule'
  return jvm.at(target.address, {
    'security.protocol': 'SASL_SSL',
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': certFile,
    'sasl.mechanism': mechanism,
    'sasl.jaas.config': `org.apache.kafka.common.security.${module} required username="${user}" password="${secret}";`,
  })
}

function kcat(mechanism: string, secret: string, args: string[], input?: string) {
  const settings = [
    'security.protocol=SASL_SSL',
    `ssl.ca.location=${certFile}`,
    `sasl.mechanisms=${mechanism}`,
    `sasl.username=${user}`,
    `sasl.password=${secret}`,
  ]
  return run('kcat', ['-b', target.address, '-K:', ...settings.flatMap((setting) => ['-X', setting]), ...args], {
    input,
  })
}

describe.concurrent.each(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'])('TLS with SASL %s', (mechanism) => {
  async function writtenByJava() {
    const topic = uniqueName()
    const client = java(mechanism, password)
    await client.createTopic(topic)
    await client.produce(topic, [{ key: 'from', value: 'java' }])
    return { topic, client }
  }

  test('Java writes and reads', async () => {
    const { topic, client } = await writtenByJava()
    expect(asLines(await client.read(topic))).toEqual(['from:java'])
  })

  // librdkafka before 2.6.1, as in Debian 12, repeats its SCRAM nonce. keyfold accepts that and Apache Kafka 4 doesn't.
  test.skipIf(CONTROL && mechanism !== 'PLAIN')('kcat writes and reads', async () => {
    const { topic } = await writtenByJava()
    await kcat(mechanism, password, ['-P', '-t', topic], 'from:kcat\n')
    expect((await kcat(mechanism, password, ['-C', '-e', '-t', topic])).stdout).toBe('from:java\nfrom:kcat\n')
  })

  test('a wrong password is reported as such', async () => {
    await expect(java(mechanism, 'wrong').createTopic(uniqueName())).rejects.toThrow('SaslAuthenticationException')
    await expect(kcat(mechanism, 'wrong', ['-P', '-t', uniqueName()], 'k:v\n')).rejects.toThrow(
      'SASL authentication error',
    )
  })
})
