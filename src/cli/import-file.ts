import { Module } from 'node:module'
import { resolve } from 'node:path'
import { pathToFileURL } from 'node:url'

interface Compiling {
  _compile(source: string, filename: string): void
  exports: (url: string) => Promise<Record<string, unknown>>
}

/** Imports a user's module. The command's bundle runs in a `vm` script, which has no `import()`, so Node compiles one. */
export function importFile(file: string): Promise<Record<string, unknown>> {
  const path = resolve(file)
  const importer = new Module(path) as unknown as Compiling
  importer._compile('module.exports = (url) => import(url)', `${path}.importer.cjs`)
  return importer.exports(pathToFileURL(path).href)
}
