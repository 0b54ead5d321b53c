import type { Registry, RegistryContentType } from 'prom-client'
import { invalidOption } from './options.js'

/** A prom-client registry. */
export type MetricsRegistry = Registry<RegistryContentType>

export interface MetricDefinition<State> {
  name: string
  help: string
  type: 'gauge' | 'counter'
  /** Undefined leaves the series out of this scrape. */
  read(state: State): number | undefined
}

type Labels = Record<string, string>

interface Source<State> {
  labels: Labels
  state(): State
}

/**
 * Metrics that are read from live sources at each scrape, so they cost nothing in between. Make one per kind of
 * source, at module level. A registry has the metrics for as long as it has a source.
 *
 * ```ts
 * const metrics = new LiveMetrics<Status>(['topic'], [{ name: 'x_lag', help: '…', type: 'gauge', read: (s) => s.lag }])
 * const remove = await metrics.add(registry, { topic }, () => thing.status)
 * ```
 */
export class LiveMetrics<State> {
  readonly #labelNames: string[]
  readonly #definitions: MetricDefinition<State>[]
  /** By registry, then by labels. */
  readonly #sources = new WeakMap<MetricsRegistry, Map<string, Source<State>>>()

  constructor(labelNames: string[], definitions: MetricDefinition<State>[]) {
    this.#labelNames = [...labelNames, 'duplicate']
    this.#definitions = definitions
  }

  /** Returns how to remove the source. One whose labels are taken also gets `duplicate="1"`, and so on. */
  async add(registry: MetricsRegistry, labels: Labels, state: () => State): Promise<() => void> {
    const library = await import('prom-client')
    if (typeof registry?.registerMetric !== 'function') {
      throw invalidOption(
        'The metrics option is not a prom-client registry.',
        "Pass prom-client's `register`, or a `new Registry()`.",
      )
    }
    const sources = this.#sources.get(registry) ?? new Map<string, Source<State>>()
    this.#sources.set(registry, sources)
    for (const definition of this.#definitions) {
      const { name, help, type, read } = definition
      if (sources.size > 0 && registry.getSingleMetric(name)) continue
      const metric = new (type === 'gauge' ? library.Gauge : library.Counter)({
        name,
        help,
        labelNames: this.#labelNames,
        registers: [registry],
        collect() {
          metric.reset()
          for (const source of sources.values()) {
            const value = read(source.state())
            if (value !== undefined) metric.inc(source.labels, value)
          }
        },
      })
    }
    const source = { labels, state }
    for (let n = 1; sources.has(JSON.stringify(source.labels)); n++) source.labels = { ...labels, duplicate: `${n}` }
    const id = JSON.stringify(source.labels)
    sources.set(id, source)
    return () => {
      if (sources.get(id) !== source) return
      sources.delete(id)
      if (sources.size === 0) for (const { name } of this.#definitions) registry.removeSingleMetric(name)
    }
  }
}
