// Forwards a loopback port to another, holding every chunk back in each direction.
import { connect, createServer } from 'node:net'
import { input } from './probe.js'

const { from, to, oneWayMs } = input()

function forward(source, target) {
  source.setNoDelay(true)
  source.on('data', (chunk) => setTimeout(() => target.write(chunk), oneWayMs))
  source.on('close', () => setTimeout(() => target.end(), oneWayMs)).on('error', () => {})
}

createServer((client) => {
  const server = connect(to, '127.0.0.1')
  forward(client, server)
  forward(server, client)
}).listen(from, '127.0.0.1', () => console.log('listening'))
