import { statfs } from 'node:fs/promises'
import type { PartitionLog } from '../../log/index.js'
import { DescribeLogDirs } from '../../protocol/messages/admin.js'
import { handler } from '../handler.js'

function sizeOf({ index, sizeBytes }: PartitionLog): { index: number; sizeBytes: number } {
  return { index, sizeBytes }
}

export const describeLogDirs = handler(DescribeLogDirs, async (request, { logs }) => {
  const { bsize, blocks, bavail } = await statfs(logs.dir)
  const topics =
    request.topics?.map(({ name, partitions }) => ({
      name,
      partitions: partitions.flatMap((index) => logs.partition(name, index) ?? []),
    })) ?? logs.topics()
  return {
    results: [
      {
        logDir: logs.dir,
        topics: topics
          .filter(({ partitions }) => partitions.length > 0)
          .map(({ name, partitions }) => ({ name, partitions: partitions.map(sizeOf) })),
        totalBytes: blocks * bsize,
        usableBytes: bavail * bsize,
      },
    ],
  }
})
