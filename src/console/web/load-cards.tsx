// Load per partition, what another count would do, and the keys behind it.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { LoadView, ScanView, TopicHead } from '../views.js'
import { usePoll } from './api.js'
import { bound, Card, KeyLink, Meter, Note, Problem } from './parts.js'
import { type Column, Table } from './table.js'
import { figure, percent, topicPath } from './text.js'

/** More partitions than this share a bar, which shows the busiest of them. */
const MAX_BARS = 128
const MAX_LABELS = 12

function Bars({ shares, top, tone }: { shares: number[]; top: number; tone: string }): JSX.Element {
  const each = Math.ceil(shares.length / MAX_BARS)
  const bars = Array.from({ length: Math.ceil(shares.length / each) }, (_, bar) => {
    const share = Math.max(...shares.slice(bar * each, (bar + 1) * each))
    return { share, partition: shares.indexOf(share, bar * each) }
  })
  const every = Math.ceil(bars.length / MAX_LABELS)
  const busiest = bars.reduce((most, bar) => (bar.share > most.share ? bar : most))
  return (
    <div
      class="bars"
      role="img"
      aria-label={`Partition ${busiest.partition} is the busiest, with ${percent(busiest.share)}`}
    >
      {bars.map(({ share, partition }, index) => (
        <div key={partition} title={`Partition ${partition}: ${percent(share)}`}>
          {(every === 1 || partition === busiest.partition) && <small>{percent(share)}</small>}
          <span class={tone} style={{ height: `${(64 * share) / top}px` }} />
          <small class="muted">{index % every === 0 ? partition : '\u00a0'}</small>
        </div>
      ))}
    </div>
  )
}

export function Load({ topic, scan, version }: { topic: TopicHead; scan: ScanView; version: unknown }): JSX.Element {
  const [count, setCount] = useState(String(topic.partitions * 2))
  const path = count ? topicPath(topic.name, `/what-if?${new URLSearchParams({ partitions: count })}`) : undefined
  const { data: whatIf, failure } = usePoll<LoadView>(path, Number.POSITIVE_INFINITY, version)
  const { shares, sentence } = scan.load
  const top = [...shares, ...(whatIf?.shares ?? [])].reduce((most, share) => Math.max(most, share))
  return (
    <Card title="Load per partition">
      {top === 0 ? (
        <Note>Nothing has been written yet. Set a key, or load a file.</Note>
      ) : (
        <div class="body">
          <Bars shares={shares} top={top} tone="live" />
          <p>{sentence}</p>
          <label class="row what-if">
            What if it had
            <input type="number" min={1} {...bound(count, setCount)} />
            partitions?
          </label>
          <Problem failure={failure} />
          {whatIf && whatIf.shares.length > 0 && <Bars shares={whatIf.shares} top={top} tone="imagined" />}
          <p aria-live="polite">{whatIf?.sentence}</p>
        </div>
      )}
    </Card>
  )
}

export function HotKeys({ topic, scan: { hotKeys } }: { topic: string; scan: ScanView }): JSX.Element {
  const columns: Column<(typeof hotKeys)[number]>[] = [
    ['Key', '', ({ key }) => <KeyLink topic={topic} of={key} whole />],
    ['Partition', 'number short', ({ partition }) => partition],
    ['Records', 'number short', ({ records }) => figure(records)],
    ['Share', 'share', ({ share }) => <Meter share={share / hotKeys[0].share}>{percent(share)}</Meter>],
  ]
  return (
    <Card title="Hottest keys">
      {hotKeys.length === 0 ? (
        <Note>The log has no keys yet.</Note>
      ) : (
        <Table class="fixed" columns={columns} rows={hotKeys} idOf={(row) => row.key.id} />
      )}
    </Card>
  )
}
