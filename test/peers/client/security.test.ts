// keyfold's client against Apache Kafka's own TLS and SASL.

import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { connect } from '../../../src/index.js'
import { writeCertificate } from '../../support/certificate.js'
import { startKafka } from '../../support/kafka.js'
import { uniqueName } from '../../support/names.js'
import { tempDir } from '../../support/paths.js'
import { freePorts } from '../../support/ports.js'
import { waitFor } from '../../support/wait.js'

const dir = tempDir('tls')
const [keyFile, certFile, storeFile] = ['key.pem', 'cert.pem', 'store.pem'].map((name) => join(dir.path, name))
const password = uniqueName('secret')
const SESSION_MS = 4000
let kafka
let saslAddress
let mutualAddress
let key
let cert

beforeAll(async () => {
  await writeCertificate(keyFile, certFile, 'keyfold-test')
  ;[key, cert] = [keyFile, certFile].map((file) => readFileSync(file, 'utf8'))
  writeFileSync(storeFile, key + cert)
  ;[saslAddress, mutualAddress] = (await freePorts(2)).map((port) => `127.0.0.1:${port}`)
  const login = (mechanism, module, options = '') => ({
    [`listener.name.sasl_ssl.${mechanism}.sasl.jaas.config`]: `org.apache.kafka.common.security.${module} required ${options};`,
  })
  kafka = await startKafka({
    formatArgs: ['SCRAM-SHA-256', 'SCRAM-SHA-512'].flatMap((mechanism) => [
      '--add-scram',
      `${mechanism}=[name=app,password=${password}]`,
    ]),
    config: ({ port, controllerPort }) => ({
      listeners: `PLAINTEXT://127.0.0.1:${port},CONTROLLER://127.0.0.1:${controllerPort},SASL_SSL://${saslAddress},SSL://${mutualAddress}`,
      'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL',
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': storeFile,
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': certFile,
      'listener.name.ssl.ssl.client.auth': 'required',
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
      'listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms': SESSION_MS,
      ...login('plain', 'plain.PlainLoginModule', `user_app="${password}"`),
      ...login('scram-sha-256', 'scram.ScramLoginModule'),
      ...login('scram-sha-512', 'scram.ScramLoginModule'),
      ...login('oauthbearer', 'oauthbearer.OAuthBearerLoginModule', 'unsecuredLoginStringClaim_sub="broker"'),
    }),
  })
})
afterAll(async () => {
  await kafka?.stop()
  dir.remove()
})

/** Large enough to arrive in many TLS records. */
async function expectToWork(options) {
  await using kf = await connect(options)
  const topic = uniqueName()
  const value = uniqueName().repeat(40_000)
  await (await kf.table(topic, { create: true })).set('fig', value)
  expect((await kf.table(topic)).get('fig')).toBe(value)
}

function unsignedToken(lifetimeSeconds) {
  const now = Math.floor(Date.now() / 1000)
  const parts = [{ alg: 'none' }, { sub: 'app', iat: now - 100, exp: now + lifetimeSeconds }]
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.`
}

test.for(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'])(
  'logs in with %s, and reports a wrong password without it',
  async (mechanism) => {
    const options = (password) => ({
      brokers: saslAddress,
      tls: { ca: cert },
      sasl: { mechanism, username: 'app', password },
    })
    await expectToWork(options(password))
    const error = await connect(options('not-this-one')).catch((error) => error)
    expect(error.code).toBe('SASL_AUTHENTICATION_FAILED')
    expect(inspect(error)).not.toContain('not-this-one')
  },
)

test('logs in with OAUTHBEARER, and again before each session lapses', async () => {
  let logins = 0
  const options = (token) => ({ brokers: saslAddress, tls: { ca: cert }, sasl: { mechanism: 'OAUTHBEARER', token } })
  await expect(connect(options(() => unsignedToken(-50)))).rejects.toMatchObject({ code: 'SASL_AUTHENTICATION_FAILED' })
  await using kf = await connect(options(async () => ++logins && unsignedToken(3600)))
  const table = await kf.table(uniqueName(), { create: true })
  await table.set('fig', 0)
  const before = logins
  await waitFor(async () => (await table.set('fig', logins)) && logins >= before + 2)
  await table.set('fig', 'later')
  expect(table.get('fig')).toBe('later')
})

test('presents a client certificate, and is refused without one', async () => {
  await expectToWork({ brokers: mutualAddress, tls: { ca: cert, key, cert } })
  await expect(connect({ brokers: mutualAddress, tls: { ca: cert } })).rejects.toMatchObject({
    code: 'BROKER_UNREACHABLE',
  })
})

test("verifies the broker's certificate and name by default", async () => {
  await expect(connect({ brokers: mutualAddress, tls: { key, cert } })).rejects.toThrow(/self.signed certificate/)
  await expect(
    connect({ brokers: mutualAddress.replace('127.0.0.1', 'localhost'), tls: { ca: cert, key, cert } }),
  ).rejects.toThrow(/does not match/)
})

test('points to TLS and SASL when they are left out', async () => {
  await expect(connect({ brokers: saslAddress })).rejects.toThrow('TLS')
  await expect(connect({ brokers: saslAddress, tls: { ca: cert } })).rejects.toThrow('SASL')
})
