import type { Duplex } from 'node:stream'
import type { ConnectionOptions as TlsOptions } from 'node:tls'
import type { Address } from '../../base/address.js'
import { invalidOption, ofKind, type Rules, rule } from '../../base/options.js'

export type SaslOptions =
  | { mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512'; username: string; password: string }
  | {
      mechanism: 'OAUTHBEARER'
      /** Called for each new connection, so it should cache its token. */
      token(): string | Promise<string>
      extensions?: Record<string, string>
    }

export interface SecurityOptions {
  /** `true`, or Node's TLS options such as `ca`, `cert` and `key`. Certificates are verified unless they say not. */
  tls?: boolean | TlsOptions
  sasl?: SaslOptions
}

const SASL_MECHANISMS: SaslOptions['mechanism'][] = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER']

export const SECURITY_RULES: Rules<SecurityOptions> = {
  tls: ofKind('a boolean', 'an object'),
  sasl(name, value) {
    rule.object(name, value)
    const sasl = value as SaslOptions
    if (!SASL_MECHANISMS.includes(sasl.mechanism)) {
      throw invalidOption(`sasl.mechanism is "${sasl.mechanism}".`, `Use one of ${SASL_MECHANISMS.join(', ')}.`)
    }
    if (sasl.mechanism === 'OAUTHBEARER') return rule.callback('sasl.token', sasl.token)
    rule.text('sasl.username', sasl.username)
    rule.text('sasl.password', sasl.password)
  },
}

export interface ConnectionOptions extends SecurityOptions {
  clientId?: string
  /** Stands in for the network when the broker is in this process. */
  dial?: () => Duplex
  /** Where a single broker is reached, whatever address it advertises. */
  via?: Address
}
