import { expect, test } from 'vitest'
import { simulate } from './launch.js'

async function expectToPass(env) {
  let output = ''
  const hasPassed = await simulate(env, (text) => {
    output += text
  })
  expect(hasPassed, output).toBe(true)
}

test('every reader equals the model, or stops for a cause that it was given', { timeout: 0 }, () => expectToPass({}))

test.for([
  ['a share is taken back when an older copy of its split key outlives the tombstone', 'group-by', 3030],
  ['a record is not skipped because one that was truncated had been handled at its offset', 'consumer', 3987],
  ['a run that starts as its connection closes leaves no timer behind', 'repartition', 6834],
  ['a copy says so when its destination is put back from a backup', 'copy', 9235],
  ['an instance that a sole owner overtakes during its restore stands by', 'key-changing-map', 301],
  ['a resume without ids or epochs looks at all that lies between its mark and its offset', 'debezium', 1244],
])('%s', ([, reader, seed]) =>
  expectToPass({ KEYFOLD_READERS: reader, KEYFOLD_FIRST_SEED: `${seed}`, KEYFOLD_SIMULATIONS: '1' }),
)
