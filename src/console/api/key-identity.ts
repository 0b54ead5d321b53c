import { firstKeys } from '../../client/read/first-keys.js'
import type { Codec } from '../../codecs/codec.js'
import { rawCodecs } from '../../files/formats/raw-codecs.js'
import { identityCodecOf } from '../../history/options.js'
import type { Shared } from './context.js'

/** For keys as bytes. It tells them apart as the commands `erase` and `rollback` do. */
export async function incidentKeyCodec(
  { kf, formatsOf, isKeyFormatNamed }: Shared,
  topic: string,
  signal?: AbortSignal,
): Promise<Codec<Buffer>> {
  const { keyFormat } = await formatsOf(topic)
  if (isKeyFormatNamed || keyFormat.name !== 'string') return rawCodecs(keyFormat).key
  return rawCodecs({ codec: identityCodecOf(topic, {}, await firstKeys(kf.cluster, topic, signal)) }).key
}
