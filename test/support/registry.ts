import { once } from 'node:events'
import { readdir } from 'node:fs/promises'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { cached } from './cache.js'
import { QUICK_JVM } from './java.js'
import { freePort } from './ports.js'
import { launch, run } from './process.js'

export interface TestRegistry {
  url: string
  stop(): Promise<void>
}

const APICURIO = 'io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all'

/** A real registry, in memory: Apicurio, through its Confluent-compatible API. Needs Java and Maven. */
export async function startRegistry(): Promise<TestRegistry> {
  const dir = await cached('apicurio', [APICURIO], async (cwd) => {
    const unpack = 'org.apache.maven.plugins:maven-dependency-plugin:3.6.1:unpack'
    const options = [`-Dartifact=${APICURIO}`, `-DoutputDirectory=${cwd}`]
    await run('mvn', ['--batch-mode', '--quiet', unpack, ...options], { cwd, timeoutMs: 900_000 })
  })
  const jar = (await readdir(dir)).find((name) => name.endsWith('-runner.jar'))
  const port = await freePort()
  const address = ['-Dquarkus.http.host=127.0.0.1', `-Dquarkus.http.port=${port}`]
  const child = launch('java', [...QUICK_JVM, '-Xmx512m', ...address, '-jar', join(dir, String(jar))])
  const stop = async () => void (await child.stop('SIGKILL'))
  try {
    await child.waitForOutput(/Listening on/, 240_000)
  } catch (error) {
    await stop()
    throw error
  }
  return { url: `http://127.0.0.1:${port}/apis/ccompat/v6`, stop }
}

export interface FakeRegistry extends TestRegistry {
  requests: { method?: string; path?: string; authorization?: string }[]
  /** While set, every request gets this reply, or with `silence` none. With `once` it is then unset. */
  fault?: { status: number; body: string; once?: boolean } | 'silence'
}

/** The header that names by GUID the schema of these framed bytes. The fake registry's GUIDs end in the id. */
export const guidHeader = (framed: Buffer): Buffer =>
  Buffer.concat([Buffer.of(1), Buffer.alloc(12, 0xab).fill(0, 10), framed.subarray(1, 5)])

/** The few calls that the codecs make, for tests that have only Node or that need a registry to fail. */
export async function startFakeRegistry(): Promise<FakeRegistry> {
  const schemas: string[] = []
  const subjects = new Map<string, number[]>()
  const notFound = (code: number) => ({ error_code: code, message: 'Not found' })

  function answer(path: string, body: string): object {
    const [, kind, name, third, version] = path.split('?')[0].split('/').map(decodeURIComponent)
    if (kind === 'schemas') {
      const schema = schemas[(name === 'guids' ? Number.parseInt(third.split('-')[4], 16) : Number(third)) - 1]
      return schema ? JSON.parse(schema) : notFound(40403)
    }
    const ids = subjects.get(name) ?? []
    if (body && third === 'versions') {
      const id = schemas.indexOf(body) + 1 || schemas.push(body)
      if (!ids.includes(id)) subjects.set(name, [...ids, id])
      return { id }
    }
    if (ids.length === 0) return notFound(40401)
    const id = body
      ? ids.find((id) => schemas[id - 1] === body)
      : ids.at(version === 'latest' ? -1 : Number(version) - 1)
    return id ? { id, ...JSON.parse(schemas[id - 1]) } : notFound(body ? 40403 : 40402)
  }

  const server = createServer(async (request, response) => {
    const { method, url: path, headers } = request
    fake.requests.push({ method, path, authorization: headers.authorization })
    const body = await text(request)
    if (fake.fault === 'silence') return
    const { fault } = fake
    if (fault?.once) fake.fault = undefined
    if (fault) return response.writeHead(fault.status).end(fault.body)
    const reply = answer(String(path), body)
    response.writeHead('error_code' in reply ? 404 : 200).end(JSON.stringify(reply))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const fake: FakeRegistry = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [],
    async stop() {
      server.close().closeAllConnections()
      await once(server, 'close')
    },
  }
  return fake
}
