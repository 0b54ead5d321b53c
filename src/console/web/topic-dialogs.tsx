// Compact a topic, and change a setting.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { Failure, OutcomeView, SettingReview, TopicHead } from '../views.js'
import { usePoll } from './api.js'
import { act, Dialog } from './dialog.js'
import { bound, Problem } from './parts.js'
import { duration, tombstoneWindowMs, topicPath } from './text.js'

export function CompactDialog({ topic }: { topic: TopicHead }): JSX.Element {
  const compact = (): Promise<OutcomeView> => act(topic, 'compact', {})
  return (
    <Dialog topic={topic} title={`Compact ${topic.name} now?`} verb="Compact" isDangerous act={compact}>
      <p>
        Replaced records are removed for good, and each key keeps its last. The minimum lag still holds, and tombstones
        stay for {duration(tombstoneWindowMs(topic))} more.
      </p>
    </Dialog>
  )
}

const Value = ({ of }: { of: string | null }): JSX.Element =>
  of === null ? <span>a value that the cluster does not show</span> : <code>{of || '(empty)'}</code>

export function ConfigDialog({ topic, name }: { topic: TopicHead; name: string }): JSX.Element {
  const [value, setValue] = useState(topic.config[name])
  const [isDefault, setDefault] = useState(false)
  const change = { name, value: isDefault ? null : value }
  const [review, setReview] = useState<SettingReview & { change: typeof change }>()
  const path = topicPath(topic.name, `/defaults/${encodeURIComponent(name)}`)
  const byDefault = usePoll<{ value: string | null }>(path, Number.POSITIVE_INFINITY).data
  const fields = (refusal: Failure | undefined): JSX.Element => (
    <>
      <label>
        New value
        <input {...bound(value, setValue)} disabled={isDefault} spellcheck={false} />
      </label>
      <Problem failure={refusal} />
      <label class="row">
        <input type="checkbox" checked={isDefault} onChange={(event) => setDefault(event.currentTarget.checked)} />
        <span>
          Use the broker's default
          {byDefault && (
            <>
              , <Value of={byDefault.value} />
            </>
          )}
        </span>
      </label>
    </>
  )
  // The form can be edited while the review counts keys, so what is applied is what was reviewed.
  const check = async (): Promise<void> => setReview({ ...(await act<SettingReview>(topic, 'review', change)), change })
  const { from = null, to = null, losses = [], notes = [] } = review ?? {}
  return (
    <Dialog
      title={`Change ${name}`}
      verb="Change"
      isDangerous={notes.length > 0}
      needsName={losses.length > 0}
      form={{ fields, check }}
      act={(confirm) => act(topic, 'configure', { ...review?.change, confirm })}
      topic={topic}
    >
      <p>
        In {topic.name}, <code>{name}</code> goes from <Value of={from} /> to <Value of={to} />
        {review?.change.value === null && ", the broker's default"}.
      </p>
      {losses.map((loss) => (
        <p key={loss} class="problem">
          {loss}
        </p>
      ))}
      {notes.map((note) => (
        <p key={note}>{note}</p>
      ))}
    </Dialog>
  )
}
