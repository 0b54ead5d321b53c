// One instance of a counting fold. Arguments: the built package, broker, source, destination, and how to key.
const [library, broker, from, to, keying] = process.argv.slice(2)
const { connect } = await import(library)

const kf = await connect({ brokers: [broker] })
process.on('SIGTERM', () => kf.close())
const projection = await kf.project({
  from,
  to,
  sessionTimeoutMs: 6000,
  keyBy: keying === 'by-word' ? ({ value }) => value.word : undefined,
  fold: (state = { count: 0, sum: 0 }, { n }) => ({ count: state.count + 1, sum: state.sum + n }),
})
setInterval(() => console.log(JSON.stringify(projection.status)), 50).unref()
await projection.done
