import { createRequire } from 'node:module'
import type { Client } from '@confluentinc/schemaregistry'
import { afterAll, beforeAll, describe, expect, it } from 'vitest'
import { avro, jsonSchema, protobuf, type SchemaRegistry, schemaRegistry } from '../../../src/codecs/index.js'
import { uniqueName } from '../../support/names.js'
import { startFakeRegistry, startRegistry, type TestRegistry } from '../../support/registry.js'

const require = createRequire(import.meta.url)
const confluent = require('@confluentinc/schemaregistry')
const { VALUE } = confluent.SerdeType

let server: TestRegistry
let registry: SchemaRegistry
let client: Client
beforeAll(async () => {
  server = await startRegistry()
  registry = schemaRegistry({ url: server.url })
  client = confluent.SchemaRegistryClient.newClient({ baseURLs: [server.url] })
})
afterAll(() => server?.stop())

async function writer(make, topic, options) {
  const codec = make({ registry, ...options }).bind({ topic, role: 'value' })
  await codec.prepareEncode()
  return codec
}
async function read(make, bytes, options) {
  const codec = make({ registry, ...options })
  await codec.prepareDecode(bytes, 0, bytes.length)
  return codec.decode(bytes)
}

const $schema = 'http://json-schema.org/draft-07/schema#'
const record = (name, fields) => ({ type: 'record', name, namespace: 'shop', fields })
const PRODUCT = record('Product', [
  { name: 'id', type: 'long' },
  { name: 'name', type: ['null', 'string'], default: null },
  { name: 'price', type: { type: 'bytes', 'connect.name': 'Decimal', 'connect.parameters': { scale: '2' } } },
  { name: 'stock', type: { type: 'map', values: 'int' } },
])
const product = { id: -4_000_000_000, name: 'Zoë', price: Buffer.of(7, 207), stock: { north: 3 } }

describe("with a real registry and Confluent's client", () => {
  it.each([
    ['Avro', avro, PRODUCT, product],
    ['Avro bytes', avro, '"bytes"', Buffer.of(1, 2)],
    ['Json', jsonSchema, { type: 'object', properties: { id: { type: 'integer' } } }, { id: 7, name: 'Zoë' }],
  ])('%s has the same bytes both ways', async (label, make, schema, value) => {
    const [kind] = label.split(' ')
    const topic = uniqueName()
    const ours = (await writer(make, topic, { schema })).encode(value)
    const config = { useLatestVersion: true, subjectNameStrategyType: 'TOPIC' }
    const theirs = await new confluent[`${kind}Serializer`](client, VALUE, config).serialize(topic, value)
    expect(ours).toEqual(theirs)
    expect(await read(make, theirs)).toEqual(value)
    const deserializer = new confluent[`${kind}Deserializer`](client, VALUE, { subjectNameStrategyType: 'TOPIC' })
    expect(await deserializer.deserialize(topic, ours)).toEqual(value)
  })

  it("keeps the writer's Connect attributes, and finds the latest schema", async () => {
    const topic = uniqueName()
    const first = (await writer(avro, topic, { schema: PRODUCT })).encode(product)
    const next = { ...PRODUCT, fields: [...PRODUCT.fields, { name: 'sold', type: 'long', default: 0 }] }
    await writer(avro, topic, { schema: next })
    const codec = await writer(avro, topic)
    const second = codec.encode({ ...product, sold: 2n ** 62n })
    expect(second.readInt32BE(1)).not.toBe(first.readInt32BE(1))
    expect(codec.writerSchema(second).fields[2].type['connect.parameters']).toEqual({ scale: '2' })
    expect(await read(avro, second)).toEqual({ ...product, sold: 2n ** 62n })
    expect(await read(avro, first, { schema: next })).toEqual({ ...product, sold: 0 })
  })

  it('reports a missing subject, a missing id and an incompatible change', async () => {
    const topic = uniqueName()
    await expect(writer(avro, topic)).rejects.toMatchObject({ code: 'SCHEMA_NOT_FOUND' })
    await expect(read(avro, Buffer.of(0, 0, 9, 9, 9, 0))).rejects.toMatchObject({ code: 'SCHEMA_NOT_FOUND' })
    await writer(avro, topic, { schema: PRODUCT })
    await client.updateCompatibility(`${topic}-value`, 'BACKWARD')
    const schema = record('Product', [{ name: 'other', type: 'string' }])
    await expect(writer(avro, topic, { schema })).rejects.toMatchObject({ code: 'SCHEMA_INCOMPATIBLE' })
  })

  it.each([
    [
      'Avro',
      avro,
      'shop.Money',
      record('Money', [{ name: 'cents', type: 'long' }]),
      record('Bill', [{ name: 'total', type: 'shop.Money' }]),
    ],
    [
      'Protobuf',
      protobuf,
      'money.proto',
      'syntax = "proto3"; package shop; message Money { int64 cents = 1; }',
      'syntax = "proto3"; package shop; import "money.proto"; message Bill { Money total = 1; }',
    ],
    [
      'JSON Schema',
      jsonSchema,
      'money.json',
      { $schema, type: 'object', required: ['cents'] },
      { $schema, type: 'object', properties: { total: { $ref: 'money.json' } } },
    ],
  ])('follows references in %s', async (_, make, name, imported, schema) => {
    const subject = uniqueName()
    await writer(make, '', { subject, schema: imported })
    const topic = uniqueName()
    await writer(make, topic, { schema, references: [{ name, subject, version: 1 }] })
    const bill = { total: { cents: 2n ** 53n + 1n } }
    const codec = await writer(make, topic)
    expect(await read(make, codec.encode(bill))).toEqual(bill)
    expect(() => codec.encode({ total: { euros: 1 } })).toThrow(/does not fit/)
  })
})

// Confluent's client exchanges Protobuf schemas as descriptors, which Apicurio 2.3 does not serve. So each side gets
// a registry of its own, in which the same file has the same id.
it("has the same Protobuf bytes as Confluent's client, both ways", async () => {
  const { create, createFileRegistry } = require('@bufbuild/protobuf')
  const { FileDescriptorProtoSchema } = require('@bufbuild/protobuf/wkt')
  const schema = `syntax = "proto3"; package shop;
    message Id { int64 id = 1; }
    message Order { message Line { sint64 id = 1; } uint64 id = 1; }`
  const [INT64, UINT64, SINT64] = [3, 4, 18]
  const message = (name, type, nestedType = []) => ({
    name,
    nestedType,
    field: [{ name: 'id', number: 1, label: 1, type }],
  })
  const messageType = [message('Id', INT64), message('Order', UINT64, [message('Line', SINT64)])]
  const file = create(FileDescriptorProtoSchema, { name: 'shop.proto', package: 'shop', syntax: 'proto3', messageType })
  const descriptors = createFileRegistry(file, () => undefined)

  const fake = await startFakeRegistry()
  try {
    const options = { registry: schemaRegistry({ url: fake.url }) }
    for (const [name, id] of [
      ['Id', -(2n ** 63n)],
      ['Order', 2n ** 64n - 1n],
      ['Order.Line', -(2n ** 53n) - 1n],
    ]) {
      const descriptor = descriptors.getMessage(`shop.${name}`)
      const mock = confluent.SchemaRegistryClient.newClient({ baseURLs: ['mock://'] })
      const config = { subjectNameStrategyType: 'TOPIC' }
      const serializer = new confluent.ProtobufSerializer(mock, VALUE, { ...config, autoRegisterSchemas: true })
      serializer.registry.add(descriptor)
      const theirs = await serializer.serialize('t', create(descriptor, { id }))
      const ours = (await writer(protobuf, 't', { ...options, schema, message: name })).encode({ id })
      expect(ours).toEqual(theirs)
      expect(await read(protobuf, theirs, options)).toEqual({ id })
      const decoded = await new confluent.ProtobufDeserializer(mock, VALUE, config).deserialize('t', ours)
      expect(decoded).toEqual({ $typeName: `shop.${name}`, id })
    }
  } finally {
    await fake.stop()
  }
})
