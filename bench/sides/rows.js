// Records that follow from their number, so that no writer has to hold a state of millions of keys.
import { measure } from './probe.js'

const VALUE_BYTES = 100

/** 16 bytes. */
export const keyOf = (number) => `user-${`${number}`.padStart(11, '0')}`

export const rowOf = (rev, bytes = VALUE_BYTES) => `${`{"rev":${rev},"token":"`.padEnd(bytes - 2, 'x')}"}`

/** Each of the callers awaits one write before it starts its next. Every key is written once. */
export async function measureWrites({ callers, writes }, write) {
  let next = 0
  async function call() {
    while (next < writes) await write(keyOf(next), rowOf(next++))
  }
  const { values } = await measure(() => Promise.all(Array.from({ length: callers }, call)))
  return { ...values, rate: writes / (values.ms / 1000) }
}
