import { resolve } from 'node:path'
import { pathToFileURL } from 'node:url'

/** The launcher's `import()`: see launch.ts. */
declare function importUrl(url: string): Promise<Record<string, unknown>>

/** Imports a user's module. */
export function importFile(file: string): Promise<Record<string, unknown>> {
  return importUrl(pathToFileURL(resolve(file)).href)
}
