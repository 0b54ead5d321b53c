// The arithmetic of SCRAM (RFC 5802), which client and broker share.
import { createHash, createHmac, pbkdf2 } from 'node:crypto'
import { promisify } from 'node:util'

export const SCRAM_DIGESTS = { 'SCRAM-SHA-256': 'sha256', 'SCRAM-SHA-512': 'sha512' } as const
export type ScramMechanism = keyof typeof SCRAM_DIGESTS

/** The range that Kafka allows. */
export const MIN_SCRAM_ITERATIONS = 4096
export const MAX_SCRAM_ITERATIONS = 16384

export interface ScramKeys {
  clientKey: Buffer
  storedKey: Buffer
  serverKey: Buffer
}

export function scramHash(mechanism: ScramMechanism, data: Buffer): Buffer {
  return createHash(SCRAM_DIGESTS[mechanism]).update(data).digest()
}

export function scramHmac(mechanism: ScramMechanism, key: Buffer, text: string): Buffer {
  return createHmac(SCRAM_DIGESTS[mechanism], key).update(text).digest()
}

export async function scramKeys(
  mechanism: ScramMechanism,
  password: string,
  salt: Buffer,
  iterations: number,
): Promise<ScramKeys> {
  const keyBytes = scramHash(mechanism, salt).length
  const salted = await promisify(pbkdf2)(password, salt, iterations, keyBytes, SCRAM_DIGESTS[mechanism])
  const clientKey = scramHmac(mechanism, salted, 'Client Key')
  return {
    clientKey,
    storedKey: scramHash(mechanism, clientKey),
    serverKey: scramHmac(mechanism, salted, 'Server Key'),
  }
}

export function xor(a: Buffer, b: Buffer): Buffer {
  return Buffer.from(a.map((byte, index) => byte ^ b[index]))
}

/** The `name=value` pairs of a SCRAM message. */
export function scramAttributes(message: string): Map<string, string> {
  return new Map(
    message
      .split(',')
      .filter((pair) => pair[1] === '=')
      .map((pair) => [pair[0], pair.slice(2)]),
  )
}

export function escapeScramName(name: string): string {
  return name.replaceAll('=', '=3D').replaceAll(',', '=2C')
}
