// Bundles the library and the command into dist/, where they start faster than a tree of modules would.
import { execFileSync } from 'node:child_process'
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { setFlagsFromString } from 'node:v8'
import { type BuildOptions, build } from 'esbuild'
import manifest from '../package.json' with { type: 'json' }
import { BUNDLE_NAME, bytecodeFile, compile } from '../src/cli/compiled.js'
import { buildPage } from './build-page.js'

const outdir = process.env.KEYFOLD_DIST ?? 'dist'
const resolveModule = createRequire(import.meta.url).resolve
const library = { index: './src/index.ts', testing: './src/testing/index.ts' }

const common: BuildOptions = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  external: Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }),
  logLevel: 'warning',
}

/** In one file, whose modules still run only when they are imported. Neither Jest nor `vm` offers `import()`. */
const commonJs: BuildOptions = {
  ...common,
  format: 'cjs',
  supported: { 'dynamic-import': false },
  define: { 'import.meta.url': 'bundleUrl' },
  banner: { js: `"use strict"; const bundleUrl = require("node:url").pathToFileURL(__filename).href;` },
}

async function buildModules(): Promise<void> {
  const chunkNames = 'chunks/[name]-[hash]'
  await build({ ...common, entryPoints: library, outdir, format: 'esm', splitting: true, chunkNames })
}

/** The entry points share one bundle, so that they share their classes. */
async function buildCommonJs(): Promise<void> {
  const dir = join(outdir, 'cjs')
  const contents = Object.entries(library)
    .map(([name, source]) => `exports.${name} = () => require('${source}')`)
    .join('\n')
  await build({ ...commonJs, stdin: { contents, resolveDir: '.' }, outfile: join(dir, 'bundle.js') })
  for (const name of Object.keys(library)) {
    writeFileSync(join(dir, `${name}.js`), `module.exports = require('./bundle.js').${name}()\n`)
  }
  writeFileSync(join(dir, 'package.json'), '{ "type": "commonjs" }\n')
}

/** commander is bundled, since every run needs it. */
async function buildCommand(): Promise<void> {
  const bundle = join(outdir, BUNDLE_NAME)
  const licence = readFileSync(join(dirname(resolveModule('commander')), 'LICENSE'), 'utf8')
  const footer = { js: `/* This file includes commander.\n${licence}*/` }
  await build({ ...commonJs, entryPoints: ['src/cli/main.ts'], outfile: bundle, footer })
  await build({ ...common, format: 'cjs', entryPoints: ['src/cli/launch.ts'], outfile: join(outdir, 'keyfold.cjs') })
  // V8 compiles a function at its first call unless told otherwise, and takes bytecode only under the same flags.
  setFlagsFromString('--no-lazy')
  const script = compile(bundle)
  setFlagsFromString('--lazy')
  writeFileSync(bytecodeFile(bundle), script.createCachedData())
}

/** A table looks for its worker beside whichever bundle holds it. */
async function buildRestoreWorker(): Promise<void> {
  for (const folder of ['.', 'chunks', 'cjs']) {
    const outfile = join(outdir, folder, 'restore-worker.cjs')
    await build({ ...commonJs, entryPoints: ['src/table/restore-worker.ts'], outfile })
  }
}

/** TypeScript takes a declaration for ESM or CommonJS by the folder that it is in, so there are two copies. */
function buildTypes(): void {
  const types = join(outdir, 'types')
  const args = [resolveModule('typescript/bin/tsc'), '--project', 'scripts/tsconfig.types.json', '--outDir', types]
  execFileSync(process.execPath, args, { stdio: 'inherit' })
  for (const entry of ['index.d.ts', 'testing/index.d.ts'].map((name) => join(types, name))) {
    writeFileSync(entry, `/// <reference types="node" />\n${readFileSync(entry, 'utf8')}`)
  }
  cpSync(types, join(outdir, 'cjs/types'), { recursive: true })
}

rmSync(outdir, { recursive: true, force: true })
await Promise.all([
  buildModules(),
  buildCommonJs(),
  buildCommand(),
  buildRestoreWorker(),
  buildPage(join(outdir, 'console')),
])
if (!process.argv.includes('--no-types')) buildTypes()
