import { expect, it } from 'vitest'
import { z } from 'zod'
import { bindCodec, json, upgraded, validated } from './index.js'

const User = z.object({ name: z.string(), tags: z.array(z.string()).default([]) })

it('validates on write and on read, and names the field', () => {
  const codec = validated(json(), User)
  expect(codec.encode({ name: 'ada', password: 'x' }).toString()).toBe('{"name":"ada","tags":[]}')
  expect(() => codec.encode({ name: 'ada', tags: [1] })).toThrow(/tags\.0: /)
  expect(() => codec.decode(Buffer.from('{}'))).toThrow(expect.objectContaining({ code: 'VALIDATION_FAILED' }))
})

it('upgrades old values before they are validated', () => {
  const codec = validated(
    upgraded(json(), (old) => ('login' in old ? { name: old.login } : old)),
    User,
  )
  expect(codec.decode(Buffer.from('{"login":"ada"}'))).toEqual({ name: 'ada', tags: [] })
  expect(codec.decode(codec.encode({ name: 'bo', tags: ['x'] }))).toEqual({ name: 'bo', tags: ['x'] })
})

it('keeps what the inner codec does for keys', () => {
  const codec = bindCodec(validated(json(), z.object({ b: z.number(), a: z.number() })), { topic: 't', role: 'key' })
  expect(codec.encode({ b: 1, a: 2 }).toString()).toBe('{"a":2,"b":1}')
  expect(codec.canonical(Buffer.from('{ }')).toString()).toBe('{}')
  expect(() => codec.encode({})).toThrow(/does not match/)
})

it('refuses an asynchronous schema', () => {
  const codec = validated(
    json(),
    z.string().refine(async () => true),
  )
  expect(() => codec.encode('x')).toThrow(/asynchronously/)
})
