import { expect, test, vi } from 'vitest'
import { tempDir } from '../../test/support/paths.js'
import { openLogStore } from './index.js'

vi.mock('../base/lazy.js', async (real) => {
  const lazy = await real()
  const unloadable = () => {
    throw Object.assign(new Error('Error loading shared library ld-linux-x86-64.so.2'), { code: 'ERR_DLOPEN_FAILED' })
  }
  return { ...lazy, lazyModule: (name) => (name.startsWith('fs-native') ? unloadable : lazy.lazyModule(name)) }
})

test("where the lock's addon does not load, as on Alpine, the error says so and what to do", async () => {
  using dir = tempDir()
  await expect(openLogStore({ dir: dir.path })).rejects.toMatchObject({
    code: 'UNSUPPORTED_PLATFORM',
    message: expect.stringMatching(/ld-linux.*Alpine.*brokers/s),
  })
})
