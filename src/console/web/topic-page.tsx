// One topic's heading and tabs.
import type { JSX } from 'preact'
import type { TopicHead } from '../views.js'
import { Action, CompactDialog, SetDialog } from './actions.js'
import { usePoll } from './api.js'
import { ConfigTab } from './config-tab.js'
import { KeyTab } from './key-tab.js'
import { LogTab } from './log-tab.js'
import { Badge, Loaded } from './parts.js'
import { ReadersTab } from './readers-tab.js'
import { useSession } from './session.js'
import { StateTab } from './state-tab.js'
import { counted, topicPath } from './text.js'

const TABS = [
  { tab: '', label: 'Log', Tab: LogTab },
  { tab: 'state', label: 'State', Tab: StateTab },
  { tab: 'readers', label: 'Readers', Tab: ReadersTab },
  { tab: 'config', label: 'Config', Tab: ConfigTab },
]

export function TopicPage({ name, tab, keyId }: { name: string; tab: string; keyId?: string }): JSX.Element {
  const { isKeyfold } = useSession()
  const head = usePoll<TopicHead>(topicPath(name), 2000)
  const topic = head.data
  const current = TABS.find((each) => each.tab === (keyId ? 'state' : tab)) ?? TABS[0]
  return (
    <>
      <div class="heading">
        <h1>
          <a href="#/">Topics</a> <span class="muted">/</span> {name}
        </h1>
        {topic && (
          <>
            <span class="row facts">
              <Badge tone="plain">{topic.policy}</Badge>
              <Badge tone="plain">{counted(topic.partitions, 'partition')}</Badge>
            </span>
            <span class="row">
              <Action label="Set a key">{(onClose) => <SetDialog topic={topic} onClose={onClose} />}</Action>
              {isKeyfold && topic.isCompacted && (
                <Action label="Compact now">{(onClose) => <CompactDialog topic={topic} onClose={onClose} />}</Action>
              )}
            </span>
          </>
        )}
      </div>
      <nav class="tabs" aria-label="Topic">
        {TABS.map((each) => (
          <a
            key={each.tab}
            href={`#/${topicPath(name, each.tab && `/${each.tab}`)}`}
            aria-current={each === current && 'page'}
          >
            {each.label}
          </a>
        ))}
      </nav>
      <Loaded from={head.failure?.code === 'TOPIC_NOT_FOUND' ? { failure: head.failure } : head} what="the topic">
        {(topic) => (keyId ? <KeyTab key={keyId} topic={topic} id={keyId} /> : <current.Tab topic={topic} />)}
      </Loaded>
    </>
  )
}
