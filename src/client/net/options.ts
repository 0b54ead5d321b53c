import type { Duplex } from 'node:stream'
import type { ConnectionOptions as TlsOptions } from 'node:tls'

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

export interface ConnectionOptions extends SecurityOptions {
  clientId?: string
  /** Stands in for the network when the broker is in this process. */
  dial?: () => Duplex
  /** Where a single broker is reached, whatever address it advertises. */
  via?: Address
}

export interface Address {
  host: string
  port: number
}
