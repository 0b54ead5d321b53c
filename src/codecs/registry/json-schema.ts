import type { Ajv, ValidateFunction } from 'ajv'
import { lazy, loadPeer } from '../../base/lazy.js'
import { checkOptions } from '../../base/options.js'
import { stringifyJson } from '../exact-json.js'
import { canonicalJsonKey, decodeJson } from '../json.js'
import type { ImportedSchema } from './client.js'
import { type CompiledSchema, cannotCompile } from './dialect.js'
import { CODEC_RULES, RegistryCodec, type RegistryCodecOptions } from './registry-codec.js'

/** JSON in the Schema Registry wire format, checked against its JSON Schema on write. Needs the package `ajv`. */
export function jsonSchema<T = unknown>(options: RegistryCodecOptions): RegistryCodec<T> {
  checkOptions('jsonSchema()', options, CODEC_RULES)
  return new RegistryCodec({ schemaType: 'JSON', load: async () => compile, canonicalBody: canonicalJsonKey }, options)
}

/** Only for writing: ajv takes longer to load than a small table to restore. */
function validatorFor(draft: string): typeof Ajv {
  if (draft.includes('2020-12')) return loadPeer<typeof import('ajv/dist/2020.js')>('ajv', 'dist/2020.js').Ajv2020
  if (draft.includes('2019-09')) return loadPeer<typeof import('ajv/dist/2019.js')>('ajv', 'dist/2019.js').Ajv2019
  return loadPeer<typeof import('ajv')>('ajv').Ajv
}

function compile(text: string, imports: ImportedSchema[]): CompiledSchema {
  const definition = JSON.parse(text)
  // Compiled on first write: reading needs no validator, and must not fail on a schema that ajv cannot take.
  const validator = lazy((): ValidateFunction => {
    const Validator = validatorFor(String(definition.$schema))
    try {
      // Registered schemas carry keywords of their own, such as connect.index.
      const ajv = new Validator({ strict: false, validateSchema: false, validateFormats: false, logger: false })
      for (const { name, schema } of imports) ajv.addSchema(JSON.parse(schema), name)
      return ajv.compile(definition)
    } catch (cause) {
      throw cannotCompile('The JSON Schema', cause)
    }
  })
  return {
    definition,
    prepareWrite() {
      validator()
      return []
    },
    encode(value) {
      const json = stringifyJson(value)
      const check = validator()
      // Checks what readers will see: ajv knows neither bigints nor Dates.
      if (check(JSON.parse(json))) return Buffer.from(json)
      throw new TypeError(check.errors?.map((error) => `${error.instancePath || 'it'} ${error.message}`).join('; '))
    },
    decode: decodeJson,
  }
}
