// The frame: signing in, the theme, and which page the address names.
import { type JSX, render } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { ClusterView, Failure } from '../views.js'
import { saveToken, usePoll } from './api.js'
import { Badge, bound, Loaded, Problem } from './parts.js'
import { SessionContext } from './session.js'
import { TopicPage } from './topic-page.js'
import { TopicsPage } from './topics-page.js'

const THEME = 'keyfold-theme'
const ANNOUNCEMENT_MS = 15_000

function ThemeButton(): JSX.Element {
  const [theme, setTheme] = useState(localStorage.getItem(THEME))
  useLayoutEffect(() => {
    if (!theme) return
    localStorage.setItem(THEME, theme)
    document.documentElement.style.colorScheme = theme
    dispatchEvent(new Event('themechange'))
  }, [theme])
  const isDark = theme ? theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches
  return (
    <button type="button" class="quiet" onClick={() => setTheme(isDark ? 'light' : 'dark')}>
      {isDark ? 'Light' : 'Dark'}
    </button>
  )
}

function SignIn({ failure }: { failure: Failure }): JSX.Element {
  const [token, setToken] = useState('')
  function submit(event: Event): void {
    event.preventDefault()
    saveToken(token.trim())
  }
  return (
    <form class="card sign-in" onSubmit={submit}>
      <h1>Sign in</h1>
      <p role="status">
        <strong>{failure.message}</strong> {failure.remedy}
      </p>
      <label>
        Token
        <input type="password" required pattern="\s*[!-~]+\s*" {...bound(token, setToken)} />
      </label>
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  )
}

function Page({ hash }: { hash: string }): JSX.Element {
  const [, topic, tab = '', id] = /^#\/topics\/([\w.-]+)(?:\/(\w+)(?:\/([\w-]+))?)?$/.exec(hash.split('?')[0]) ?? []
  useEffect(() => {
    document.title = topic ? `${topic} · keyfold` : 'Topics · keyfold'
  }, [topic])
  return topic ? <TopicPage key={topic} name={topic} tab={tab} keyId={id} /> : <TopicsPage />
}

function App(): JSX.Element {
  const cluster = usePoll<ClusterView>('cluster', 5000)
  const main = useRef<HTMLElement>(null)
  const [hash, setHash] = useState(location.hash)
  const [announcement, announce] = useState('')
  const [lateFailure, report] = useState<Failure>()
  useLayoutEffect(() => addEventListener('hashchange', () => setHash(location.hash)), [])
  useEffect(() => {
    // The link that was followed has left the page, and the keyboard's place with it.
    if (hash && document.activeElement === document.body) main.current?.focus({ preventScroll: true })
    scrollTo(0, 0)
  }, [hash])
  useEffect(() => {
    const timer = setTimeout(() => announce(''), ANNOUNCEMENT_MS)
    return () => clearTimeout(timer)
  }, [announcement])
  const { data, failure } = cluster
  return (
    <>
      <header class="row top">
        <a class="row brand" href="#/">
          <img src="icon.svg" alt="" width="20" height="20" />
          keyfold
        </a>
        <span class="where muted">{data && `${data.isKeyfold ? 'keyfold broker' : 'Kafka'} ${data.where}`}</span>
        {data?.isWritable === false && <Badge tone="info">read-only</Badge>}
        <ThemeButton />
      </header>
      <main ref={main} tabIndex={-1}>
        {lateFailure && (
          <div class="row">
            <Problem failure={lateFailure} />
            <button type="button" onClick={() => report(undefined)}>
              Dismiss
            </button>
          </div>
        )}
        {failure?.code === 'TOKEN_REQUIRED' ? (
          <SignIn failure={failure} />
        ) : (
          <Loaded from={data ? { data } : cluster} what="the cluster">
            {(view) => (
              <SessionContext.Provider value={{ ...view, announce, report }}>
                <Page hash={hash} />
              </SessionContext.Provider>
            )}
          </Loaded>
        )}
      </main>
      <p class="toast" role="status">
        {announcement}
      </p>
    </>
  )
}

render(<App />, document.getElementById('app') as HTMLElement)
