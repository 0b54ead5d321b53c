import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { TopicList, TopicRow } from '../views.js'
import { usePoll } from './api.js'
import { Badge, isReading, Loaded, Meter, Note, Pager, ReadControl } from './parts.js'
import { byteSize, counted, figure, percent, topicPath } from './text.js'

const pauseOf = ({ rows }: TopicList): number => (rows.some(({ scan }) => scan && isReading(scan)) ? 500 : 5000)

export function TopicsPage(): JSX.Element {
  const [{ filter, page }, setQuery] = useState({ filter: '', page: 0 })
  const list = usePoll(`topics?${new URLSearchParams({ filter, page: String(page) })}`, pauseOf)
  const turnTo = (to: number) => () => setQuery({ filter, page: to })
  return (
    <>
      <div class="heading">
        <h1>Topics</h1>
        <input
          type="search"
          aria-label="Filter topics"
          placeholder="Filter by name"
          value={filter}
          onInput={(event) => setQuery({ filter: event.currentTarget.value, page: 0 })}
        />
      </div>
      <div class="card">
        <Loaded from={list} what="the topics">
          {({ total, matching, pageSize, rows }) => {
            if (total === 0) return <NoTopics />
            if (matching === 0) return <Note>No topic's name contains that. Shorten the filter.</Note>
            return (
              <>
                <table class="stacked">
                  <thead>
                    <tr>
                      <th>Topic</th>
                      <th>Policy</th>
                      <th class="number">Partitions</th>
                      <th class="number">Size</th>
                      <th class="number">Live keys</th>
                      <th>Could be freed</th>
                      <th>Health</th>
                    </tr>
                  </thead>
                  <tbody>
                    {rows.map((row) => (
                      <Row key={row.name} row={row} />
                    ))}
                  </tbody>
                </table>
                <Pager
                  label={counted(matching, 'topic')}
                  onBack={page > 0 ? turnTo(page - 1) : undefined}
                  onNext={(page + 1) * pageSize < matching ? turnTo(page + 1) : undefined}
                />
              </>
            )
          }}
        </Loaded>
      </div>
    </>
  )
}

function NoTopics(): JSX.Element {
  return (
    <Note>
      There are no topics yet. Make one with <code>keyfold topics create NAME --policy compact</code>, or from a file
      with <code>keyfold load NAME FILE</code>, and it appears here.
    </Note>
  )
}

function Row({ row: { name, policy, partitions, sizeBytes, scan, summary, health } }: { row: TopicRow }): JSX.Element {
  return (
    <tr>
      <th scope="row">
        <a href={`#/${topicPath(name)}`}>{name}</a>
      </th>
      <td data-label="Policy">{policy ?? '–'}</td>
      <td data-label="Partitions" class="number">
        {figure(partitions)}
      </td>
      <td data-label="Size" class="number">
        {sizeBytes === undefined ? '–' : byteSize(sizeBytes)}
      </td>
      <td data-label="Live keys" class="number">
        {summary ? `${summary.isEstimate ? '≈ ' : ''}${figure(summary.liveKeys)}` : '–'}
      </td>
      <td data-label="Could be freed">
        {summary ? (
          <span class="row">
            <Meter share={summary.freeableShare} tone="replaced" />
            {percent(summary.freeableShare)}
          </span>
        ) : (
          scan && <ReadControl path={topicPath(name, '/scan')} status={scan} verb="Scan" />
        )}
      </td>
      <td data-label="Health">
        <Badge tone={health.level}>{health.text}</Badge>
      </td>
    </tr>
  )
}
