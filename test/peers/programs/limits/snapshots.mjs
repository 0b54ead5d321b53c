// Published snapshots, in a folder and on S3.
import { existsSync, readdirSync, readFileSync, renameSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { crc32c } from '@node-rs/crc32'
import { flakyS3, unreachableS3 } from './flaky-s3.mjs'
import { open } from './shared.mjs'

/** What a table that is given a location makes of it. */
async function startedFrom(topic, startFrom) {
  const table = await open(topic, { startFrom })
  return { passedOver: table.status.snapshot.passedOver.map(({ reason }) => reason), value: table.get('k') }
}

const withFaults = async (faults) => Object.assign(await flakyS3(), faults)

/** The number of keys in a snapshot that goes to the S3 that `startS3` sets up. */
async function published(topic, startS3) {
  const table = await open(topic)
  await table.set('k', 1)
  await startS3()
  return (await table.saveSnapshot('s3://bucket')).keys
}

async function startedFromS3(topic, faults) {
  await published(topic, () => withFaults(faults))
  return startedFrom(topic, 's3://bucket')
}

export default {
  /** The oldest is whole, and all after it are cut short. */
  async snapshots(topic, count) {
    const table = await open(topic)
    for (let i = 0; i < count; i++) {
      await table.set('k', i)
      await table.saveSnapshot(topic, { keep: count })
    }
    for (const name of readdirSync(topic).sort().slice(1)) truncateSync(join(topic, name), 100)
    const started = await open(topic, { startFrom: topic })
    return { loaded: Boolean(started.status.snapshot.loaded), value: started.get('k') }
  },

  /** The manifest is filled up with spaces. Its footer starts with its length and its checksum. */
  async manifestBytes(topic, size) {
    const table = await open(topic)
    await table.set('k', 1)
    const { snapshot } = await table.saveSnapshot(topic)
    const file = readFileSync(snapshot)
    const footer = file.subarray(file.lastIndexOf('keyfold published snapshot') - 12)
    const start = file.length - footer.length - footer.readUInt32LE(0)
    const manifest = Buffer.alloc(size - footer.length, ' ')
    file.copy(manifest, 0, start, file.length - footer.length)
    footer.writeUInt32LE(manifest.length, 0)
    footer.writeUInt32LE(crc32c(manifest), 4)
    writeFileSync(snapshot, Buffer.concat([file.subarray(0, start), manifest, footer]))
    return startedFrom(topic, topic)
  },

  refusedUploads: (topic, refusedUploads) => published(topic, () => withFaults({ refusedUploads })),
  ignoredUploads: (topic, ignoredUploads) => published(topic, () => withFaults({ ignoredUploads })),
  droppedConnections: (topic) => published(topic, unreachableS3),
  brokenDownloads: (topic, brokenDownloads) => startedFromS3(topic, { brokenDownloads }),
  stalledDownloads: (topic, stalledDownloads) => startedFromS3(topic, { stalledDownloads }),

  /** Whether the next publisher keeps it. Its name says when it was begun. */
  async unfinishedMinutes(topic, minutes) {
    const table = await open(topic)
    await table.set('k', 1)
    const { snapshot } = await table.saveSnapshot(topic)
    const begun = String(Date.now() - minutes * 60_000).padStart(14, '0')
    const unfinished = `${snapshot.replace(/\.\d{14}\./, `.${begun}.`)}.keyfold-tmp`
    renameSync(snapshot, unfinished)
    await table.saveSnapshot(topic)
    return existsSync(unfinished)
  },

  /** A file's name has room for 150 characters of it. Two topics that differ only in the last share a folder. */
  async publishedNameLength(folder, length) {
    const topics = ['1', '2'].map((end) => end.padStart(length, 't'))
    for (const topic of topics) {
      const table = await open(topic)
      await table.set('k', Number(topic.at(-1)))
      await table.saveSnapshot(folder, { keep: 1 })
    }
    const tables = await Promise.all(topics.map((topic) => open(topic, { startFrom: folder })))
    return tables.map((table) => table.status.snapshot.loaded && table.get('k'))
  },
}
