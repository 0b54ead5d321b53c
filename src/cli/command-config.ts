// Turns Kafka client properties, in Java's or librdkafka's spelling, into connection options.
import type { ConnectionOptions as TlsOptions } from 'node:tls'
import { createSecureContext } from 'node:tls'
import { getProperties } from 'properties-file'
import { KeyfoldError, problemOf } from '../base/errors.js'
import { clientCredentials } from '../client/net/oauth.js'
import type { SaslOptions, SecurityOptions } from '../client/net/options.js'
import { readOptionFile } from './option-file.js'

export interface CommandConfig extends SecurityOptions {
  brokers?: string
}

const PROTOCOLS = ['PLAINTEXT', 'SSL', 'SASL_PLAINTEXT', 'SASL_SSL']
const MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER'] as const
/** The first bytes of JKS and JCEKS files. */
const JAVA_STORE_MAGICS = ['feedfeed', 'cececece']

/** Its errors name properties and never quote their values, any of which may be a secret. */
class Properties {
  readonly #file: string
  readonly #values: Record<string, string>

  constructor(file: string, text: string) {
    this.#file = file
    this.#values = getProperties(text)
  }

  get hasSecuritySettings(): boolean {
    return Object.keys(this.#values).some((name) => /^(ssl|sasl)\./.test(name))
  }

  /** The first of these that is set. */
  get(...names: string[]): string | undefined {
    return names.map((name) => this.#values[name]?.trim()).find((value) => value !== undefined)
  }

  oneOf<T extends string>(choices: readonly T[], ...names: string[]): T | undefined {
    const value = this.get(...names)?.toUpperCase() as T | undefined
    if (value === undefined || choices.includes(value)) return value
    throw this.invalid(`${names[0]} has a value that keyfold does not support.`, `Use one of ${choices.join(', ')}.`)
  }

  async file(name: string): Promise<Buffer | undefined> {
    const path = this.get(name)
    const content = path ? await readOptionFile(name, path) : undefined
    if (!JAVA_STORE_MAGICS.includes(content?.toString('hex', 0, 4) ?? '')) return content
    throw this.invalid(
      `${name} names a JKS store, which only Java can read.`,
      'Convert a key store with "keytool -importkeystore -deststoretype PKCS12", or a trust store to PEM with "keytool -list -rfc".',
    )
  }

  /** PEM text in a property, where Java lets spaces stand for its line breaks. */
  pem(...names: string[]): string | undefined {
    return this.get(...names)?.replace(/\s*(-----[A-Z\d ]+-----)\s*/g, '\n$1\n')
  }

  invalid(problem: string, remedy: string): KeyfoldError {
    return new KeyfoldError('INVALID_COMMAND_CONFIG', { message: `In ${this.#file}, ${problem}`, remedy })
  }
}

export async function readCommandConfig(file: string): Promise<CommandConfig> {
  const properties = new Properties(file, String(await readOptionFile('--command-config', file)))
  const protocol = properties.oneOf(PROTOCOLS, 'security.protocol')
  if (!protocol && properties.hasSecuritySettings) {
    throw properties.invalid(
      'there are TLS or SASL settings but no security.protocol, so they would not be used.',
      `Set it to one of ${PROTOCOLS.join(', ')}.`,
    )
  }
  return {
    brokers: properties.get('bootstrap.servers', 'metadata.broker.list'),
    tls: protocol?.endsWith('SSL') ? await tlsOf(properties) : undefined,
    sasl: protocol?.startsWith('SASL') ? saslOf(properties) : undefined,
  }
}

const isPem = (content: Buffer): boolean => content.includes('-----BEGIN ')

async function tlsOf(properties: Properties): Promise<TlsOptions> {
  const trustStore = (await properties.file('ssl.truststore.location')) ?? (await properties.file('ssl.ca.location'))
  if (trustStore && !isPem(trustStore)) {
    throw properties.invalid('the trust store is not in PEM format.', 'Convert it with "keytool -list -rfc".')
  }
  const keyStore = await properties.file('ssl.keystore.location')
  const identity =
    keyStore && !isPem(keyStore)
      ? { pfx: keyStore, passphrase: properties.get('ssl.keystore.password', 'ssl.key.password') }
      : {
          key:
            keyStore ??
            (await properties.file('ssl.key.location')) ??
            properties.pem('ssl.keystore.key', 'ssl.key.pem'),
          cert:
            keyStore ??
            (await properties.file('ssl.certificate.location')) ??
            properties.pem('ssl.keystore.certificate.chain', 'ssl.certificate.pem'),
          passphrase: properties.get('ssl.key.password'),
        }
  const tls: TlsOptions = { ...identity, ca: trustStore ?? properties.pem('ssl.truststore.certificates', 'ssl.ca.pem') }
  try {
    createSecureContext(tls)
  } catch (cause) {
    throw properties.invalid(`the key store can't be used: ${problemOf(cause)}.`, 'Check its format and its password.')
  }
  if (['', 'none'].includes(properties.get('ssl.endpoint.identification.algorithm') ?? 'https')) {
    tls.checkServerIdentity = () => undefined
  }
  if (properties.get('enable.ssl.certificate.verification') === 'false') tls.rejectUnauthorized = false
  return tls
}

/** The `name="value"` pairs of a login module. */
function jaasOptions(config = ''): Record<string, string | undefined> {
  const pairs = config.matchAll(/([\w.]+)\s*=\s*(?:(["'])((?:\\.|(?!\2)[^\\])*)\2|([^\s;]+))/g)
  return Object.fromEntries(
    [...pairs].map(([, name, , quoted, bare]) => [name, bare ?? quoted.replace(/\\(.)/g, '$1')]),
  )
}

function saslOf(properties: Properties): SaslOptions {
  const mechanism = properties.oneOf(MECHANISMS, 'sasl.mechanism', 'sasl.mechanisms')
  if (!mechanism) throw properties.invalid('sasl.mechanism is missing.', `Set it to one of ${MECHANISMS.join(', ')}.`)
  const jaas = jaasOptions(properties.get('sasl.jaas.config'))
  const required = (fromJaas: string | undefined, ...names: string[]): string => {
    const value = properties.get(...names) ?? fromJaas
    if (value) return value
    throw properties.invalid(`${mechanism} needs ${names[0]}.`, 'Set it, or give it in sasl.jaas.config.')
  }
  if (mechanism !== 'OAUTHBEARER') {
    return {
      mechanism,
      username: required(jaas.username, 'sasl.username'),
      password: required(jaas.password, 'sasl.password'),
    }
  }
  const credential = (name: string): string[] => [
    `sasl.oauthbearer.client.credentials.client.${name}`,
    `sasl.oauthbearer.client.${name}`,
  ]
  const token = clientCredentials({
    url: required(undefined, 'sasl.oauthbearer.token.endpoint.url'),
    clientId: required(jaas.clientId, ...credential('id')),
    clientSecret: required(jaas.clientSecret, ...credential('secret')),
    scope: properties.get('sasl.oauthbearer.scope') ?? jaas.scope,
  })
  const extensions = [
    ...Object.entries(jaas).flatMap(([name, value]) =>
      name.startsWith('extension_') ? [[name.slice(10), value]] : [],
    ),
    ...(properties.get('sasl.oauthbearer.extensions')?.split(',') ?? []).map((pair) => pair.trim().split(/=(.*)/, 2)),
  ]
  return { mechanism, token, extensions: Object.fromEntries(extensions) }
}
