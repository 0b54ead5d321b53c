// Bundles the console's page, with everything that it needs, so that it asks no other server for anything.
import { readFileSync } from 'node:fs'
import { build } from 'esbuild'

const SOURCE = 'src/console/web'
const BUNDLED = ['preact', 'uplot']

export async function buildPage(outdir: string): Promise<void> {
  const licences = BUNDLED.map(
    (name) => `/*! This file includes ${name}.\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}*/`,
  )
  await build({
    entryPoints: ['app.tsx', 'app.css', 'index.html', 'icon.svg'].map((name) => `${SOURCE}/${name}`),
    loader: { '.html': 'copy', '.svg': 'copy' },
    outdir,
    bundle: true,
    format: 'esm',
    minify: true,
    footer: { js: licences.join('\n') },
    logLevel: 'warning',
  })
}
