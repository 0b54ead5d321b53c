/** From here on the built-in copy wins, although it costs a call and two views. */
const LONG_RUN_BYTES = 256

function copyLongRun(from: DataView, fromAt: number, to: DataView, toAt: number, length: number): void {
  const source = new Uint8Array(from.buffer, from.byteOffset + fromAt, length)
  new Uint8Array(to.buffer, to.byteOffset + toAt, length).set(source)
}

/** The two runs must not overlap. The last step covers some bytes again, which costs less than a loop for the rest. */
export function copyBytes(from: DataView, fromAt: number, to: DataView, toAt: number, length: number): void {
  const last = length - 4
  if (length >= LONG_RUN_BYTES) copyLongRun(from, fromAt, to, toAt, length)
  else if (last < 0) for (let done = 0; done < length; done++) to.setUint8(toAt + done, from.getUint8(fromAt + done))
  else {
    for (let done = 0; done < last; done += 4) to.setInt32(toAt + done, from.getInt32(fromAt + done, true), true)
    to.setInt32(toAt + last, from.getInt32(fromAt + last, true), true)
  }
}
