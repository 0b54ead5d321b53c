import { crc32c as reference } from '@node-rs/crc32'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { crc32c } from './crc32c.js'
import { viewOf } from './wire.js'

test('gives the check value of CRC-32C', () => {
  expect(crc32c(viewOf(Buffer.from('123456789')), 0, 9) >>> 0).toBe(0xe3069283)
})

test('agrees with the library at every length and position', () => {
  fc.assert(
    fc.property(fc.uint8Array({ minLength: 9, maxLength: 1000, size: 'max' }), fc.nat(8), (bytes, start) => {
      const part = bytes.subarray(1)
      return crc32c(viewOf(part), start, part.length - start) >>> 0 === reference(part.subarray(start))
    }),
    { seed: 3, numRuns: 2000 },
  )
})
