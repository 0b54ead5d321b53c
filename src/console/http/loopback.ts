import { isIPv4 } from 'node:net'

/** By the name alone: what any other name resolves to can change. */
export function isLoopbackName(host: string): boolean {
  return ['localhost', '::1', '[::1]'].includes(host) || (isIPv4(host) && host.startsWith('127.'))
}
