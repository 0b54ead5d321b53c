import { randomBytes } from 'node:crypto'

/** A name for a topic, group or transaction that no other test on a shared broker has. */
export function uniqueName(label = 'test'): string {
  return `${label}-${randomBytes(6).toString('hex')}`
}
