import type { StateLog } from '../groups/state-log.js'
import { PRODUCER_ID_BLOCK } from './limits.js'
import { producerIdsRecord } from './records.js'

/** Hands out producer ids. One that came twice would have a new producer's batches dropped as the old one's repeats. */
export class ProducerIds {
  readonly #log: StateLog
  #next = 0
  #end = 0
  #reserving: Promise<void> | undefined

  constructor(log: StateLog) {
    this.#log = log
  }

  restore(end: number): void {
    this.#next = this.#end = end
  }

  async next(): Promise<number> {
    while (this.#next >= this.#end) {
      this.#reserving ??= this.#reserve().finally(() => {
        this.#reserving = undefined
      })
      await this.#reserving
    }
    return this.#next++
  }

  async #reserve(): Promise<void> {
    const end = this.#end + PRODUCER_ID_BLOCK
    await this.#log.write([producerIdsRecord(end)])
    this.#end = end
  }
}
