// Current values, and changes as they come.
import type { JSX } from 'preact'
import { useLayoutEffect, useState } from 'preact/hooks'
import type { StatePage, StateRow, TableView, TopicHead } from '../views.js'
import { useQuery } from './address.js'
import { useAttempt, usePoll, useSteady } from './api.js'
import { keyIdOf } from './key-dialogs.js'
import { Age, bound, Card, Datum, isReading, KeyLink, Loaded, Note, Pager, Problem, ReadControl } from './parts.js'
import { type Column, Table } from './table.js'
import { counted, dateTime, figure, keyLink, topicPath } from './text.js'

const TYPING_MS = 200
/** Each listing is a pass over the whole table, so one of this many keys is repeated every second at most. */
const KEYS_PER_SECOND = 100_000

export function StateTab({ topic: { name, holdUp } }: { topic: TopicHead }): JSX.Element {
  const path = topicPath(name, '/table')
  const table = usePoll<TableView>(path, ({ status }) => (isReading(status) ? 250 : 1000))
  const [{ search = '', after = '' }, setQuery] = useQuery()
  const [typed, setTyped] = useState(search)
  function find(event?: Event): void {
    event?.preventDefault()
    if (typed !== search) setQuery({ search: typed, after: '' })
  }
  // At once: a later effect would wipe out what has been typed meanwhile.
  useLayoutEffect(() => setTyped(search), [search])
  // Enter ends the wait too, which would otherwise go back to the first page.
  useLayoutEffect(() => {
    const timer = setTimeout(find, TYPING_MS)
    return () => clearTimeout(timer)
  }, [typed, search])
  const attempt = useAttempt()
  function openKey(): void {
    find()
    void attempt.run(async () => location.assign(keyLink(name, await keyIdOf(name, typed))))
  }
  const status = table.data?.status
  return (
    <div class="grid lopsided">
      <Card
        title="Current values"
        aside={
          status &&
          (status.state === 'done' ? (
            <Age status={{ ...status, isHeld: holdUp !== undefined }} />
          ) : (
            <ReadControl path={path} status={status} verb="Load" />
          ))
        }
      >
        <form class="row search" onSubmit={find}>
          <input
            type="search"
            aria-label="Search keys and values"
            placeholder="Search keys and values"
            spellcheck={false}
            {...bound(typed, setTyped)}
          />
          <button type="button" aria-disabled={!typed} onClick={typed ? openKey : undefined}>
            Open as a key
          </button>
        </form>
        <Problem failure={attempt.failure ?? status?.failure} />
        <Loaded from={table} what="the table">
          {(view) => (
            <>
              {view.holdUp && !status?.failure && <Note>{view.holdUp}</Note>}
              {view.status.state === 'done' ? (
                <Listing
                  topic={name}
                  search={search}
                  table={view}
                  cursors={after ? after.split('.') : []}
                  setCursors={(cursors) => setQuery({ after: [...new Set(cursors)].join('.') })}
                />
              ) : (
                <Note>
                  {isReading(view.status)
                    ? 'The topic is being read into memory.'
                    : 'Load the topic to browse and search it.'}{' '}
                  A key that you know can be opened without that.
                </Note>
              )}
            </>
          )}
        </Loaded>
      </Card>
      <Card title="Live changes">
        {table.data?.changes.length ? (
          <Changes topic={name} changes={table.data.changes} />
        ) : (
          <Note>Each write to a loaded topic shows here as it arrives.</Note>
        )}
      </Card>
    </div>
  )
}

interface ListingProps {
  topic: string
  search: string
  table: TableView
  /** The last key of each page before this one. */
  cursors: string[]
  setCursors(cursors: string[]): void
}

function Listing({ topic, search, table, cursors, setCursors }: ListingProps): JSX.Element {
  const query = new URLSearchParams({ search, after: cursors.at(-1) ?? '' })
  const page = usePoll<StatePage>(topicPath(topic, `/rows?${query}`), 1000 * Math.max(1, table.keys / KEYS_PER_SECOND))
  const columns: Column<StateRow>[] = [
    ['Key', 'key', ({ key }) => <KeyLink topic={topic} of={key} mark={search} />],
    ['Value', 'wide unlabelled', ({ value }) => <Datum of={value} mark={search} />],
    ['Written', 'time muted wide unlabelled', ({ timestamp }) => dateTime(timestamp)],
  ]
  return (
    <Loaded from={useSteady(page)} what="the values">
      {({ matching, rows, hasMore }) => {
        if (matching === 0 && search) {
          return <Note>No current key or value contains that. If the key was deleted, open it to see its history.</Note>
        }
        if (matching === 0) return <Note>The topic has no live keys. Write one, and it appears here.</Note>
        return (
          <>
            <Table class="fixed stacked" columns={columns} rows={rows} idOf={(row) => row.key.id} />
            <Pager
              label={search ? `${figure(matching)} of ${counted(table.keys, 'key')}` : counted(matching, 'key')}
              onBack={cursors.length > 0 ? () => setCursors(cursors.slice(0, -1)) : undefined}
              onNext={hasMore ? () => setCursors([...cursors, rows[rows.length - 1].key.id]) : undefined}
            />
          </>
        )
      }}
    </Loaded>
  )
}

function Changes({ topic, changes }: { topic: string; changes: StateRow[] }): JSX.Element {
  return (
    <ul class="list changes">
      {changes.map(({ key, value, partition, offset, timestamp }) => (
        <li key={`${partition} ${offset} ${value === null}`}>
          <span class="row">
            <KeyLink topic={topic} of={key} />
            <small class="muted">{dateTime(timestamp).slice(11)}</small>
          </span>
          {value ? <Datum of={value} /> : <span class="label bad">removed</span>}
        </li>
      ))}
    </ul>
  )
}
