import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { canonicalJson, canonicalJsonText, parseJson, stringifyJson } from './exact-json.js'
import { bindCodec, json } from './index.js'

const seeded = { seed: 7, numRuns: 500 }
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth)
const canonical = (text) => json().canonical(Buffer.from(text)).toString()

describe('exact JSON', () => {
  it('reads integers beyond 2^53 as bigints and writes the same digits', () => {
    const text = '{"a":9007199254740993,"b":[-9007199254740992,9007199254740991],"c":"9007199254740993","d":1.5e+300}'
    const value = { a: 9007199254740993n, b: [-9007199254740992n, 9007199254740991], c: '9007199254740993', d: 1.5e300 }
    expect(parseJson(text)).toEqual(value)
    expect(stringifyJson(value)).toBe(text)
  })

  it('round-trips any mix of doubles, bigints and text', () => {
    const big = fc.bigInt({ min: 2n ** 53n, max: 2n ** 70n })
    const leaf = fc.oneof(
      big,
      big.map((n) => -n),
      big.map(Number),
      big.map((n) => `:${n},`),
      fc.constantFrom(10n ** 18n, 10n ** 18n + 1n, 1e18, '":1000000000000000002,"', '\\'),
      fc.integer(),
      fc.string(),
    )
    fc.assert(
      fc.property(fc.array(fc.oneof(leaf, fc.dictionary(fc.string(), leaf))), (value) => {
        expect(parseJson(stringifyJson(value))).toEqual(value)
      }),
      seeded,
    )
  })

  it.each([
    ['[1000000000000000001,1000000000000000002,1e18]', [10n ** 18n + 1n, 10n ** 18n + 2n, 1e18]],
    ['{"a":",1000000000000000001,","b":1E+18}', { a: ',1000000000000000001,', b: 1e18 }],
    ['{ "a" :\n-9007199254740993\t, "b": 9007199254740993.0 }', { a: -9007199254740993n, b: 2 ** 53 }],
    ['[0.5e17,"[1e999]"]', [5e16, '[1e999]']],
    ['9007199254740993', 9007199254740993n],
  ])('tells apart numbers that round alike in %s', (text, value) => expect(parseJson(text)).toEqual(value))

  it('treats __proto__ and repeated fields as JSON.parse does', () => {
    const value = parseJson('{"__proto__":{"x":9007199254740993},"a":1,"a":2}')
    expect(Object.getPrototypeOf(value)).toBe(Object.prototype)
    expect(stringifyJson(value)).toBe('{"__proto__":{"x":9007199254740993},"a":2}')
    expect(stringifyJson(parseJson('{"__proto__":9007199254740993}'))).toBe('{"__proto__":9007199254740993}')
  })

  it.each([
    [{ a: { b: Number.NaN } }, /NaN, found at a\.b/],
    [[Number.POSITIVE_INFINITY], /Infinity/],
    [undefined, /undefined/],
    [[undefined], /undefined, found at 0/],
    [{ m: new Map() }, /Map/],
    [{ f() {} }, /function/],
    [new Date(Number.NaN), /invalid Date/],
  ])('refuses what JSON would silently lose: %o', (value, message) => {
    expect(() => stringifyJson(value)).toThrow(message)
  })

  it('leaves out undefined fields and honours toJSON', () => {
    expect(stringifyJson({ a: undefined, d: new Date(0), n: 1n })).toBe('{"d":"1970-01-01T00:00:00.000Z","n":1}')
  })

  it('limits nesting and number size', () => {
    expect(stringifyJson(parseJson(nested(1000)))).toBe(nested(1000))
    expect(canonicalJsonText(nested(1000))).toBe(nested(1000))
    expect(() => parseJson(nested(1001))).toThrow(/nested more than 1000/)
    expect(() => parseJson(nested(200_000))).toThrow(/nested more than 1000/)
    expect(() => parseJson('1'.repeat(1001))).toThrow(/1000 digits/)
    expect(() => parseJson('1e999')).toThrow(/too large/)
    const cycle = {}
    cycle.self = cycle
    expect(() => stringifyJson(cycle)).toThrow(/cycle/)
  })
})

describe('canonical keys', () => {
  it.each([
    ['{ "b": 1.0, "a": "\\u0078" }', '{"a":"x","b":1}'],
    ['{"a!":1,"a":2}', '{"a":2,"a!":1}'],
    ['{"9":1,"10":2}', '{"10":2,"9":1}'],
    ['[1e2,-0,0.10,1E-7,12.5e-1]', '[100,0,0.1,1e-7,1.25]'],
    ['9.007199254740993e15', '9007199254740993'],
    ['0.1000000000000000000001', '0.1000000000000000000001'],
    ['not json', 'not json'],
  ])('%s is %s', (text, expected) => expect(canonical(text)).toBe(expected))

  it('gives one spelling whatever the spacing, and returns canonical bytes themselves', () => {
    const flat = fc.dictionary(fc.string({ unit: 'binary', maxLength: 2 }), fc.oneof(fc.integer(), fc.string()))
    fc.assert(
      fc.property(fc.oneof(fc.jsonValue(), flat), (value) => {
        const bytes = Buffer.from(canonicalJson(value))
        expect(canonical(JSON.stringify(value))).toBe(bytes.toString())
        expect(canonical(JSON.stringify(value, null, 2))).toBe(bytes.toString())
        expect(json().canonical(bytes)).toBe(bytes)
      }),
      seeded,
    )
  })

  it('writes keys canonically and values as given', () => {
    const encode = (role) => bindCodec(json(), { topic: 't', role }).encode({ b: 1, a: 2 }).toString()
    expect([encode('key'), encode('value')]).toEqual(['{"a":2,"b":1}', '{"b":1,"a":2}'])
  })
})
