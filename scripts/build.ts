// Bundles the entry points into dist/, where they start faster than a tree of modules would, and emits their types.
import { execFileSync } from 'node:child_process'
import { chmodSync, existsSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { type BuildOptions, build } from 'esbuild'

const outdir = process.env.KEYFOLD_DIST ?? 'dist'
const common: BuildOptions = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  packages: 'external',
  logLevel: 'warning',
}

rmSync(outdir, { recursive: true, force: true })
await build({
  ...common,
  entryPoints: {
    index: 'src/index.ts',
    testing: 'src/testing/index.ts',
    ...(existsSync('src/cli/main.ts') && { keyfold: 'src/cli/main.ts' }),
  },
  outdir,
  format: 'esm',
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
})
if (existsSync(`${outdir}/keyfold.js`)) chmodSync(`${outdir}/keyfold.js`, 0o755)

if (!process.argv.includes('--no-types')) {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc')
  execFileSync(process.execPath, [tsc, '--emitDeclarationOnly', '--outDir', `${outdir}/types`], { stdio: 'inherit' })
}
