// Set, delete, put back and erase. A write that starts from a key's page fails if the key has changed since.
import type { JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import type { Basis, DraftView, Failure, OutcomeView, Shown, ShownKey, TopicHead, VersionView } from '../views.js'
import { call, useAttempt } from './api.js'
import { act, Dialog } from './dialog.js'
import { bound, Datum, Problem, visible } from './parts.js'
import { useSession } from './session.js'
import { counted, dateTime, keyLink, topicPath } from './text.js'

interface AboutKey {
  topic: TopicHead
  of: ShownKey
  basis: Basis
}

export async function keyIdOf(topic: string, key: string): Promise<string> {
  return (await call<{ id: string }>(topicPath(topic, '/key-id'), { key })).id
}

const writeKey = (topic: TopicHead, name: string, body: object): Promise<OutcomeView> =>
  act(topic, name, body).catch((failure: Failure) => {
    const remedy = 'Close this, look at the key again, and start over from its current value.'
    throw failure.code === 'CONFLICT' ? { ...failure, remedy } : failure
  })

const Quoted = ({ of }: { of: Shown | null }): JSX.Element => (
  <div class="quote">
    <Datum of={of} whole />
  </div>
)

export function SetDialog({ topic, of }: { topic: TopicHead; of?: ShownKey }): JSX.Element {
  const { keyFormat, valueFormat } = useSession()
  const [key, setKey] = useState('')
  const [id, setId] = useState(of?.id)
  const [value, setValue] = useState('')
  const [format, setFormat] = useState(valueFormat)
  const [draft, setDraft] = useState<DraftView>()
  const loading = useAttempt()
  useEffect(() => {
    if (!of) return
    void loading.run(async () => {
      const current = await call<DraftView>(topicPath(topic.name, `/keys/${of.id}/draft`))
      setValue(current.text)
      setFormat(current.format)
      setDraft(current)
    })
  }, [])
  const isReady = !of || draft !== undefined
  async function check(): Promise<void> {
    if (!of) {
      setId(undefined)
      setId(await keyIdOf(topic.name, key))
    }
    await act(topic, 'check-value', { value, format })
  }
  const fields = (refusal: Failure | undefined): JSX.Element => (
    <>
      {!of && (
        <label>
          Key ({keyFormat})
          <input required {...bound(key, setKey)} spellcheck={false} />
        </label>
      )}
      {!id && <Problem failure={refusal} />}
      {draft?.note && <p>{draft.note}</p>}
      <label>
        Value
        <textarea rows={7} {...bound(value, setValue)} spellcheck={false} />
      </label>
      {id && <Problem failure={refusal} />}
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
  const waiting = (): JSX.Element =>
    loading.failure ? <Problem failure={loading.failure} /> : <p>Reading the current value…</p>
  async function write(): Promise<OutcomeView> {
    const from = location.hash
    const outcome = await writeKey(topic, 'set', { id, value, format, basis: draft?.basis })
    // Not from a page that was opened while the write waited.
    if (id && location.hash === from) location.hash = keyLink(topic.name, id)
    return outcome
  }
  const form = { fields: isReady ? fields : waiting, check, isReady }
  return (
    <Dialog title="Set a value" verb="Set" isWrite act={write} topic={topic} form={form}>
      <p>In {topic.name}, the key</p>
      <div class="quote">{of ? <Datum of={of} whole /> : <code>{visible(key)}</code>}</div>
      <p>gets this value, {of ? 'unless it has changed since this form was opened' : 'in place of any that it has'}:</p>
      <div class="quote">{value ? <code>{visible(value)}</code> : <span class="tag">empty</span>}</div>
      {draft && draft.headers > 0 && <p>It keeps its {counted(draft.headers, 'header')}.</p>}
    </Dialog>
  )
}

export function DeleteDialog({ topic, of, basis: latest }: AboutKey): JSX.Element {
  const [basis] = useState(latest)
  const write = (): Promise<OutcomeView> => writeKey(topic, 'delete', { id: of.id, basis })
  return (
    <Dialog title="Delete this key?" verb="Delete" isDangerous isWrite act={write} topic={topic}>
      <Quoted of={of} />
      <p>
        A tombstone is written to {topic.name}, and readers drop the key. Its old values stay in the log until
        {topic.isCompacted ? ' the cleaner reaches the tombstone.' : ' retention removes them.'}
      </p>
    </Dialog>
  )
}

export function PutBackDialog({ topic, of, basis: latest, version }: AboutKey & { version: VersionView }): JSX.Element {
  const [basis] = useState(latest)
  const { partition, offset, timestamp, value } = version
  const write = (): Promise<OutcomeView> => writeKey(topic, 'put-back', { id: of.id, basis, partition, offset })
  return (
    <Dialog title="Put this version back?" verb="Put back" isWrite act={write} topic={topic}>
      <Quoted of={of} />
      <p>gets the value and headers that it had at {dateTime(timestamp)}, as a new record:</p>
      <Quoted of={value} />
    </Dialog>
  )
}

export function EraseDialog({ topic, of }: { topic: TopicHead; of: ShownKey }): JSX.Element {
  const { isKeyfold, joinsSpellings } = useSession()
  const erase = (confirm: string): Promise<OutcomeView> => act(topic, 'erase', { id: of.id, confirm })
  return (
    <Dialog title="Erase this key?" verb="Erase" needsName isWrite act={erase} topic={topic}>
      <Quoted of={of} />
      <p>
        The key is deleted, and all of its values leave the log for good. The key itself stays in its tombstone for a
        while. Backups, snapshots, copies and projections keep theirs. <code>keyfold erase</code> names those
        projections.
      </p>
      {joinsSpellings && /^\s*[{[]/.test(of.text) && (
        <p>A JSON key that differs only in spacing or the order of its fields is erased with it.</p>
      )}
      {isKeyfold && <p>This compacts the topic, so other keys lose their replaced versions too.</p>}
    </Dialog>
  )
}
