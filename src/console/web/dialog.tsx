// The steps of every action: its form, a review of what it will do and where, and its outcome.
import { type ComponentChildren, createContext, type JSX } from 'preact'
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Failure, OutcomeView, TopicHead } from '../views.js'
import { call, useAttempt } from './api.js'
import { bound, type Children, Problem } from './parts.js'
import { useSession } from './session.js'
import { topicPath } from './text.js'

const OnClose = createContext(() => {})

export const act = <T = OutcomeView>(topic: TopicHead, name: string, body: object): Promise<T> =>
  call(topicPath(topic.name, `/actions/${name}`), { ...body, topicId: topic.id })

interface DialogProps extends Children {
  topic: TopicHead
  title: string
  /** The word on the button that does it. */
  verb: string
  isDangerous?: boolean
  /** It loses keys, so the topic's name has to be typed. */
  needsName?: boolean
  /** It writes a record, which an open transaction holds up. */
  isWrite?: boolean
  /** Asked for first. `children` then say what will happen. */
  form?: { fields(refusal: Failure | undefined): ComponentChildren; check(): Promise<unknown>; isReady?: boolean }
  act(confirm: string): Promise<OutcomeView>
}

/** The second half of a double click lands on whatever the first has put under the pointer. */
const once = (work: () => unknown) => (event: MouseEvent) => event.detail < 2 && work()

export function Dialog(props: DialogProps): JSX.Element {
  const { topic, title, verb, isDangerous, needsName, isWrite, form, children } = props
  const { where, announce, report } = useSession()
  const onClose = useContext(OnClose)
  const dialog = useRef<HTMLDialogElement>(null)
  const [isEditing, setEditing] = useState(form !== undefined)
  const [name, setName] = useState('')
  const [shortfall, setShortfall] = useState<Failure>()
  const [checking, attempt] = [useAttempt(), useAttempt()]
  useLayoutEffect(() => {
    dialog.current?.showModal()
    // Never the button that acts, so that a key held down confirms nothing.
    dialog.current?.querySelector<HTMLElement>('input, textarea, button')?.focus()
  }, [isEditing, form?.isReady])
  const close = (): void => dialog.current?.close()
  const reportOnPage = (failure: Failure): void =>
    report({ ...failure, message: `${verb} in ${topic.name}: ${failure.message}` })
  const fallShort = (failure: Failure): void => (dialog.current?.open ? setShortfall(failure) : reportOnPage(failure))
  // The page takes an open dialog away when its topic, version or plan goes. That must not look like success.
  const onTakenAway = useRef(() => {})
  onTakenAway.current = () => shortfall && dialog.current?.open && reportOnPage(shortfall)
  useLayoutEffect(() => () => onTakenAway.current(), [])
  const confirm = (): Promise<void> =>
    attempt.run(() => {
      setShortfall(undefined)
      return props.act(name).then(({ message, remains }) => {
        if (remains) return fallShort({ code: 'INCOMPLETE', message, remedy: remains })
        announce(message)
        close()
      }, fallShort)
    })
  function review(event: Event): void {
    event.preventDefault()
    if (checking.isBusy || form?.isReady === false) return
    void checking.run(async () => {
      await form?.check()
      setShortfall(undefined)
      setName('')
      setEditing(false)
    })
  }
  const isBlocked = attempt.isBusy || (needsName === true && name !== topic.name)
  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title}>
      <h2>{title}</h2>
      {form && isEditing ? (
        <form onSubmit={review}>
          {form.fields(checking.failure)}
          <footer class="row">
            <button type="button" onClick={once(close)}>
              Cancel
            </button>
            <button type="submit" class="primary" aria-disabled={checking.isBusy || form.isReady === false}>
              {checking.isBusy ? 'Checking…' : 'Review'}
            </button>
          </footer>
        </form>
      ) : (
        <div>
          {children}
          <p class="muted">This changes the topic {where}.</p>
          {needsName && (
            <label>
              Type {topic.name} to confirm
              <input {...bound(name, setName)} spellcheck={false} />
            </label>
          )}
          {isWrite && topic.holdUp && <p role="status">{topic.holdUp}</p>}
          <Problem failure={shortfall} />
          <footer class="row">
            <button type="button" onClick={once(form && !attempt.isBusy ? () => setEditing(true) : close)}>
              {attempt.isBusy ? 'Close' : form ? 'Back' : shortfall ? 'Close' : 'Cancel'}
            </button>
            <button
              type="button"
              class={isDangerous || needsName ? 'danger' : 'primary'}
              aria-disabled={isBlocked}
              onClick={isBlocked ? undefined : once(confirm)}
            >
              {attempt.isBusy ? 'Working…' : verb}
            </button>
          </footer>
        </div>
      )}
    </dialog>
  )
}

interface ActionProps extends Children {
  label: string
  name?: string
  /** There is no button for now. A dialog that is open stays, with what was typed into it. */
  isWithheld?: boolean
}

/** A button that opens the dialog within. A console that only reads has none. */
export function Action({ label, name, isWithheld, children }: ActionProps): JSX.Element | null {
  const [isOpen, setOpen] = useState(false)
  if (!useSession().isWritable) return null
  return (
    <OnClose.Provider value={() => setOpen(false)}>
      {!isWithheld && (
        <button type="button" aria-label={name} onClick={() => setOpen(true)}>
          {label}
        </button>
      )}
      {isOpen && children}
    </OnClose.Provider>
  )
}
