// The limit for warming Redis: only the live keys, from a file that is ready in Redis's own protocol.
import { execFileSync } from 'node:child_process'
import { appendFileSync, openSync } from 'node:fs'
import { connect, string } from 'keyfold'
import { input, report } from './probe.js'

const { brokers, topic, dir, url, prefix } = input()
const file = `${dir}/commands`
const bulk = (text) => `$${Buffer.byteLength(text)}\r\n${text}\r\n`

let text = ''
for (const [key, value] of await (await connect({ brokers })).table(topic, { value: string(), readOnly: true })) {
  text += `*3\r\n${bulk('SET')}${bulk(prefix + key)}${bulk(value)}`
  if (text.length < 1 << 20) continue
  appendFileSync(file, text)
  text = ''
}
appendFileSync(file, text)

const start = performance.now()
execFileSync('redis-cli', ['-u', url, '--pipe'], { stdio: [openSync(file), 'ignore', 'inherit'] })
report({ ms: performance.now() - start })
