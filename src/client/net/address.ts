import type { Address } from '../../base/address.js'
import { KeyfoldError } from '../../base/errors.js'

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
