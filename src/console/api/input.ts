// What requests bring.

import type { Context } from 'hono'
import { KeyfoldError } from '../../base/errors.js'
import { encodeText } from '../../files/encode-text.js'
import type { Format } from '../../files/format.js'

/** Null is allowed only where it is asked for, since it deletes. */
export async function textOrNullField(c: Context, name: string): Promise<string | null> {
  const value: unknown = (await c.req.json().catch(() => undefined))?.[name]
  if (value === null || typeof value === 'string') return value
  throw missing(name)
}

export async function textField(c: Context, name: string): Promise<string> {
  const value = await textOrNullField(c, name)
  if (value === null) throw missing(name)
  return value
}

function missing(name: string): KeyfoldError {
  return new KeyfoldError('INVALID_OPTION', {
    message: `The request has no text in "${name}".`,
    remedy: 'Send a JSON object with that field.',
  })
}

export function encode(format: Format, role: 'key' | 'value', text: string): Promise<Buffer> {
  return encodeText(format, role, text, 'Write it as JSON, such as {"a":1} or "text".')
}
