// Set, delete, change a setting and compact. Each says what it will do, and where, before it does it.
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Outcome, Shown, ShownKey, TopicHead } from '../views.js'
import { call, useAttempt } from './api.js'
import { type Children, Datum, Problem, visible } from './parts.js'
import { useSession } from './session.js'
import { duration, keyLink, tombstoneWindowMs, topicPath } from './text.js'

interface DialogProps extends Children {
  title: string
  /** The word on the button that does it. */
  verb: string
  isDangerous?: boolean
  /** Asked for first. `children` then say what will happen. */
  fields?: ComponentChildren
  act(): Promise<Outcome>
  onClose(): void
}

function Dialog({ title, verb, isDangerous, fields, children, act, onClose }: DialogProps): JSX.Element {
  const { where, announce } = useSession()
  const dialog = useRef<HTMLDialogElement>(null)
  const [isEditing, setEditing] = useState(fields !== undefined)
  const attempt = useAttempt()
  useLayoutEffect(() => {
    dialog.current?.showModal()
    // Never the button that acts, so that a key held down confirms nothing.
    dialog.current?.querySelector<HTMLElement>('input, textarea, button')?.focus()
  }, [isEditing])
  const close = (): void => dialog.current?.close()
  const confirm = (): Promise<void> =>
    attempt.run(async () => {
      announce((await act()).message)
      close()
    })
  function review(event: Event): void {
    event.preventDefault()
    setEditing(false)
  }
  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title}>
      <h2>{title}</h2>
      {isEditing ? (
        <form onSubmit={review}>
          {fields}
          <footer>
            <button type="button" onClick={close}>
              Cancel
            </button>
            <button type="submit" class="primary">
              Review
            </button>
          </footer>
        </form>
      ) : (
        <div>
          {children}
          <p class="muted">This changes the topic {where}.</p>
          <Problem failure={attempt.failure} />
          <footer>
            <button type="button" onClick={fields && !attempt.isBusy ? () => setEditing(true) : close}>
              {attempt.isBusy ? 'Close' : fields ? 'Back' : 'Cancel'}
            </button>
            <button
              type="button"
              class={isDangerous ? 'danger' : 'primary'}
              aria-disabled={attempt.isBusy}
              onClick={attempt.isBusy ? undefined : confirm}
            >
              {attempt.isBusy ? 'Working…' : verb}
            </button>
          </footer>
        </div>
      )}
    </dialog>
  )
}

/** A button that opens a dialog. A console that only reads has none. */
export function Action(props: {
  label: string
  name?: string
  children(onClose: () => void): ComponentChildren
}): JSX.Element | null {
  const [isOpen, setOpen] = useState(false)
  if (!useSession().isWritable) return null
  return (
    <>
      <button type="button" aria-label={props.name} onClick={() => setOpen(true)}>
        {props.label}
      </button>
      {isOpen && props.children(() => setOpen(false))}
    </>
  )
}

interface About {
  topic: TopicHead
  onClose(): void
}

const act = (topic: TopicHead, name: string, body: object): Promise<Outcome> =>
  call(topicPath(topic.name, `/actions/${name}`), body)

export async function keyIdOf(topic: string, key: string): Promise<string> {
  return (await call<{ id: string }>(topicPath(topic, '/key-id'), { key })).id
}

/** Writes to a key, and goes to its page with its history read anew. */
async function writeKey(topic: TopicHead, name: string, id: string, body: object = {}): Promise<Outcome> {
  const outcome = await act(topic, name, { id, ...body })
  // The write stands even if there is no room for the read now.
  await call(topicPath(topic.name, `/keys/${id}/start`), {}).catch(() => {})
  location.hash = keyLink(topic.name, id)
  return outcome
}

export function SetDialog({
  topic,
  of,
  current,
  onClose,
}: About & { of?: ShownKey; current?: Shown | null }): JSX.Element {
  const { keyFormat, valueFormat } = useSession()
  // Part of a value would be written back as if it were all. A text area also drops carriage returns.
  const isEditable = current && !current.isCut && current.kind !== 'binary' && !current.text.includes('\r')
  const [key, setKey] = useState('')
  const [value, setValue] = useState(isEditable ? current.text : '')
  const [format, setFormat] = useState(isEditable && current.kind === 'text' ? 'string' : valueFormat)
  const fields = (
    <>
      {!of && (
        <label>
          Key ({keyFormat})
          <input required value={key} spellcheck={false} onInput={(event) => setKey(event.currentTarget.value)} />
        </label>
      )}
      <label>
        Value
        <textarea rows={7} value={value} spellcheck={false} onInput={(event) => setValue(event.currentTarget.value)} />
      </label>
      <label>
        Format
        <select value={format} onChange={(event) => setFormat(event.currentTarget.value)}>
          {[...new Set([valueFormat, 'string', 'base64'])].map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </label>
    </>
  )
  const write = async (): Promise<Outcome> =>
    writeKey(topic, 'set', of?.id ?? (await keyIdOf(topic.name, key)), { value, format })
  return (
    <Dialog title="Set a value" verb="Set" fields={fields} act={write} onClose={onClose}>
      <p>In {topic.name}, the key</p>
      <div class="quote">{of ? <Datum of={of} whole /> : <code>{visible(key)}</code>}</div>
      <p>gets this value, in place of any that it has:</p>
      <div class="quote">{value ? <code>{visible(value)}</code> : <span class="tag">empty</span>}</div>
    </Dialog>
  )
}

export function DeleteDialog({ topic, of, onClose }: About & { of: ShownKey }): JSX.Element {
  return (
    <Dialog
      title="Delete this key?"
      verb="Delete"
      isDangerous
      act={() => writeKey(topic, 'delete', of.id)}
      onClose={onClose}
    >
      <div class="quote">
        <Datum of={of} whole />
      </div>
      <p>
        A tombstone is written to {topic.name}, and readers drop the key. Its old values stay in the log until
        {topic.isCompacted ? ' the cleaner reaches the tombstone.' : ' retention removes them.'}
      </p>
    </Dialog>
  )
}

export function CompactDialog({ topic, onClose }: About): JSX.Element {
  return (
    <Dialog
      title={`Compact ${topic.name} now?`}
      verb="Compact"
      isDangerous
      act={() => act(topic, 'compact', {})}
      onClose={onClose}
    >
      <p>
        Replaced records are removed for good, and each key keeps its last. The minimum lag still holds, and tombstones
        stay for {duration(tombstoneWindowMs(topic))} more.
      </p>
    </Dialog>
  )
}

const RISKS: Record<string, string> = {
  'cleanup.policy': '"delete" removes old records even if they are current values. "compact" removes all history.',
  'retention.ms': 'Where the policy has "delete", older records are removed for good, current values too.',
  'retention.bytes': 'Where the policy has "delete", the oldest records are removed for good, current values too.',
  'delete.retention.ms': 'A reader that falls further behind than this can miss a delete.',
}

export function ConfigDialog({ topic, name, onClose }: About & { name: string }): JSX.Element {
  const [value, setValue] = useState(topic.config[name])
  const [isDefault, setDefault] = useState(false)
  const fields = (
    <>
      <label>
        New value
        <input
          value={value}
          disabled={isDefault}
          spellcheck={false}
          onInput={(event) => setValue(event.currentTarget.value)}
        />
      </label>
      <label class="check">
        <input type="checkbox" checked={isDefault} onChange={(event) => setDefault(event.currentTarget.checked)} />
        Use the broker's default
      </label>
    </>
  )
  const change = (): Promise<Outcome> => act(topic, 'configure', { name, value: isDefault ? null : value })
  return (
    <Dialog
      title={`Change ${name}`}
      verb="Change"
      isDangerous={name in RISKS}
      fields={fields}
      act={change}
      onClose={onClose}
    >
      <p>
        In {topic.name}, <code>{name}</code> goes from <code>{topic.config[name]}</code> to{' '}
        {isDefault ? "the broker's default" : <code>{value}</code>}.
      </p>
      {name in RISKS && <p>{RISKS[name]}</p>}
    </Dialog>
  )
}
