// For `node --import`: each SIGUSR2 moves the process's monotonic time on by 15 s, and prints the sum.
const now = performance.now.bind(performance)
let skippedMs = 0
performance.now = () => now() + skippedMs
process.on('SIGUSR2', () => {
  skippedMs += 15_000
  console.log(`skipped ${skippedMs / 1000} s`)
})
