// Figures, times and addresses.
import { figure } from '../../inspect/words.js'
import type { ScanSummary, TopicHead } from '../views.js'

export { byteSize, counted, duration, figure, percent } from '../../inspect/words.js'

export const estimated = (count: number, { isEstimate }: ScanSummary): string =>
  `${isEstimate ? '≈ ' : ''}${figure(Math.round(count))}`

export function dateTime(ms: number): string {
  const date = new Date(ms)
  return ms < 0 || Number.isNaN(date.getTime()) ? 'no time' : date.toLocaleString('sv-SE')
}

export const tombstoneWindowMs = ({ config }: TopicHead): number => Number(config['delete.retention.ms'])

/** Both an API path and, after `#/`, a page's address. */
export const topicPath = (topic: string, rest = ''): string => `topics/${encodeURIComponent(topic)}${rest}`

export const keyLink = (topic: string, id: string): string => `#/${topicPath(topic, `/keys/${id}`)}`

/** Such as "0–3, 7". */
export function ranges(numbers: number[]): string {
  return numbers
    .map((n, i) => (numbers[i - 1] !== n - 1 ? `, ${n}` : numbers[i + 1] === n + 1 ? '' : `–${n}`))
    .join('')
    .slice(2)
}
