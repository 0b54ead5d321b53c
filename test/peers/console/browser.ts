import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core'

const PATIENCE_MS = 60_000

function chromiumPath(): string {
  const candidates = (process.env.PATH ?? '').split(delimiter).map((dir) => join(dir, 'chromium'))
  const found = process.env.KEYFOLD_CHROMIUM ?? candidates.find((path) => existsSync(path))
  if (!found) throw new Error('No chromium on PATH. Install it, or name it in KEYFOLD_CHROMIUM.')
  return found
}

export function launchBrowser(): Promise<Browser> {
  return chromium.launch({ executablePath: chromiumPath(), args: ['--disable-gpu', '--disable-quic'] })
}

export interface Visit extends AsyncDisposable {
  page: Page
  /** Script errors, breaches of the page's policy, and requests to any other server. */
  faults: string[]
}

export async function visit(browser: Browser, url: string, options: BrowserContextOptions = {}): Promise<Visit> {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options })
  context.setDefaultTimeout(PATIENCE_MS)
  const page = await context.newPage()
  const faults: string[] = []
  page.on('pageerror', (error) => faults.push(error.message))
  page.on('console', (message) => {
    // Chromium also logs each refused request, which the page shows by itself.
    if (message.type() === 'error' && !message.text().startsWith('Failed to load resource')) faults.push(message.text())
  })
  page.on('request', (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`Asked for ${request.url()}`)
  })
  await page.goto(url)
  return { page, faults, [Symbol.asyncDispose]: () => context.close() }
}
