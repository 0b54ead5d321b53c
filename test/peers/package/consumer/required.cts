import { connect, type Table } from 'keyfold'
import { startTestBroker } from 'keyfold/testing'

export async function openTable(): Promise<Table> {
  const { brokers } = await startTestBroker()
  return (await connect({ brokers })).table('preferences')
}
