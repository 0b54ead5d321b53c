// Tries one of the library's limits at each given size, and prints the outcomes.
// Usage: node main.mjs DIST TRIAL SIZE...
import copies from './copies.mjs'
import incidents from './incidents.mjs'
import projections from './projections.mjs'
import { kf } from './shared.mjs'
import snapshots from './snapshots.mjs'
import tables from './tables.mjs'

const trials = { ...copies, ...incidents, ...projections, ...snapshots, ...tables }
const [trial, ...sizes] = process.argv.slice(3)
const outcomes = []
for (const size of sizes) {
  outcomes.push(await trials[trial](`t${size}`, Number(size)).catch((error) => `${error.code}: ${error.message}`))
}
await kf.close()
console.log(JSON.stringify(outcomes))
