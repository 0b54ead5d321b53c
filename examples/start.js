// `npm start`: writes a history of user preferences to an embedded broker, compacts it, restores it and keeps serving.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { connect, isKeyfoldError } from 'keyfold'

const TOPIC = 'user-preferences'
const DIR = './keyfold-data'

async function startBroker() {
  try {
    return await connect({ dir: DIR, listen: { port: 9092 } })
  } catch (error) {
    if (!isKeyfoldError(error, 'ADDRESS_IN_USE')) throw error
    console.log('Port 9092 is taken, so the broker picks a free one.')
    return connect({ dir: DIR, listen: true })
  }
}

async function writeHistory(kf) {
  const text = await readFile(new URL('user-preferences.jsonl', import.meta.url), 'utf8')
  const changes = text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  const table = await kf.table(TOPIC, { create: true })
  for (const { key, value } of changes) await (value === null ? table.delete(key) : table.set(key, value))
  await table.close()
  console.log(`Wrote ${changes.length} changes to the compacted topic ${TOPIC}, in ${DIR}.`)
}

async function compactAndRestore(kf) {
  const { recordsRemoved, bytesBefore, bytesAfter } = await kf.topics.compact(TOPIC)
  console.log(`Compaction removed ${recordsRemoved} records: ${bytesBefore} bytes before, ${bytesAfter} bytes after.`)

  const table = await kf.table(TOPIC, { readOnly: true })
  console.log(`\nRestored ${table.size} users:`)
  for (const key of [...table.keys()].sort()) console.log(`  ${key}  ${JSON.stringify(table.get(key))}`)
  await table.close()
}

/** `keyfold console` on the same folder. It ends with this process. */
async function startConsole() {
  const command = new URL('dist/keyfold.cjs', import.meta.resolve('keyfold/package.json'))
  const child = fork(command, ['console', '--data', DIR, '--log-level', 'warn'], { silent: true })
  child.stderr.pipe(process.stderr)
  await once(child.stdout, 'readable')
  console.log(`\n${child.stdout.read() ?? 'The console did not start.'}`.trimEnd())
  return child
}

let kf
try {
  kf = await startBroker()
  await writeHistory(kf)
  await compactAndRestore(kf)
  const webConsole = await startConsole()
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.on(signal, () => {
      webConsole.kill()
      kf.close()
    })
  }
  console.log(`
The broker is listening on ${kf.address} for any Kafka client, until Ctrl+C. In another terminal, try:
  npx keyfold get ${TOPIC} user-1
  npx keyfold set ${TOPIC} user-7 '{"theme":"dark"}'
  npx keyfold tail ${TOPIC} --from-beginning`)
} catch (error) {
  console.error(isKeyfoldError(error) ? error.message : error)
  process.exitCode = 1
  await kf?.close()
}
