// Keys and values that are typed on the command line.
import { keyGuard } from '../../codecs/key-format.js'
import { encodeText } from '../../files/formats/encode-text.js'
import type { Format } from '../../files/formats/format.js'
import type { Cli } from '../cli.js'

export function encodeArgument(format: Format, role: string, text: string): Promise<Buffer> {
  return encodeText(
    format,
    role,
    text,
    `Quote it for the shell, as in '{"a":1}' or '"text"', or use --${role}-format string.`,
  )
}

/** For a key that was not found. Throws if the reason is that the topic's keys are in another format. */
export async function checkKeyFormat(cli: Cli, topic: string, format: Format, key: Buffer): Promise<void> {
  const { firstKeys } = await import('../../client/read/first-keys.js')
  const { cluster } = await cli.connect()
  keyGuard(topic, format.codec.keyFormat, await firstKeys(cluster, topic, cli.signal))?.(key)
}
