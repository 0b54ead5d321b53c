import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'

/** A proxy before a broker. It can stall a connection that has carried many bytes, which holds a scan half-way. */
export async function startGate() {
  let brokerPort = 0
  let limit = Number.POSITIVE_INFINITY
  let passed = 0
  const clients = new Set<Socket>()
  const stalled = new Set<Socket>()
  const server = createServer((client) => {
    const broker = connect(brokerPort, '127.0.0.1')
    clients.add(client)
    client.pipe(broker)
    broker.on('data', (chunk) => {
      if (broker.bytesRead > limit) return void stalled.add(client)
      passed += chunk.length
      client.write(chunk)
    })
    const end = () => {
      for (const set of [clients, stalled]) set.delete(client)
      for (const socket of [client, broker]) socket.destroy()
    }
    for (const socket of [client, broker]) socket.on('close', end).on('error', end)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    leadTo(address: string) {
      brokerPort = Number(address.split(':')[1])
    },
    stallAfter(bytes: number) {
      limit = bytes
    },
    /** From the broker. */
    passedBytes: () => passed,
    /** Stalled connections that are still open. */
    stalled: () => stalled.size,
    async [Symbol.asyncDispose]() {
      for (const client of clients) client.destroy()
      await once(server.close(), 'close')
    },
  }
}
