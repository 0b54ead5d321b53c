import { expect, it } from 'vitest'
import { bytes, int32, int64, json, string } from './index.js'

it.each([
  [string(), '\ufeffé\ufffd😀', 'efbbbfc3a9efbfbdf09f9880'],
  [string(), '', ''],
  [bytes(), Buffer.of(0, 255), '00ff'],
  [int32(), -2, 'fffffffe'],
  [int64(), 2n ** 53n + 1n, '0020000000000001'],
  [int64(), -(2n ** 63n), '8000000000000000'],
])('writes and reads case %#', (codec, value, hex) => {
  expect(codec.encode(value).toString('hex')).toBe(hex)
  const source = Buffer.from(hex, 'hex')
  const decoded = codec.decode(source)
  source.fill(1)
  expect(decoded).toEqual(value)
})

it.each([
  [string(), 7, /takes a string, but got the number 7/],
  [string(), '\ud83d', /surrogate/],
  [bytes(), 'text', /got a string/],
  [int32(), 2 ** 31, /whole number/],
  [int32(), 1.5, /whole number/],
  [int64(), 2n ** 63n, /bigint/],
  [int64(), 2 ** 53, /safe integer/],
])('refuses to encode case %#', (codec, value, message) => expect(() => codec.encode(value)).toThrow(message))

it.each([
  [string(), 'e9', /UTF-8/],
  [json(), '22e922', /UTF-8/],
  [json(), '', /JSON/],
  [int32(), '0000000000', /4 bytes, not 5/],
  [int64(), '00000000', /8 bytes, not 4/],
])('refuses to decode case %#', (codec, hex, message) => {
  expect(() => codec.decode(Buffer.from(hex, 'hex'))).toThrow(message)
})
