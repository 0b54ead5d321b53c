/** What one run of one side found. */
export interface Sample {
  /** By measure id. A side may leave out what it can't measure. */
  values: Record<string, number>
  /** Describes the end state, whatever the order of arrival. Every run of every side must give the same. */
  state: string
}

export interface Side {
  name: string
  run(): Promise<Sample>
  /** Runs to make and throw away first, for a server that has to warm up. */
  warmUps?: number
}

export interface Target {
  /**
   * The sides whose best median is the yardstick. `reach` and `goal` then say how many times better keyfold is to be
   * (3 for a third of the memory). Without `against` they are bounds in the measure's unit.
   */
  against?: string[]
  reach?: number
  goal?: number
}

export interface Measure {
  /** The key in `Sample.values`. A side whose `ms` passes 10 s gets fewer runs. */
  id: string
  label: string
  unit: string
  better: 'lower' | 'higher'
  targets?: Target[]
}

export interface Comparison {
  title: string
  /** keyfold comes first: targets judge the first side. */
  sides: Side[]
  measures: Measure[]
  /** The right end state, when the workload knows it. */
  state?: string
  /** Caps `--runs` where each run needs a long set-up. */
  maxRuns?: number
}

export interface Summary {
  median: number
  min: number
  max: number
  samples: number[]
}

export interface Verdict extends Target {
  /** The best of `against`. */
  peer?: string
  /** How many times better than `peer`, or without one the median itself. */
  value: number
  met?: 'goal' | 'reach' | 'missed'
}

export interface Result {
  title: string
  measures: (Measure & { sides: Record<string, Summary>; verdicts: Verdict[] })[]
  state?: string
  /** Sides that failed or ended in another state. Their figures are left out. */
  failures: string[]
}

const SLOW_MS = 10_000
const SLOW_RUNS = 2

function summarize(samples: number[]): Summary {
  const sorted = samples.toSorted((a, b) => a - b)
  const middle = (sorted.length - 1) / 2
  const median = (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2
  return { median, min: sorted[0], max: sorted[sorted.length - 1], samples }
}

function grade({ reach, goal }: Target, meets: (bound: number) => boolean): Verdict['met'] {
  if (goal !== undefined && meets(goal)) return 'goal'
  if (reach !== undefined && meets(reach)) return 'reach'
  return (reach ?? goal) === undefined ? undefined : 'missed'
}

function judge(measure: Measure, target: Target, own: number, sides: Record<string, Summary>): Verdict[] {
  const lower = measure.better === 'lower'
  if (!target.against) {
    return [{ ...target, value: own, met: grade(target, (bound) => (lower ? own <= bound : own >= bound)) }]
  }
  // With a peer missing, the best of the rest would flatter keyfold.
  if (!target.against.every((peer) => peer in sides)) return []
  const ratios = target.against.map((peer) => ({
    peer,
    value: lower ? sides[peer].median / own : own / sides[peer].median,
  }))
  const [best] = ratios.sort((a, b) => a.value - b.value)
  return [{ ...target, ...best, met: grade(target, (bound) => best.value >= bound) }]
}

/** Runs the sides in turn, round after round, so that a change in the machine's speed touches all alike. */
export async function runComparison(comparison: Comparison, runs: number, only = /./): Promise<Result> {
  const { title, maxRuns = runs } = comparison
  const chosen = comparison.sides.filter(({ name }) => only.test(name))
  const samples = new Map(chosen.map((side) => [side, [] as Sample[]]))
  const failures: string[] = []
  let state = comparison.state

  // All warm-ups come first, so that no JVM is still starting during another side's first run.
  for (let round = -1; round < Math.min(runs, maxRuns); round++) {
    for (const [side, taken] of samples) {
      if (taken.length >= SLOW_RUNS && taken.every(({ values }) => values.ms > SLOW_MS)) continue
      console.error(`${title}: ${side.name}, ${round < 0 ? 'warming up' : `run ${round + 1}`}`)
      try {
        for (let i = 0; round < 0 && i < (side.warmUps ?? 0); i++) await side.run()
        if (round < 0) continue
        const sample = await side.run()
        state ??= sample.state
        if (sample.state !== state) throw new Error(`Ended in the state "${sample.state}", not "${state}".`)
        taken.push(sample)
      } catch (error) {
        failures.push(`${side.name}: ${error instanceof Error ? error.message : error}`)
        samples.delete(side)
      }
    }
  }

  const measures = comparison.measures.map((measure) => {
    const sides: Record<string, Summary> = {}
    for (const [side, taken] of samples) {
      const values = taken.map(({ values }) => values[measure.id]).filter((value) => value !== undefined)
      if (values.length > 0) sides[side.name] = summarize(values)
    }
    const own = sides[comparison.sides[0].name]
    const verdicts = own ? (measure.targets ?? []).flatMap((target) => judge(measure, target, own.median, sides)) : []
    return { ...measure, sides, verdicts }
  })
  return { title, measures, state, failures }
}
