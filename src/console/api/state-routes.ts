// Current values, live changes, and one key's history.

import { Hono } from 'hono'
import { LRUCache } from 'lru-cache'
import { KeyfoldError } from '../../base/errors.js'
import type { Formats } from '../../files/format.js'
import { type KeyHistory, type KeyVersion, keyHistory } from '../../inspect/key-history.js'
import type { Copy } from '../../table/copies.js'
import { DETAIL_CHARACTERS, KEPT_HISTORIES, ROWS_PER_PAGE, SHOWN_HEADERS } from '../limits.js'
import type { KeyView, StatePage, StateRow, TableView, VersionView } from '../views.js'
import type { Shared } from './context.js'
import { encode, textField } from './input.js'
import { type Look, lookAt } from './look.js'
import { Reading } from './reading.js'
import { show } from './shown.js'

const IDLE: TableView = {
  status: { state: 'idle', progress: { done: 0, total: 0 }, isStale: false },
  keys: 0,
  changes: [],
}

export function stateRoutes({ kf, formatsOf, partitioner, tables, keyIds, turns }: Shared): Hono {
  const histories = new LRUCache<string, Reading<KeyHistory>>({
    max: KEPT_HISTORIES,
    dispose: (reading) => reading.cancel(),
  })

  const rowsOf = (copies: Copy[], { keyFormat, valueFormat }: Formats): Promise<StateRow[]> =>
    Promise.all(
      copies.map(async ({ key, value, ...place }) => ({
        ...place,
        key: await keyIds.show(key, keyFormat),
        value: value && (await show(value, valueFormat)),
      })),
    )

  async function historyOf(topic: string, id: string): Promise<{ look: Look; reading: Reading<KeyHistory> }> {
    const key = keyIds.keyOf(id)
    const [look, { keyFormat }] = await Promise.all([lookAt(kf.cluster, topic), formatsOf(topic)])
    const name = `${look.identity} ${id}`
    const options = { keyCodec: keyFormat.codec, partitioner }
    const reading =
      histories.get(name) ?? new Reading(turns, (run) => keyHistory(kf.cluster, topic, key, { ...options, ...run }))
    if (reading.status(look).state === 'idle') reading.start(look)
    histories.set(name, reading)
    return { look, reading }
  }

  return new Hono()
    .get('/:topic/table', async (c) => {
      const topic = c.req.param('topic')
      const open = tables.get(topic) ?? ((await lookAt(kf.cluster, topic)).isSmall && (await tables.open(topic)))
      if (!open) return c.json(IDLE)
      return c.json<TableView>({ ...open.view(), changes: await rowsOf([...open.changes], await formatsOf(topic)) })
    })
    .post('/:topic/table/start', async (c) => {
      await tables.open(c.req.param('topic'))
      return c.json({})
    })
    .post('/:topic/table/cancel', async (c) => {
      await tables.get(c.req.param('topic'))?.close()
      return c.json({})
    })
    .get('/:topic/rows', async (c) => {
      const topic = c.req.param('topic')
      const { search = '', after } = c.req.query()
      const open = tables.get(topic)
      if (!open) throw new KeyfoldError('NOT_READY', { message: `"${topic}" is not loaded.`, remedy: 'Load it first.' })
      const formats = await formatsOf(topic)
      const { matching, rows } = await open.find(search, after ? keyIds.keyOf(after) : undefined, formats)
      const hasMore = rows.length > ROWS_PER_PAGE
      return c.json<StatePage>({ matching, hasMore, rows: await rowsOf(rows.slice(0, ROWS_PER_PAGE), formats) })
    })
    .post('/:topic/key-id', async (c) => {
      const { keyFormat } = await formatsOf(c.req.param('topic'))
      return c.json({ id: keyIds.idOf(await encode(keyFormat, 'key', await textField(c, 'key'))) })
    })
    .get('/:topic/keys/:id', async (c) => {
      const { topic, id } = c.req.param()
      const { look, reading } = await historyOf(topic, id)
      reading.refresh(look)
      const formats = await formatsOf(topic)
      const key = await keyIds.show(keyIds.keyOf(id), formats.keyFormat, DETAIL_CHARACTERS)
      const { result } = reading
      return c.json<KeyView>({
        key,
        status: reading.status(look),
        history: result && (await historyView(result, formats)),
      })
    })
    .post('/:topic/keys/:id/:action{start|cancel}', async (c) => {
      const { topic, id, action } = c.req.param()
      const { look, reading } = await historyOf(topic, id)
      if (action === 'start') reading.start(look)
      else reading.cancel()
      return c.json({})
    })
}

async function historyView(history: KeyHistory, { valueFormat }: Formats): Promise<KeyView['history']> {
  const { partition, state, versions, omitted } = history
  const rank = ({ role }: KeyVersion): number => ['wins', 'stranded', 'replaced'].indexOf(role)
  const shown = versions.toReversed().sort((a, b) => rank(a) - rank(b))
  const viewOf = async ({ key, value, headers, ...version }: KeyVersion): Promise<VersionView> => ({
    ...version,
    value: value && (await show(value, valueFormat, version.role === 'wins' ? DETAIL_CHARACTERS : undefined)),
    headers: await Promise.all(
      headers.slice(0, SHOWN_HEADERS).map(async ({ name, value }) => ({
        name: (await show(Buffer.from(name), undefined)).text,
        value: value && (await show(value, undefined)),
      })),
    ),
  })
  const views = await Promise.all(shown.map(viewOf))
  return { partition, state, versions: views, omitted }
}
