import { cannotEncode } from './errors.js'

/** Node's own decoder skips whatever it does not know, and would turn any text into some bytes. */
export function decodeBase64(text: string): Buffer {
  const bytes = Buffer.from(text, 'base64')
  const padded = text.padEnd(Math.ceil(text.length / 4) * 4, '=')
  if (bytes.toString('base64') !== padded) {
    throw cannotEncode('The text is not base64.', 'Use only A-Z, a-z, 0-9, + and /, with = for padding.')
  }
  return bytes
}
