// Figures and users' text inside sentences.
import { SHOWN_CHARACTERS } from './limits.js'

/** Such as "1,200". The first `toLocaleString` of a process takes 8 MB, and longer than all the rest of a small report. */
export function figure(amount: number): string {
  return String(Number(amount.toFixed(3))).replace(/(?<!\.\d*)\B(?=(\d{3})+\b)/g, ',')
}

/** Such as "1 key" or "1,200 keys". */
export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? '' : 's'}`
}

/** Such as "1.2 MB". */
export function byteSize(bytes: number): string {
  const units = ['B', 'kB', 'MB', 'GB', 'TB']
  // From 999.95 on, it is rounded up to the next unit.
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, bytes / 0.99995)) / 3))
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`
}

export const HOUR_MS = 3_600_000
export const DAY_MS = 24 * HOUR_MS

const UNITS: [string, number][] = [
  ['day', DAY_MS],
  ['hour', HOUR_MS],
  ['minute', 60_000],
  ['second', 1000],
]

/** Such as "1.5 hours". Kafka's "never" reads well after "for". */
export function duration(ms: number): string {
  if (ms > Number.MAX_SAFE_INTEGER) return 'ever'
  const [unit, unitMs] = UNITS.find(([, size]) => ms >= size) ?? []
  if (!unitMs) return `${Math.max(0, Math.round(ms))} ms`
  const amount = Number((ms / unitMs).toFixed(ms < 10 * unitMs ? 1 : 0))
  return `${figure(amount)} ${unit}${amount === 1 ? '' : 's'}`
}

/** Such as "in 2 hours". */
export function when(atMs: number, nowMs: number): string {
  return atMs <= nowMs ? 'now' : `in ${duration(atMs - nowMs)}`
}

export function percent(share: number): string {
  return `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`
}

/** Marks a figure that is an estimate. */
export function about(isEstimate: boolean, text: string): string {
  return isEstimate ? `about ${text}` : text
}

/** Such as "0, 3 and 7", or "0, 1, 2 and 9 more". */
export function listed(items: readonly (string | number)[], limit = 5): string {
  const shown = items.length > limit + 1 ? [...items.slice(0, limit), `${items.length - limit} more`] : items
  return shown.length < 2 ? shown.join('') : `${shown.slice(0, -1).join(', ')} and ${shown.at(-1)}`
}

/** Users' text in quotes, on one line, with nothing in it that drives a terminal or turns the line around. */
export function quoted(text: string): string {
  const shown = text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text
  return JSON.stringify(shown).replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

/** One word for a POSIX shell. */
export function shellWord(text: string): string {
  return /^[\w.,:=/@+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`
}
