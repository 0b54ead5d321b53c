import Table from 'cli-table3'
import type { Result, Summary, Verdict } from './comparison.js'

const number = (value: number) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 })

function summaryText(summary: Summary | undefined): string {
  if (!summary) return ''
  return `${number(summary.median)}\n${number(summary.min)}-${number(summary.max)}, n=${summary.samples.length}`
}

function verdictText(verdict: Verdict, label: string, unit: string): string {
  const amount = (value: number) => (verdict.peer ? `${number(value)}x` : `${number(value)} ${unit}`)
  const bounds = (['reach', 'goal'] as const).flatMap((name) => {
    const bound = verdict[name]
    return bound === undefined ? [] : [`${name} ${amount(bound)}`]
  })
  const against = verdict.peer ? ` as good as ${verdict.peer}` : ''
  const outcome = verdict.met
    ? ` (${bounds.join(', ')}): ${verdict.met === 'missed' ? 'MISSED' : `${verdict.met} met`}`
    : ''
  return `  ${label}: ${amount(verdict.value)}${against}${outcome}`
}

/** A table of medians over their spread, then each target's verdict. */
export function resultText({ title, measures, state, failures }: Result): string {
  const head = ['', ...measures.map(({ label, unit }) => `${label}\n${unit}`)]
  const table = new Table({ head, style: { head: [], border: [] } })
  for (const name of new Set(measures.flatMap(({ sides }) => Object.keys(sides)))) {
    table.push([name, ...measures.map(({ sides }) => summaryText(sides[name]))])
  }
  return [
    `\n${title}`,
    table.toString(),
    ...measures.flatMap(({ verdicts, label, unit }) => verdicts.map((verdict) => verdictText(verdict, label, unit))),
    ...(table.length > 0 ? [`  End state of every side above: ${state}`] : []),
    ...failures.map((failure) => `  FAILED ${failure}`),
  ].join('\n')
}
