// Draws docs/benchmarks.svg from result files of `npm run bench`: npx tsx bench/chart.ts .cache/bench-*.json
import { readFileSync, writeFileSync } from 'node:fs'
import type { Result } from './harness/comparison.js'

const [WIDTH, LABELS, ROW, TOP] = [860, 330, 20, 52]
/** The axis is logarithmic, so that half as fast and twice as fast are equally far from even. */
const TICKS = [0.25, 0.5, 1, 2, 4, 8]
const xOf = (ratio: number): number => {
  const [low, high] = [TICKS[0], TICKS[TICKS.length - 1]].map(Math.log2)
  return Math.round(
    LABELS + ((Math.min(Math.max(Math.log2(ratio), low), high) - low) / (high - low)) * (WIDTH - LABELS - 50),
  )
}

// A later file's result replaces an earlier one's.
const results: Result[] = process.argv.slice(2).flatMap((file) => JSON.parse(readFileSync(file, 'utf8')).results)
const ratios = new Map<string, number>()
for (const { title, measures } of results) {
  const shape = /^Restore from Apache Kafka, (.*)/.exec(title)?.[1]
  const verdict = measures.find(({ id }) => id === 'ms')?.verdicts.find(({ peer }) => peer?.startsWith('Java'))
  if (shape && verdict) ratios.set(shape, verdict.value)
}

const bottom = TOP + ratios.size * ROW
const grid = TICKS.map(
  (tick) =>
    `<path d="M${xOf(tick)} ${TOP - 4}V${bottom}" stroke="${tick === 1 ? '#444' : '#ddd'}"/><text x="${xOf(tick)}" y="${TOP - 10}" text-anchor="middle">${tick}x</text>`,
)
const bars = [...ratios].map(([shape, ratio], row) => {
  const y = TOP + row * ROW
  const [left, right] = [xOf(Math.min(ratio, 1)), xOf(Math.max(ratio, 1))]
  return [
    `<text x="${LABELS - 12}" y="${y + 14}" text-anchor="end">${shape}</text>`,
    `<rect x="${left}" y="${y + 3}" width="${right - left}" height="14" fill="${ratio < 1 ? '#c62850' : '#2f7fd0'}"/>`,
    `<text x="${right + 6}" y="${y + 14}">${ratio.toPrecision(2)}x</text>`,
  ].join('')
})
const svg = [
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 10}" font-family="sans-serif" font-size="12" fill="#222">`,
  '<rect width="100%" height="100%" fill="#fff"/>',
  '<text x="12" y="20" font-size="14" font-weight="bold">Restore speed from Apache Kafka, relative to a tuned, warm Java consumer</text>',
  ...grid,
  ...bars,
  '</svg>\n',
]
writeFileSync(new URL('../docs/benchmarks.svg', import.meta.url), svg.join('\n'))
