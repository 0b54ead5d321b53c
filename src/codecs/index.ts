export { bindCodec, type Codec, type CodecContext } from './codec.js'
export { json } from './json.js'
export { bytes, int32, int64, string } from './primitives.js'
