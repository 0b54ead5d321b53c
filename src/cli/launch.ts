#!/usr/bin/env node
// The package's `bin`, built as CommonJS. Compiling would be a third of a small command's time, so a command's first
// run leaves V8's bytecode for the functions that it called beside the bundle, where only those can write who could
// change the bundle too. Node's own compile cache needs Node 22, and keeps only the functions of the first command.
import { accessSync, constants, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Script } from 'node:vm'

// The build defines both. The hash is needed since V8 itself compares only the length of the source.
declare const BUNDLE_HASH: string
declare const COMMAND_NAMES: string[]

const bundle = join(__dirname, 'cli.cjs')
const folder = join(__dirname, 'bytecode')
const command = process.argv.find((word) => COMMAND_NAMES.includes(word)) ?? 'none'
// Bytecode is good for one build of Node only, and V8's own check is coarser than that.
const bytecode = join(folder, `${command}-${BUNDLE_HASH}-${process.version}-${statSync(process.execPath).size}`)

function saveBytecode(script: Script): void {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o755 })
    accessSync(folder, constants.W_OK)
    // A name of its own, so that neither another run nor what a killed one left is in the way.
    const draft = `${bytecode}.${Math.random().toString(36).slice(2)}.tmp`
    try {
      // V8 does not check it, so it must be whole before it has its name, even after a power loss.
      writeFileSync(draft, script.createCachedData(), { flag: 'wx', flush: true, mode: 0o644 })
      renameSync(draft, bytecode)
    } finally {
      rmSync(draft, { force: true })
    }
  } catch {
    // The installation is read-only or its disk is full, and every run compiles.
  }
}

function readBytecode(): Buffer | undefined {
  try {
    return readFileSync(bytecode)
  } catch {
    // It is not saved yet, or by another user who lets nobody read it.
    return undefined
  }
}

const cachedData = readBytecode()
// The build keeps the bundle to ASCII, which needs no decoding.
const script = new Script(readFileSync(bundle).toString('latin1'), { filename: bundle, cachedData })
// It is rejected under other V8 flags.
if (!cachedData || script.cachedDataRejected) process.once('exit', (code) => code === 0 && saveBytecode(script))
script.runInThisContext()(require, bundle, (url: string) => import(url))
