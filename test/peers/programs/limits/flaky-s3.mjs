// Just enough of S3 for snapshots, on loopback, with faults on request. It points AWS's SDK at itself.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { Worker } from 'node:worker_threads'

/**
 * The next `refusedUploads` get a 503, and `ignoredUploads` no answer. After their first byte, the next `brokenDownloads`
 * end, and `stalledDownloads` go silent.
 */
export async function flakyS3() {
  const objects = new Map()
  const faults = { refusedUploads: 0, ignoredUploads: 0, brokenDownloads: 0, stalledDownloads: 0 }
  const server = createServer(async (request, response) => {
    const url = new URL(request.url, 'http://127.0.0.1')
    const key = url.pathname.slice('/bucket/'.length)
    const body = await buffer(request)
    if (request.method === 'PUT') {
      if (faults.ignoredUploads-- > 0) return
      if (faults.refusedUploads-- > 0) response.statusCode = 503
      else objects.set(key, body)
      response.end()
    } else if (key === '') {
      const names = [...objects.keys()].filter((name) => name.startsWith(url.searchParams.get('prefix')))
      response.end(`<Result>${names.map((name) => `<Contents><Key>${name}</Key></Contents>`).join('')}</Result>`)
    } else {
      const [, first = 0, last = Number.POSITIVE_INFINITY] = /(\d+)-(\d+)/.exec(request.headers.range) ?? []
      const part = objects.get(key).subarray(Number(first), Number(last) + 1)
      response.setHeader('Content-Length', part.length)
      if (request.method === 'GET' && faults.brokenDownloads-- > 0) {
        response.write(part.subarray(0, 1), () => response.socket.end())
      } else if (request.method === 'GET' && faults.stalledDownloads-- > 0) response.write(part.subarray(0, 1))
      else response.end(part)
    }
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  pointSdkAt(server.address().port)
  return faults
}

/** A port whose thread accepts nothing. Once its queue is full, Linux drops further attempts to connect, as a firewall does. */
export async function unreachableS3() {
  const listenAndBlock = `
    const server = require('node:net').createServer().listen({ port: 0, host: '127.0.0.1', backlog: 1 }, () => {
      require('node:worker_threads').parentPort.postMessage(server.address().port)
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)
    })`
  const worker = new Worker(listenAndBlock, { eval: true })
  const [port] = await once(worker, 'message')
  worker.unref()
  for (let queued = 0; queued < 2; queued++) (await connected(port)).unref()
  pointSdkAt(port)
}

async function connected(port) {
  const socket = connect(port, '127.0.0.1').on('error', () => {})
  await once(socket, 'connect')
  return socket
}

function pointSdkAt(port) {
  Object.assign(process.env, {
    AWS_ENDPOINT_URL_S3: `http://127.0.0.1:${port}`,
    AWS_REGION: 'us-east-1',
    AWS_ACCESS_KEY_ID: 'KEYFOLDTESTACCESSKEY',
    AWS_SECRET_ACCESS_KEY: 'keyfold-test-secret',
    AWS_SESSION_TOKEN: '',
    AWS_PROFILE: '',
    AWS_CONFIG_FILE: 'none',
    AWS_SHARED_CREDENTIALS_FILE: 'none',
    AWS_DEFAULTS_MODE: 'legacy',
    AWS_EC2_METADATA_DISABLED: 'true',
  })
}
