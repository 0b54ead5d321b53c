// What the build and the launcher share about the command's bundle, and about V8's bytecode for it.
import { readFileSync, statSync } from 'node:fs'
import { Script } from 'node:vm'

export const BUNDLE_NAME = 'cli.cjs'

/** Bytecode is good for one build of Node only, and V8's own check is coarser than that. */
export function bytecodeFile(bundle: string): string {
  return `${bundle}.${process.version}-${statSync(process.execPath).size}.bytecode`
}

/** The script evaluates to a function of `require`, `__filename` and `importUrl`: a script has no `import()` of its own. */
export function compile(bundle: string, cachedData?: Buffer): Script {
  const source = `(function (require, __filename, importUrl) {${readFileSync(bundle, 'utf8')}\n})`
  return new Script(source, { filename: bundle, cachedData })
}
