import type { Formats } from '../../files/formats/format.js'
import { LineWriter } from '../../files/write/line-writer.js'
import { counted } from '../../inspect/words.js'
import type { Cli } from '../cli.js'

/** For printing records. When the command ends, it says how many a format that the user named could not read. */
export function lineWriterFor(cli: Cli, { keyFormat, valueFormat }: Formats): LineWriter {
  const lines = new LineWriter(keyFormat, valueFormat, cli.options.namedFormats)
  cli.onClose(() => {
    for (const { role, format, count, problem } of lines.unreadable) {
      cli.say(
        `The ${format} format could not read ${counted(count, role)}, printed as ${role}_base64. The first: ${problem}`,
      )
    }
  })
  return lines
}
