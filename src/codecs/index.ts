export { bindCodec, type Codec, type CodecContext } from './codec.js'
export { json } from './json.js'
export { bytes, int32, int64, string } from './primitives.js'
export { avro } from './registry/avro.js'
export {
  type SchemaReference,
  type SchemaRegistry,
  type SchemaRegistryOptions,
  schemaRegistry,
} from './registry/client.js'
export { jsonSchema } from './registry/json-schema.js'
export { type ProtobufOptions, protobuf } from './registry/protobuf.js'
export type { RegistryCodec, RegistryCodecOptions } from './registry/registry-codec.js'
export { upgraded, validated } from './wrappers.js'
