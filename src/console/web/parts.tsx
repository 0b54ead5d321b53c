// Pieces that several pages use.
import type { ComponentChildren, JSX } from 'preact'
import type { Failure, ReadStatus, Shown, ShownKey } from '../views.js'
import { call, type Polled, useAttempt } from './api.js'
import { byteSize, dateTime, duration, keyLink, percent } from './text.js'

export interface Children {
  children?: ComponentChildren
}

export function Card({ title, aside, children }: Children & { title: string; aside?: ComponentChildren }): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header class="row">
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  )
}

export function Badge({ tone, children }: Children & { tone: string }): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>
}

/** The attributes of a field that shows and changes a piece of state. */
export const bound = (value: string, set: (value: string) => void) => ({
  value,
  onInput: (event: { currentTarget: { value: string } }) => set(event.currentTarget.value),
})

export function Note({ children }: Children): JSX.Element {
  return <p class="note">{children}</p>
}

export function Problem({ failure }: { failure: Failure | undefined }): JSX.Element | null {
  if (!failure) return null
  return (
    <p class="problem" role="alert">
      <strong>{failure.message}</strong> {failure.remedy}
    </p>
  )
}

/** What has been answered, under the failure of the last request if it failed. */
export function Loaded<T>(props: { from: Polled<T>; what: string; children(data: T): ComponentChildren }): JSX.Element {
  const { data, failure, atMs } = props.from
  return (
    <>
      <Problem failure={failure} />
      {failure && atMs !== undefined && <Note>What follows is from {dateTime(atMs)}.</Note>}
      {data !== undefined && props.children(data)}
      {data === undefined && !failure && (
        <p class="note" role="status">
          Loading {props.what}…
        </p>
      )}
    </>
  )
}

/** Control characters, and those that hide or turn text around. */
const UNSEEN = /[^\P{Cc}\n\t]|[\p{Bidi_Control}\p{Zl}\p{Zp}\u200b\ufeff]/gu

export function visible(text: string): string {
  return text.replace(UNSEEN, (unseen) => `\\u${unseen.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

function marked(text: string, needle = ''): ComponentChildren {
  const at = needle ? text.search(new RegExp(needle.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i')) : -1
  if (at < 0) return visible(text)
  const end = at + needle.length
  return (
    <>
      {visible(text.slice(0, at))}
      <mark>{visible(text.slice(at, end))}</mark>
      {visible(text.slice(end))}
    </>
  )
}

type DatumLook = { whole?: boolean; mark?: string }

/** A key or value. It only ever becomes a text node. */
export function Datum({ of, whole, mark }: DatumLook & { of: Shown | null }): JSX.Element {
  if (!of) return <Badge tone="error">tombstone</Badge>
  if (of.bytes === 0) return <span class="tag">empty</span>
  const tags = [
    of.kind === 'binary' && 'binary',
    of.kind === 'text' && 'unformatted',
    (of.isCut || of.kind === 'binary') && byteSize(of.bytes),
  ].filter(Boolean)
  return (
    <span class={whole ? 'datum whole' : 'datum'} title={whole ? undefined : visible(of.text)}>
      {tags.length > 0 && <span class="tag">{tags.join(', ')}</span>}
      <code>
        {marked(of.text, mark)}
        {of.isCut && '…'}
      </code>
    </span>
  )
}

export function KeyLink({ topic, ...datum }: DatumLook & { topic: string; of: ShownKey }): JSX.Element {
  return (
    <a href={keyLink(topic, datum.of.id)}>
      <Datum {...datum} />
    </a>
  )
}

/** A bar, beside the figure that says the same. */
export function Meter({ share, tone = 'live', children }: Children & { share: number; tone?: string }): JSX.Element {
  return (
    <span class="row">
      <span class="meter" aria-hidden="true">
        <span class={tone} style={{ width: `${100 * Math.min(1, share)}%` }} />
      </span>
      {children ?? percent(share)}
    </span>
  )
}

export const isReading = ({ state }: ReadStatus): boolean => state === 'waiting' || state === 'running'

/** A result that is older than this says so even if the log is unchanged, since readers and the time move on. */
const AGED_MS = 2 * 60_000

/** The one way in which every page says that what it shows is not the present. */
export function Age({ status: { isStale, isHeld, resultAtMs } }: { status: ReadStatus }): JSX.Element | null {
  const held = isHeld ? <Badge tone="warning">Up to an open transaction</Badge> : null
  if (resultAtMs === undefined) return held
  const ageMs = Math.max(1000, Date.now() - resultAtMs)
  if (isStale) return <Badge tone="warning">Changed since read {duration(ageMs)} ago</Badge>
  return held ?? (ageMs > AGED_MS ? <Badge tone="plain">Read {duration(ageMs)} ago</Badge> : null)
}

const STATE_WORDS = { idle: '', waiting: 'Waiting its turn', done: '', cancelled: 'Cancelled', failed: 'Failed' }

/** The age and progress of a read, and one button that starts or cancels it, so that the focus stays. */
export function ReadControl({ path, status, verb }: { path: string; status: ReadStatus; verb: string }): JSX.Element {
  const attempt = useAttempt()
  const { state, progress } = status
  const isBusy = isReading(status)
  const share = progress.done / Math.max(1, progress.total)
  return (
    <span class="read">
      <Problem failure={attempt.failure} />
      <Age status={status} />
      {isBusy && <progress value={share} aria-label={`${verb} progress`} />}
      <span class="muted">{state === 'running' ? percent(share) : STATE_WORDS[state]}</span>
      <button type="button" onClick={() => attempt.run(() => call(`${path}/${isBusy ? 'cancel' : 'start'}`, {}))}>
        {isBusy ? 'Cancel' : state === 'idle' ? verb : `${verb} again`}
      </button>
    </span>
  )
}

export function Stat({ label, children }: Children & { label: string }): JSX.Element {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children ?? <span class="muted">–</span>}</dd>
    </div>
  )
}

export function Pager(props: { label: string; onBack?: () => void; onNext?: () => void }): JSX.Element {
  const { label, onBack, onNext } = props
  return (
    <footer class="row pager">
      <span class="muted">{label}</span>
      {(onBack || onNext) && (
        <span class="row">
          <button type="button" aria-disabled={!onBack} onClick={onBack}>
            Previous
          </button>
          <button type="button" aria-disabled={!onNext} onClick={onNext}>
            Next
          </button>
        </span>
      )}
    </footer>
  )
}
