interface RecentOptions<V> {
  /** Default: 1 each. */
  weigh?: (value: V) => number
  /** Called with a value that no longer fits. */
  onDrop?: (value: V) => void
}

/** A map that forgets the entries set longest ago, once all of them weigh more than its limit. */
export class Recent<V> {
  readonly #entries = new Map<string, { value: V; weight: number }>()
  readonly #limit: number
  readonly #options: RecentOptions<V>
  #weight = 0

  constructor(limit: number, options: RecentOptions<V> = {}) {
    this.#limit = limit
    this.#options = options
  }

  get(key: string): V | undefined {
    return this.#entries.get(key)?.value
  }

  set(key: string, value: V): V {
    const weight = this.#options.weigh?.(value) ?? 1
    this.#weight += weight - (this.#entries.get(key)?.weight ?? 0)
    this.#entries.delete(key)
    this.#entries.set(key, { value, weight })
    for (const [oldest, entry] of this.#entries) {
      if (this.#weight <= this.#limit) break
      this.#weight -= entry.weight
      this.#entries.delete(oldest)
      this.#options.onDrop?.(entry.value)
    }
    return value
  }
}
