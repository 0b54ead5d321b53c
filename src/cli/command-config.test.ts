import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { afterAll, expect, onTestFinished, test } from 'vitest'
import { uniqueName } from '../../test/support/names.js'
import { tempDir } from '../../test/support/paths.js'
import { readCommandConfig } from './command-config.js'

const dir = tempDir()
afterAll(dir.remove)

function fileOf(content) {
  const file = join(dir.path, uniqueName())
  writeFileSync(file, content)
  return file.replaceAll('\\', '/')
}
const read = (...lines) => readCommandConfig(fileOf(lines.join('\n')))

test("Java's spelling, with a continued line and an escaped quote", async () => {
  const config = await read(
    '# A comment',
    'bootstrap.servers = a:1,b:2',
    'security.protocol=SASL_PLAINTEXT',
    'sasl.mechanism: SCRAM-SHA-512',
    'sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\',
    `  password="p \\\\"; username=x" username='ada';`,
  )
  const sasl = { mechanism: 'SCRAM-SHA-512', username: 'ada', password: 'p "; username=x' }
  expect(config).toEqual({ brokers: 'a:1,b:2', sasl })
})

test("librdkafka's spelling verifies certificates", async () => {
  const config = await read('security.protocol=sasl_ssl', 'sasl.mechanisms=PLAIN', 'sasl.username=a', 'sasl.password=b')
  expect(config).toEqual({ tls: {}, sasl: { mechanism: 'PLAIN', username: 'a', password: 'b' } })
})

test.each([
  [/JKS store/, 'security.protocol=SSL', `ssl.truststore.location=${fileOf(Buffer.from('feedfeed00', 'hex'))}`],
  [/not in PEM/, 'security.protocol=SSL', `ssl.truststore.location=${fileOf('0\x82')}`],
  [/key store can't be used/, 'security.protocol=SSL', `ssl.keystore.location=${fileOf('0\x82')}`],
  [/missing.pem, which ssl.ca.location names/, 'security.protocol=SSL', 'ssl.ca.location=missing.pem'],
  [/no security.protocol/, 'sasl.jaas.config=M required username="a" password="hunter2";'],
  [/no security.protocol/, 'ssl.keystore.location=client.p12'],
  [/sasl.mechanism has a value/, 'security.protocol=SASL_SSL', 'sasl.mechanism=GSSAPI hunter2'],
  [/needs sasl.username/, 'security.protocol=SASL_SSL', 'sasl.mechanism=PLAIN', 'sasl.password=hunter2'],
])('%s is said without a secret', async (pattern, ...lines) => {
  const error = await read(...lines, 'ssl.keystore.password=hunter2').catch((error) => error)
  expect(error.message).toMatch(pattern)
  expect(error.message).not.toContain('hunter2')
})

test('OAUTHBEARER fetches a token by client credentials, and keeps it', async () => {
  const requests = []
  const server = createServer(async (request, response) => {
    requests.push([request.headers.authorization, await text(request)])
    if (requests.length === 1) response.writeHead(401).end('{"error":"hunter2 is wrong"}')
    else response.end('{"access_token":"granted","expires_in":3600}')
  }).listen(0, '127.0.0.1')
  onTestFinished(() => void server.close().closeAllConnections())
  await once(server, 'listening')
  const { sasl } = await read(
    'security.protocol=SASL_PLAINTEXT',
    'sasl.mechanism=OAUTHBEARER',
    `sasl.oauthbearer.token.endpoint.url=http://127.0.0.1:${server.address().port}/token`,
    'sasl.jaas.config=M required clientId="app" clientSecret="hunter2" scope="kafka" extension_pool="p1";',
  )
  await expect(sasl.token()).rejects.toThrow(/^(?!.*hunter2).*status 401/)
  expect([await sasl.token(), await sasl.token()]).toEqual(['granted', 'granted'])
  expect(sasl.extensions).toEqual({ pool: 'p1' })
  expect(requests).toEqual(Array(2).fill([`Basic ${btoa('app:hunter2')}`, 'grant_type=client_credentials&scope=kafka']))
})
