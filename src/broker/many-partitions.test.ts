import { expect, test } from 'vitest'
import { repoDir } from '../../test/support/paths.js'
import { run } from '../../test/support/process.js'

// Windows has neither the shell nor the limit.
test.skipIf(process.platform === 'win32')(
  '1,000 partitions and 200 clients work under a limit of 1,024 open files',
  async () => {
    const script = 'ulimit -n 1024 && exec "$0" --import tsx test/support/many-partitions.ts'
    const { stdout } = await run('sh', ['-c', script, process.execPath], { cwd: repoDir })
    expect(JSON.parse(stdout)).toEqual({ written: 2000, removed: 1000, read: 1000 })
  },
  300_000,
)
