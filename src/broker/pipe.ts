import { Duplex } from 'node:stream'

/** One end of an in-process connection. Chunks pass uncopied, and a write ends when the other side wants more. */
class PipeEnd extends Duplex {
  peer: PipeEnd = this
  #onWanted: (() => void) | undefined

  constructor() {
    super({ allowHalfOpen: false })
  }

  override _read(): void {
    const onWanted = this.#onWanted
    this.#onWanted = undefined
    onWanted?.()
  }

  override _writev(writes: { chunk: Buffer }[], done: () => void): void {
    // A turn of the event loop, as on a socket, so that a busy client and broker don't starve timers.
    setImmediate(() => {
      const peer = this.peer
      let wantsMore = true
      for (const { chunk } of writes) if (!peer.destroyed) wantsMore = peer.push(chunk)
      if (wantsMore || peer.destroyed) done()
      else peer.#onWanted = done
    })
  }

  override _final(done: () => void): void {
    this.peer.push(null)
    done()
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this._read()
    setImmediate(() => this.peer.destroy())
    done(error)
  }
}

export function createPipe(): [Duplex, Duplex] {
  const [near, far] = [new PipeEnd(), new PipeEnd()]
  near.peer = far
  far.peer = near
  return [near, far]
}
