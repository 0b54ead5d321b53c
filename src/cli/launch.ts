#!/usr/bin/env node
// The package's `bin`, built as CommonJS. Compiling is a third of a small command's time, so it uses the build's
// bytecode if this Node made it. Node 22's `enableCompileCache` can replace this once Node 20 is dropped.
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { BUNDLE_NAME, bytecodeFile, compile } from './compiled.js'

const bundle = join(__dirname, BUNDLE_NAME)
const bytecode = bytecodeFile(bundle)
compile(bundle, existsSync(bytecode) ? readFileSync(bytecode) : undefined).runInThisContext()(
  require,
  bundle,
  (url: string) => import(url),
)
