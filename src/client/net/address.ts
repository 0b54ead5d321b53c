import { KeyfoldError } from '../../base/errors.js'
import type { Address } from './options.js'

/** `host:port` or `[ipv6]:port`, with the listener name that Kafka's own configs may put in front. */
export function parseAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:\w+:\/\/)?(?:\[(.+)\]|([^:@/\s]+)):(\d+)$/.exec(text.trim()) ?? []
  if (!(Number(port) >= 1 && Number(port) <= 65535)) {
    throw new KeyfoldError('INVALID_BROKER_ADDRESS', {
      message: `"${text.replace(/^.*@/, '***@')}" is not a broker's address.`,
      remedy: 'Write it as host:port, such as localhost:9092.',
    })
  }
  return { host: bracketed ?? plain, port: Number(port) }
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
}
